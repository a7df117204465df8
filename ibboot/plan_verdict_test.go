package ibboot_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/u-root/u-root/pkg/cpio"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab/fixture"
)

const modules = "usr/lib/modules/6.1.0/"

// initrdOf returns a gzipped archive of the files, and of an empty one for each path.
func initrdOf(t *testing.T, files fixture.Files, paths ...string) string {
	for _, path := range paths {
		files[path] = ""
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(fixture.Archive(t, files)))
	fixture.Check(t, errors.Join(err, w.Close()))
	return packed.String()
}

func soundInitrd(t *testing.T, files fixture.Files) string {
	return initrdOf(t, files, modules+"kernel/mlx5_core.ko.xz", modules+"extra/mlx5_ib.ko.zst", modules+"ib-ipoib.ko")
}

// weakUpdate returns an archive with a link to another kernel's module.
func weakUpdate(t *testing.T) string {
	var archive strings.Builder
	w := cpio.Newc.Writer(&archive)
	fixture.Check(t, w.WriteRecord(cpio.Symlink(modules+"weak-updates/ib_ipoib.ko", "../../6.0.9/extra/ib_ipoib.ko")))
	fixture.Check(t, cpio.WriteTrailer(w))
	return archive.String()
}

func withoutTrailer(t *testing.T) string {
	archive := fixture.Archive(t, fixture.Files{"a": "b"})
	return archive[:strings.LastIndex(archive, "070701")]
}

// judge plans Linux 6.1.0 with these arguments and initrds.
func judge(t *testing.T, cfg ibboot.Config, q ibboot.Question, args string, initrds ...string) *ibboot.Result {
	t.Helper()
	files := map[string]string{"/s": "#!ipxe\n", "/linux": string(sample.Versioned("6.1.0 (a@b) #1"))}
	for i, content := range initrds {
		files[fmt.Sprint("/", i)] = content
		files["/s"] += fmt.Sprintf("initrd %d\n", i)
	}
	files["/s"] += "chain linux " + args
	q.BootFile = serve(t, files) + "/s"
	result, console, err := plan(t, cfg, q)
	if err != nil {
		t.Fatal(err, "\n", console)
	}
	return result
}

// wantOnly checks that a verdict has one remark, which holds want, or none for "".
func wantOnly(t *testing.T, what string, r *ibboot.Result, want string) {
	t.Helper()
	var remarks []string
	for _, w := range r.Warnings {
		remarks = append(remarks, w.Code+": "+w.Cause+"; next: "+w.Next[0])
	}
	for _, line := range r.NotChecked {
		remarks = append(remarks, "not checked: "+line)
	}
	got := strings.Join(remarks, "\n")
	if (want == "") != (got == "") || !strings.Contains(got, want) || len(r.Warnings) > 1 {
		t.Errorf("%s gives %q, want %q", what, remarks, want)
	}
}

func TestAPlanShowsTheHandOverBesideTheEntry(t *testing.T) {
	const args = "root=nfs:head:/n BOOTIF=01-00-02-c9-aa-00-11"
	sound := soundInitrd(t, fixture.Files{})
	r := judge(t, ibboot.Config{PKey: 0x8010}, ibboot.Question{}, args, sound)
	const want = "root=nfs:head:/n BOOTIF=20-00-02-c9-03-00-aa-00-11 rd.bootif=0 rd.driver.pre=mlx5_ib,ib_ipoib " +
		"ip=:::::ib0.8010:dhcp bootdev=ib0.8010 ib.pkey=ib0.8010"
	if r.Cmdline != args || len(r.Initrds) != 1 || r.Handoff.Cmdline != want || !slices.Contains(r.Handoff.Files, "/ibboot/link") {
		t.Errorf("got %+v, with %+v", r, r.Handoff)
	}
	wantOnly(t, "a sound entry", r, "")

	static := ibboot.Config{Handoff: "static"}
	r = judge(t, static, ibboot.Question{Settings: []string{"ip=10.0.0.5", "netmask=255.255.0.0", "hostname=n5"}}, args, sound)
	if !strings.Contains(r.Handoff.Cmdline, " ip=10.0.0.5:::255.255.0.0:n5:ib0:none ") {
		t.Errorf("handoff=static gives %s", r.Handoff.Cmdline)
	}
	wantOnly(t, "no address", judge(t, static, ibboot.Question{}, args, sound), "not checked: the address")
	wantOnly(t, "handoff=off", judge(t, ibboot.Config{Handoff: "off"}, ibboot.Question{}, args, sound), "no-port: handoff is off")
	wantOnly(t, "a long line", judge(t, ibboot.Config{}, ibboot.Question{}, args+" "+strings.Repeat("x", 1950), sound), "too-large: after the hand-over")
}

func TestAPlanLooksForTheDrivers(t *testing.T) {
	none := func() fixture.Files { return fixture.Files{} }
	sound, adapterOnly := soundInitrd(t, none()), initrdOf(t, none(), modules+"mlx5_core.ko", modules+"mlx5_ib.ko")
	builtIn := func(list string) string { return initrdOf(t, fixture.Files{modules + "modules.builtin": list}) }
	for name, c := range map[string]struct {
		driver, args string
		initrds      []string
		want         string
	}{
		"no IPoIB":               {"", "ip=dhcp", []string{adapterOnly}, "no-driver: the initrd lacks ib_ipoib; it has no modules.builtin"},
		"a node image":           {"", "", []string{adapterOnly}, "no-driver: "},
		"a root on disk":         {"", "root=/dev/sda1", []string{adapterOnly}, ""},
		"built in":               {"", "", []string{adapterOnly, builtIn("kernel/fs/a.ko\nkernel/ulp/ib_ipoib.ko\n")}, ""},
		"not built in":           {"", "", []string{adapterOnly + builtIn("kernel/fs/a.ko\n")}, "modules.builtin does not list"},
		"after microcode":        {"", "", []string{fixture.Archive(t, fixture.Files{"kernel/x86/microcode/a": "b"}) + sound}, ""},
		"another adapter":        {"MLX4", "", []string{sound}, "lacks mlx4_core, mlx4_ib"},
		"another kernel":         {"", "", []string{adapterOnly, initrdOf(t, none(), "lib/modules/6.0.9/ib_ipoib.ko")}, "lacks ib_ipoib for it; it has modules for 6.0.9"},
		"outside the tree":       {"", "", []string{adapterOnly, initrdOf(t, none(), "drivers/ib_ipoib.ko")}, "not checked: the modules ib_ipoib: they lie outside"},
		"DKMS's copy":            {"", "", []string{adapterOnly, initrdOf(t, none(), "var/lib/dkms/a/6.1.0/module/ib_ipoib.ko")}, "no-driver: "},
		"a weak update":          {"", "", []string{adapterOnly, weakUpdate(t), initrdOf(t, none(), "lib/modules/6.0.9/extra/ib_ipoib.ko")}, ""},
		"a dead link":            {"", "", []string{adapterOnly, weakUpdate(t)}, "no-driver: "},
		"a root by no device":    {"", "root=other", []string{adapterOnly}, "no-driver: "},
		"a disk, another kernel": {"", "root=UUID=1", []string{initrdOf(t, none(), "lib/modules/6.0.9/nvme.ko")}, "has modules only for 6.0.9"},
		"no trailer":             {"", "", []string{sound, withoutTrailer(t)}, "/1 has lost its end"},
		"a squashed root":        {"", "", []string{initrdOf(t, none(), "squash-root.img")}, "not checked: the modules mlx5_core, mlx5_ib, ib_ipoib: they may be in"},
		"bzip2":                  {"", "", []string{"BZh91AY&SY"}, "does not unpack bzip2\nnot checked: the modules"},
		"no initrd":              {"", "ip=dhcp", nil, "not checked: the modules mlx5_core, mlx5_ib, ib_ipoib: there is no initrd"},
		"cut off":                {"", "", []string{sound[:len(sound)-20]}, "/0 is damaged: the gzip data at byte 0: it is cut off"},
		"a server's reply":       {"", "", []string{"OK\n", sound}, "/0 is NOT AN INITRD but 3 B of text, and it is left out"},
		"damage, root on disk":   {"", "root=/dev/sda1", []string{sound + "junk"}, "bad-initrd: "},
	} {
		wantOnly(t, name, judge(t, ibboot.Config{}, ibboot.Question{Driver: c.driver}, c.args, c.initrds...), c.want)
	}
}

func TestAPlanComparesWithTheNodesMemory(t *testing.T) {
	const mib = 1 << 20
	small, large := soundInitrd(t, fixture.Files{}), soundInitrd(t, fixture.Files{"zeros": strings.Repeat("\x00", 72*mib)})
	for _, c := range []struct {
		initrd, args string
		memory       int64
		want         string
	}{
		{small, "", 65 * mib, ""},
		{small, "", 64 * mib, "to download and load"},
		{large, "", 143 * mib, "needs at least 144.0 MiB since the initrd unpacks to 72.0 MiB, in a tmpfs"},
		{large, "rootfstype=ramfs", 73 * mib, ""},
		{large, "rootfstype=ramfs", 72 * mib, "to unpack the initrd"},
		{large, "", mib, "not checked: the initrd beyond its first 1.0 MiB"},
	} {
		wantOnly(t, fmt.Sprint(c.args, " in ", c.memory), judge(t, ibboot.Config{}, ibboot.Question{Memory: c.memory}, c.args, c.initrd), c.want)
	}
}

func TestAVerdictHoldsTheWarningsThatWereLogged(t *testing.T) {
	base := serve(t, map[string]string{
		"/s": "set timeout=0\nset default=cmpute\nmenuentry install { linux /vmlinuz root=/dev/sda1; }\nmenuentry compute { exit; }\n",
	})
	r, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: base + "/s"})
	if err != nil {
		t.Fatal(err, "\n", console)
	}
	wantOnly(t, "a misspelt default", r, `logged: the default, "cmpute", is no entry`)
}

func TestAPlanOfAnUpgrade(t *testing.T) {
	const build = "0123456789ab"
	loader := fixture.Archive(t, fixture.Files{image.Marker: build + "\n"}) + soundInitrd(t, fixture.Files{})
	r := judge(t, ibboot.Config{}, ibboot.Question{}, "ip=dhcp", loader)
	wantOnly(t, "a loader", r, "-set ibboot-build="+build)
	if r.Handoff != nil {
		t.Errorf("a loader is handed %+v", r.Handoff)
	}

	base := serve(t, map[string]string{"/s": "#!ipxe\ninitrd i\nchain vmlinuz ||\nimgfree\nchain vmlinuz by=${ibboot-build}", "/i": loader})
	r, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: base + "/s", Settings: []string{"ibboot-build=" + build}})
	if err != nil || r.Cmdline != "by="+build {
		t.Errorf("the second step gives %+v, %v\n%s", r, err, console)
	}
}

func TestAPlanAsksForTheRootImage(t *testing.T) {
	const mib = 1 << 20
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch asked.Add(1); r.URL.Path {
		case "/root.img":
			http.ServeContent(w, r, "", time.Unix(1, 0), bytes.NewReader(make([]byte, 100*mib)))
		case "/empty":
			http.ServeContent(w, r, "", time.Unix(1, 0), strings.NewReader(""))
		case "/busy":
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	sound := soundInitrd(t, fixture.Files{})
	for _, c := range []struct {
		args     string
		memory   int64
		want     string
		requests int32
	}{
		{"root=live:URL/root.img", 101 * mib, "", 1},
		{"root=live:URL/root.img", 100*mib - 1, "to hold the root image of 100.0 MiB", 1},
		{"imgurl=URL/gone.img", 0, "no-root-image: the root image " + server.URL + "/gone.img is not on", 1},
		{"root=live:URL/empty", 0, "/empty is empty", 1},
		{"root=live:URL/busy", 0, "503", 1},
		{"root=live:URL/root.img?token=1", 0, "only one request", 0},
		{"root=live:URL/image/00:02:c9:aa:00:11", 0, "as the node's own", 0},
		{"root=wwinit wwinit.uri=URL/provision/00:02:c9:aa:00:11", 0, "as the node's own", 0},
		{"root=luna", 0, "not checked: the root image of root=luna", 0},
	} {
		asked.Store(0)
		wantOnly(t, c.args, judge(t, ibboot.Config{}, ibboot.Question{Memory: c.memory}, strings.ReplaceAll(c.args, "URL", server.URL), sound), c.want)
		if asked.Load() != c.requests {
			t.Errorf("%s takes %d requests, want %d", c.args, asked.Load(), c.requests)
		}
	}
}
