package script_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/linux/kexec"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/payload/unified"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/lab/fixture"
)

// A strictNode refuses the kernel "bad", which has no signature, and takes "good".
type strictNode struct {
	url     string
	refused *script.Refused
	mirrors []*url.URL
	mode    mode.Mode
	tried   int

	mutex sync.Mutex
	files map[string]string
	asked map[string]int // any request
	sent  map[string]int // those for the whole file
}

var goodKernel = string(sample.Signed(sample.BzImage()))

func newStrictNode(t *testing.T, config string) *strictNode {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, "unpacked")
	fixture.Check(t, errors.Join(err, w.Close()))
	n := &strictNode{mode: mode.DryRun(), refused: script.NewRefused(), asked: map[string]int{}, sent: map[string]int{}, files: map[string]string{
		"boot": config, "bad": string(sample.BzImage()), "good": goodKernel, "big": "large", "big.gz": packed.String(), "small": "little",
		"uki": string(sample.Unified(".linux", string(sample.BzImage()), ".profile", "ID=a", ".profile", "ID=b", ".linux", goodKernel)),
	}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.mutex.Lock()
		defer n.mutex.Unlock()
		name := path.Base(r.URL.Path)
		if n.asked[name]++; r.Method == http.MethodGet && (r.Header.Get("Range") == "" || r.Header.Get("Range") == "bytes=0-") {
			n.sent[name]++
		}
		content, ok := n.files[name]
		if !ok {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("ETag", `"`+fixture.Hash(content)+`"`)
		http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(content))
	}))
	t.Cleanup(server.Close)
	n.url = server.URL + "/boot"
	return n
}

func (n *strictNode) replace(name, content string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.files[name] = content
}

func (n *strictNode) try(ctx context.Context, entry payload.Entry) error {
	n.tried++
	if entry.Kernel.Kind() == sniff.UnifiedKernel {
		image, err := unified.Open(entry, true)
		if err != nil {
			return err
		}
		entry = image.Entry
	}
	if entry.Kernel.Inspect().Signed {
		return nil
	}
	_, err := kexec.SecureLoader{Arch: "amd64"}.Forecast(ctx, entry.Kernel)
	return err
}

// attempt returns the name of the loaded kernel and its initrds' content, or a fault's code.
func (n *strictNode) attempt(t *testing.T) (outcome string) {
	status := report.NewLog(func(report.Event) {}).Status("")
	downloads := fetch.NewDownloader(fetch.Config{Mode: n.mode, Mirrors: n.mirrors, Status: status, Route: func() fetch.Route { return fetch.Route{} }})
	err := script.Run(t.Context(), script.Config{
		Options: script.Options{Mode: n.mode, Refused: n.refused}, Node: env.Node{Arch: "amd64"}, Downloads: downloads, Status: status,
		Network: &lease{files: map[string]string{"": n.url}}, TryKernel: n.try,
		OtherPortReady: func() bool { return false }, ShouldYield: func(time.Duration) bool { return false },
		Load: func(ctx context.Context, entry payload.Entry) error {
			if entry.HasSkipped() {
				t.Error("a stand-in is loaded")
			}
			outcome = path.Base(entry.Kernel.URL.Path)
			for _, part := range entry.Initrds {
				content, err := io.ReadAll(part.File.Reader())
				fixture.Check(t, err)
				outcome += " " + string(content)
			}
			return n.try(ctx, entry)
		},
	})
	fixture.Check(t, downloads.Close())
	if err != nil {
		return report.Explain(err).Code
	}
	return outcome
}

func ipxeScript(lines string) string { return "#!ipxe\n" + strings.ReplaceAll(lines, "; ", "\n") }

func TestARefusedKernelsInitrdIsNotAskedFor(t *testing.T) {
	const grub = "set timeout=0\nmenuentry a { linux /bad; initrd /big /big.gz; }\n"
	for config, want := range map[string]string{
		ipxeScript("kernel bad; initrd big; boot"):                                                               report.KexecRefused,
		ipxeScript("kernel uki; initrd big; boot"):                                                               report.KexecRefused,
		ipxeScript("imgfetch -n k bad; imgfetch big; imgstat; imgexec k"):                                        report.KexecRefused,
		ipxeScript("kernel bad; imgextract big.gz || shell; initrd big || shell; boot"):                          report.KexecRefused,
		ipxeScript("kernel bad; initrd big; boot || goto b; exit; :b; imgfree; kernel good; initrd small; boot"): "good little",
		ipxeScript("kernel bad; initrd big; boot || exit"):                                                       report.LocalBoot,

		"DEFAULT a\nONERROR b\nLABEL a\nKERNEL bad\nINITRD big\nLABEL b\nKERNEL good": report.KexecRefused,

		grub: report.KexecRefused,
		grub + "set fallback=1\nmenuentry b { linux /good; initrd /small; }": "good little",
	} {
		n := newStrictNode(t, config)
		for range 2 {
			if got := n.attempt(t); got != want || n.asked["big"]+n.asked["big.gz"] > 0 {
				t.Errorf("%q gives %q after the requests %v; want %q", config, got, n.asked, want)
			}
		}
	}
}

func TestARestageSkipsNoInitrd(t *testing.T) {
	n := newStrictNode(t, ipxeScript("kernel bad; initrd big; boot"))
	n.mode.Restage = true
	if got := n.attempt(t); got != report.KexecRefused || n.sent["big"] != 1 {
		t.Errorf("got %q after the downloads %v", got, n.sent)
	}
}

func TestSkippingChangesNoOutcome(t *testing.T) {
	for lines, want := range map[string]string{
		"kernel good; initrd big; boot":                                                    "good large",
		"kernel bad; initrd big; boot || kernel good; boot":                                "good large",
		"kernel bad; imgextract big.gz; kernel good; boot":                                 "good unpacked",
		"kernel bad; imgfetch good; boot || boot good":                                     "good",
		"kernel uki; initrd big; boot uki @1":                                              "uki large",
		"kernel bad; imgfetch absent && exit ||; imgfree; chain good":                      "good",
		"kernel bad; imgfetch absent || goto b; imgfree; chain good; :b; exit":             report.LocalBoot,
		"kernel bad; imgfetch small; boot || imgset v small; iseq ${v} little; chain good": "good",
	} {
		t.Run(lines, func(t *testing.T) {
			t.Parallel() // a restart pauses
			if got := newStrictNode(t, ipxeScript(lines)).attempt(t); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestARetryFetchesOnlyWhatHasChanged(t *testing.T) {
	for lines, c := range map[string]struct{ large, mended, want string }{
		"initrd big; chain bad": {"big", "bad", "bad large"},
		"chain uki":             {"uki", "uki", "uki"},
	} {
		n := newStrictNode(t, ipxeScript(lines))
		for range 3 {
			if got := n.attempt(t); got != report.KexecRefused || n.sent[c.large] != 1 {
				t.Errorf("%q gives %q after the downloads %v", lines, got, n.sent)
			}
		}
		if n.replace(c.mended, goodKernel); n.attempt(t) != c.want {
			t.Errorf("%q does not boot once its kernel is replaced", lines)
		}
	}
}

func TestAStandInKeepsNoLoopGoing(t *testing.T) {
	n := newStrictNode(t, ipxeScript("kernel bad; :wait; imgfetch absent && goto wait ||; imgfree; chain good"))
	n.mode = mode.Mode{} // a dry run ends any loop
	if got := n.attempt(t); got != "good" {
		t.Errorf("got %q", got)
	}
}

func TestARetrySeesThatAFileIsGone(t *testing.T) {
	n := newStrictNode(t, ipxeScript("imgfetch small || goto usual; chain bad; :usual; chain good"))
	if got := n.attempt(t); got != report.KexecRefused {
		t.Fatalf("got %q while the server has the file", got)
	}
	n.mutex.Lock()
	delete(n.files, "small")
	n.mutex.Unlock()
	if got := n.attempt(t); got != "good" {
		t.Errorf("got %q once the file is gone", got)
	}
}

func TestAnUncheckedKernelIsNotTried(t *testing.T) {
	for _, lines := range []string{
		fmt.Sprintf("kernel bad#sha256=%x; initrd big; boot", sha256.Sum256(nil)),
		"imgtrust; imgfetch bad; initrd big; boot bad",
	} {
		if n := newStrictNode(t, ipxeScript(lines)); n.attempt(t) != report.BadSignature || n.tried > 0 {
			t.Errorf("%q: the kernel is tried %d times, or the fault is another", lines, n.tried)
		}
	}
}

func TestAMirrorsRefusedImageIsNotTakenForTheServers(t *testing.T) {
	n, mirror := newStrictNode(t, ipxeScript("chain image")), newStrictNode(t, ipxeScript("chain image"))
	good := string(sample.Unified(".linux", goodKernel, ".initrd", strings.Repeat("x", 1<<20)))
	const signatureSize = sample.Size + 0xec // in the inner kernel's header
	n.replace("image", good)
	mirror.replace("image", good[:signatureSize]+"\x00"+good[signatureSize+1:])
	u, err := url.Parse(strings.TrimSuffix(mirror.url, "boot"))
	fixture.Check(t, err)
	if n.mirrors = []*url.URL{u}; n.attempt(t) != "image" || mirror.sent["image"] == 0 {
		t.Errorf("the server's image is not booted after the mirror's; the mirror has sent %v", mirror.sent)
	}
}
