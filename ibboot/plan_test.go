package ibboot_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
)

const guid = 0x0002c90300aa0011

var kernel = string(sample.BzImage())

// serve returns the URL of a server that has the files, and a kernel at /vmlinuz.
func serve(t *testing.T, files map[string]string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, ok := files[r.URL.Path]
		if r.URL.Path == "/vmlinuz" {
			content, ok = kernel, true
		}
		if !ok {
			http.NotFound(w, r)
		} else if _, err := w.Write([]byte(content)); err != nil {
			t.Log(err)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func plan(t *testing.T, cfg ibboot.Config, q ibboot.Question) (result *ibboot.Result, console string, err error) {
	cfg.Events = func(e ibboot.Event) { console += e.String() + "\n" }
	q.GUID, q.Arch = guid, "amd64"
	result, err = ibboot.Plan(t.Context(), cfg, q)
	return result, console, err
}

func TestPlanFollowsAScriptAndSavesIt(t *testing.T) {
	base := serve(t, map[string]string{
		"/00-02-c9-aa-00-11": "#!ipxe\nkernel vmlinuz from=${next-server} name=${hostname} -- single\ninitrd a\ninitrd b /etc/b\nboot\n",
		"/a":                 "070701first",
		"/b":                 "second",
	})
	dir := filepath.Join(t.TempDir(), "new")
	result, console, err := plan(t, ibboot.Config{Append: "quiet"},
		ibboot.Question{BootFile: base + "/${mac:hexhyp}", Settings: []string{"hostname=n1"}, SaveDir: dir})
	if err != nil {
		t.Fatal(err, "\n", console)
	}
	file := func(name, content, path string) ibboot.File {
		return ibboot.File{URL: base + name, Size: int64(len(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(content))), Path: path}
	}
	const cmdline = "from=127.0.0.1 name=n1 quiet -- single"
	if result.Action != ibboot.Boot || result.Cmdline != cmdline || result.Kernel != file("/vmlinuz", kernel, "") ||
		!slices.Equal(result.Initrds, []ibboot.File{file("/a", "070701first", ""), file("/b", "second", "/etc/b")}) {
		t.Errorf("the plan is %+v", result)
	}

	saved := map[string][]byte{}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if saved[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name())); err != nil {
			break
		}
	}
	if err != nil || len(saved) != 3 || string(saved["kernel"]) != kernel || string(saved["cmdline"]) != cmdline+"\n" ||
		!bytes.HasPrefix(saved["initrd"], []byte("070701first\x00")) || !bytes.Contains(saved["initrd"], []byte("second")) {
		t.Errorf("saved %.200q, %v", saved, err)
	}
}

func TestPlanReadsPxelinuxConfigs(t *testing.T) {
	const config = "DEFAULT linux\nLABEL linux\nKERNEL vmlinuz\nAPPEND initrd=a quiet\nIPAPPEND 2\n"
	base := serve(t, map[string]string{
		"/pxelinux.0":                        "\xea\x05\x7c\x00\x00\x90 PXELINUX 6.04",
		"/pxelinux.cfg/01-00-02-c9-aa-00-11": config,
		"/a":                                 "first",
	})
	for _, path := range []string{"/pxelinux.0", "/pxelinux.cfg/01-00-02-c9-aa-00-11"} {
		result, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: base + path})
		if err != nil || len(result.Initrds) != 1 || !strings.HasSuffix(result.Cmdline, "quiet BOOTIF=01-00-02-c9-aa-00-11") {
			t.Errorf("%s gives %+v, %v\n%s", path, result, err, console)
		}
	}
}

func TestPlanReportsActionsAndDoesNotTakeThem(t *testing.T) {
	for script, want := range map[string]ibboot.Action{
		"reboot": ibboot.Reboot, "poweroff": ibboot.PowerOff, "shell": ibboot.Shell, "exit": ibboot.LocalBoot,
		"chain missing || sleep 600 && reboot": ibboot.Reboot,
	} {
		result, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: serve(t, map[string]string{"/s": "#!ipxe\n" + script}) + "/s"})
		if err != nil || result.Action != want {
			t.Errorf("%s gives %+v, %v", script, result, err)
		}
		if strings.Contains(script, "missing") && !strings.Contains(console, "fetch-failed: ") {
			t.Errorf("the failure behind the reboot is not named:\n%s", console)
		}
	}
}

func TestPlanNamesTheFault(t *testing.T) {
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("secret"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ script, code, fact string }{
		{"kernel nothing", "fetch-failed", "404"},
		{"kernel vmlinuz\ninitrd file://" + secret + "\nboot", "fetch-failed", "line 3"},
		{"echo\nfrobnicate\x1b[2J", "bad-script", `line 3: there is no command "frobnicate\x1b[2`},
		{"chain page", "not-a-kernel", "HTML"},
		{"chain arm", "not-a-kernel", "arm64"},
		{"chain undionly.kpxe", "not-a-kernel", "undionly.kpxe"},
		{"chain vmlinuz " + strings.Repeat("x", 3000), "too-large", "command line"},
		{"chain vmlinuz#sha256=" + strings.Repeat("0", 64), "bad-signature", "SHA-256"},
	} {
		base := serve(t, map[string]string{
			"/s": "#!ipxe\n" + c.script, "/page": "<html><title>Sign in</title></html>",
			"/arm": string(sample.Image()), "/undionly.kpxe": "\xea\x08\x00\xc0\x07\x90 PXE->EB:",
		})
		dir := t.TempDir()
		_, _, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: base + "/s", SaveDir: dir})
		fault, ok := errors.AsType[*ibboot.Fault](err)
		if !ok || fault.Code != c.code || !strings.Contains(fault.Cause, c.fact) || len(fault.Next) == 0 {
			t.Errorf("%.40q gives %.300v; want %s with %q", c.script, err, c.code, c.fact)
		}
		if saved, err := os.ReadDir(dir); err != nil || len(saved) > 0 {
			t.Errorf("%.40q saved %v, %v", c.script, saved, err)
		}
	}
}

func TestCredentialsStayOutOfAPlan(t *testing.T) {
	base := serve(t, map[string]string{"/s": "#!ipxe\nchain vmlinuz?token=hunter2"})
	result, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: strings.Replace(base, "//", "//root:hunter2@", 1) + "/s"})
	if all := fmt.Sprint(result, console, err); err != nil || strings.Contains(all, "hunter2") {
		t.Error(all)
	}
}

func TestPlanReadsALocalFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a ${b} #c")
	if err := errors.Join(os.Mkdir(dir, 0o755),
		os.WriteFile(dir+"/s", []byte("#!ipxe\ndhcp\nset net0/ip 192.0.2.9\nchain vmlinuz ip=${ip}"), 0o644),
		os.WriteFile(dir+"/vmlinuz", []byte(kernel), 0o644)); err != nil {
		t.Fatal(err)
	}
	if result, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: dir + "/s"}); err != nil || result.Cmdline != "ip=192.0.2.9" {
		t.Errorf("got %+v, %v\n%s", result, err, console)
	}
}
