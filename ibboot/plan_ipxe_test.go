package ibboot_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
)

var (
	ipxe2    = string(sample.EFI(sample.AMD64, ".data", "#!ipxe\x002.0.0\x00file:autoexec.ipxe\x00"))
	ipxeShim = string(sample.EFI(sample.AMD64, ".data", "UEFI SHIM\nshim.ipxe,1,iPXE,shim,1,-\n"))
)

func bootsWith(args string) string { return "#!ipxe\nchain /vmlinuz " + args + "\n" }

func TestPlanFollowsTheStandardLayoutOfIPXE(t *testing.T) {
	embedding := func(script string) string {
		return string(sample.EFI(sample.AMD64, ".data", "#!ipxe\x00autoexec.ipxe\x00"+script+"\x00"))
	}
	type files = map[string]string
	for _, c := range []struct {
		name, bootFile string
		files          files
		want           string // the command line, or part of the fault
	}{
		{"beside comes first", "/d/i.efi", files{"/d/i.efi": ipxe2, "/d/autoexec.ipxe": bootsWith("${platform}"), "/autoexec.ipxe": bootsWith("root")}, "efi"},
		{"then the root", "/d/i.efi", files{"/d/i.efi": ipxe2, "/autoexec.ipxe": bootsWith("root")}, "root"},
		{"an empty one ends the search", "/d/i.efi", files{"/d/i.efi": ipxe2, "/d/autoexec.ipxe": "", "/autoexec.ipxe": bootsWith("root")}, "only firmware can start"},
		{"a build that reads none", "/i.efi", files{"/i.efi": string(sample.IPXE("")), "/autoexec.ipxe": bootsWith("root")}, "only firmware can start"},
		{"a built-in script comes first", "/i.efi", files{"/i.efi": embedding("#!ipxe\nchain vmlinuz own\n"), "/autoexec.ipxe": bootsWith("root")}, "own"},
		{"and may lead to it", "/d/i.efi", files{"/d/i.efi": embedding("#!ipxe\nchain autoexec.ipxe\n"), "/d/autoexec.ipxe": bootsWith("beside")}, "beside"},
		{"one that leads back ends", "/i.efi", files{"/i.efi": ipxe2, "/autoexec.ipxe": "#!ipxe\nchain i.efi\n"}, "only firmware can start"},
		{"shim", "/d/snp-shim.efi", files{"/d/snp-shim.efi": ipxeShim, "/d/snp.efi": ipxe2, "/autoexec.ipxe": bootsWith("root")}, "root"},
		{"shim with an architecture", "/a-b-SHIMaa64.EFI", files{"/a-b-SHIMaa64.EFI": ipxeShim, "/a-b.EFI": ipxe2, "/autoexec.ipxe": bootsWith("root")}, "root"},
		{"shim by another name", "/d/shimx64.efi", files{"/d/shimx64.efi": ipxeShim, "/d/ipxe.efi": ipxe2, "/autoexec.ipxe": bootsWith("root")}, "root"},
		{"shim never falls back", "/snp-shimx64.efi", files{
			"/snp-shimx64.efi": ipxeShim, "/ipxe.efi": ipxe2, "/autoexec.ipxe": bootsWith("root"), "/grub.cfg": "linux /vmlinuz grub\nboot\n",
		}, "/snp.efi"},
	} {
		result, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: serve(t, c.files) + c.bootFile})
		if err == nil && result.Cmdline != c.want || err != nil && (len(c.want) < 8 || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %+v, %v; want %s\n%s", c.name, result, err, c.want, console)
		}
	}
}

func TestPlanTakesNoFailureForAMissingAutoexec(t *testing.T) {
	files := map[string]string{"/d/i.efi": ipxe2, "/autoexec.ipxe": bootsWith("reinstall"), "/vmlinuz": kernel}
	for _, status := range []int{http.StatusForbidden, http.StatusUnauthorized, http.StatusNotImplemented} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if content, ok := files[r.URL.Path]; !ok {
				w.WriteHeader(status)
			} else if _, err := w.Write([]byte(content)); err != nil {
				t.Log(err)
			}
		}))
		_, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: server.URL + "/d/i.efi"})
		if !strings.Contains(fmt.Sprint(err), fmt.Sprint(" ", status)) || !strings.Contains(fmt.Sprint(err), "/d/autoexec.ipxe") {
			t.Errorf("%d gives %v\n%s", status, err, console)
		}
		server.Close()
	}
}

func TestPlanNamesAFileWithAHashInFull(t *testing.T) {
	const id = "0123456789abcdef0123456789abcdef"
	const name, missing = "/ostree/node-" + id + id + "/vmlinuz-0-rescue-" + id, "/nix/store/" + id + "-initrd-linux-6.6.30/initrd"
	base := serve(t, map[string]string{name: kernel, "/good": "#!ipxe\nchain " + name + "?key=" + id, "/bad": "#!ipxe\ninitrd " + missing})
	if result, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: base + "/good"}); err != nil || result.Kernel.URL != base+name+"?key=***" {
		t.Errorf("got %+v, %v\n%s", result, err, console)
	}
	if _, _, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: base + "/bad"}); !strings.Contains(fmt.Sprint(err), missing) {
		t.Errorf("got %v", err)
	}
}

func TestPlanPutsADataURLIntoTheInitrd(t *testing.T) {
	base := serve(t, map[string]string{"/s": "#!ipxe\ninitrd data:,hunter2 /etc/key\nchain vmlinuz"})
	result, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: base + "/s"})
	if err != nil || len(result.Initrds) != 1 || result.Initrds[0].Size != 7 || strings.Contains(fmt.Sprint(*result, console), "hunter2") {
		t.Errorf("got %+v, %v\n%s", result, err, console)
	}
}

func TestPlanRunsTheCommandsThatIPXEIsGivenAsArguments(t *testing.T) {
	files := map[string]string{"/ipxe": ipxe2, "/i": "data"}
	base := serve(t, files)
	files["/config"] = fmt.Sprintf("DEFAULT a\nLABEL a\nIPAPPEND 2\nKERNEL ipxe\nAPPEND initrd %s/i /i && chain %[1]s/vmlinuz\n", base)
	result, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: base + "/config"})
	if err != nil || len(result.Initrds) != 1 || result.Cmdline != "" {
		t.Errorf("got %+v, %v\n%s", result, err, console)
	}
}
