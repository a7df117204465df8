package ibboot

import (
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/restage"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/smc"
)

const siteKey = "RWQf6LRCGA9i53mlYecO4IzT51TGPpvWucNSCh1CBM0QTaLn73Y7GFO3"

// recorded returns the command line and the record that a boot leaves.
func recorded(t *testing.T, cfg Config, builtIn image.Config, link handoff.Link) (line, record string) {
	s, err := newSettings(cfg, builtIn)
	fixture.Check(t, err)
	entry, err := leasedMachinePort{cfg: s}.addRecord(t.Context(), payload.Entry{Cmdline: "quiet", Initrds: []payload.Initrd{{}}}, link)
	if fixture.Check(t, err); len(entry.Initrds) == 1 {
		return entry.Cmdline, ""
	}
	content, err := io.ReadAll(entry.Initrds[1].File.Reader())
	fixture.Check(t, errors.Join(err, entry.Close()))
	return entry.Cmdline, string(content)
}

func TestTheRecordHasThePortThatBootedAndEveryOption(t *testing.T) {
	mirror := &url.URL{Scheme: "http", User: url.UserPassword("user", "secret"), Host: "mirror", Path: "/"}
	_, content := recorded(t, Config{
		Ports: []string{"ib1.8010", "ib0"}, Connected: true, MTU: 4000, ClientID: "guid", MAC: testMAC, URL: "http://head/${mac}", Swarm: "head",
		Mirrors: []*url.URL{mirror, mirror}, Proxy: mirror, AnswerTimeout: time.Minute, Append: `a="b c"`, SkipDenied: true, SMC: smc.Config{Reach: smc.ReachOff},
	}, image.Config{}, handoff.Link{GUID: testGUID, Parent: "ib1", Child: 0x8010})
	var record restage.Record
	fixture.Check(t, json.Unmarshal([]byte(content), &record))
	want := []string{
		"port=0x0002c90300aa0011", "client-id=guid", "mac=00:02:c9:aa:00:11", "url=http://head/${mac}", "mirror=http://user:secret@mirror/,http://user:secret@mirror/",
		"swarm=head", `append=a="b c"`, "pkey=0x8010", "mode=connected", "mtu=4000", "proxy=http://user:secret@mirror/", "skip-denied=on", "answer-timeout=1m0s", "smp=off",
	}
	if !slices.Equal(record.Defaults, want) {
		t.Errorf("the options are %q", record.Defaults)
	}
	// The system has renamed the port, and put it in connected mode.
	now := handoff.Link{GUID: testGUID, Parent: "ibp59s0", Child: 0x8010, Connected: true}
	if got := (&restaging{record: record}).asBooted(now, &settings{}); got.Parent != "ib1" || got.Connected {
		t.Errorf("the next system would get %+v", got)
	}
}

func TestAFlagIsForOneReboot(t *testing.T) {
	earlier := restage.Record{Version: 1, Config: image.Config{Defaults: []string{"port=0x0002c90300aa0011"}}}
	if _, record := recorded(t, Config{URL: "http://head/trial", restaging: &restaging{record: earlier}}, image.Config{}, handoff.Link{GUID: testGUID}); strings.Contains(record, "trial") {
		t.Errorf("the record is %s", record)
	}
}

func TestOnlyTheNodesOwnLoaderCanBePassed(t *testing.T) {
	r := restaging{record: restage.Record{Build: "own"}}
	for _, offered := range []loaderBuild{{id: "own"}, {id: "new"}, {id: "own", args: []string{"ibboot.url=http://other/"}}} {
		if err := r.refuseLoader(offered, ""); err == nil || env.Aborted(err) == (offered.id == "own" && offered.args == nil) {
			t.Errorf("%+v: got %v", offered, err)
		}
	}
}

func TestKeysHoldWithOrWithoutTheRecord(t *testing.T) {
	locked := image.Config{Keys: []string{siteKey}}
	keyFile := fixture.TempFile(t, "untrusted comment: a key\n"+siteKey+"\n")
	for _, test := range []struct {
		handoff string
		given   Trust
		want    string // a fault's code
	}{
		{"auto", Trust{}, ""},
		{"auto", Trust{HTTPSScripts: true}, report.BadSignature},
		{"off", Trust{}, report.BadSignature},
		{"off", Trust{Keys: []string{keyFile}}, ""},
	} {
		line, record := recorded(t, Config{Handoff: test.handoff}, locked, handoff.Link{GUID: testGUID})
		root := t.TempDir()
		for name, content := range map[string]string{"proc/cmdline": line + "\n", "run/ibboot/boot.json": record} {
			if fixture.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700)); content != "" {
				fixture.Check(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
			}
		}
		_, trusted, err := (&Restager{trust: test.given, root: root}).readBoot()
		if err != nil && report.Explain(err).Code != test.want || err == nil && (test.want != "" || !trusted.Locked()) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

// A boot through the firmware would start the first entry, so the second must not be reached.
func TestAnEntryThatWouldNotSurviveIsRefusedForGood(t *testing.T) {
	const confluent = "confluent-public/os/compute/boot/kernel"
	for _, hasTPM := range []bool{false, true} {
		r := newTrial(t, map[string]string{"boot": "#!ipxe\nchain " + confluent + " first || chain vmlinuz second\n", confluent: string(sample.Native())})
		r.cfg.restaging = &restaging{hasTPM: hasTPM, mode: mode.Mode{InService: true, Unattended: true, CheckOnly: true, Restage: true}}
		o, err := r.run(t)
		if hasTPM && (err == nil || report.Explain(err).Code != report.NeedsFirmware) || !hasTPM && (err != nil || !strings.HasPrefix(o.Cmdline, "first")) {
			t.Errorf("with a TPM %t, got %+v, %v", hasTPM, o.Result, err)
		}
	}
}
