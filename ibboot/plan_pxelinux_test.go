package ibboot_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/ibboot"
)

const pxelinux = "\xea\x05\x7c\x00\x00\x90 PXELINUX 6.04"

func TestPlanChecksADigestAfterARelativeName(t *testing.T) {
	for content, wantBoot := range map[string]bool{kernel: true, "another": false} {
		config := fmt.Sprintf("DEFAULT a\nLABEL a\nKERNEL vmlinuz#sha256=%x\n", sha256.Sum256([]byte(content)))
		_, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: serve(t, map[string]string{"/config": config}) + "/config"})
		if wantBoot && err != nil || !wantBoot && !strings.Contains(fmt.Sprint(err), "its SHA-256 is") {
			t.Errorf("%q gives %v\n%s", config, err, console)
		}
	}
}

// An object store answers 403 for a file that it does not have.
func TestPlanSearchesPastAccessDeniedWhenTold(t *testing.T) {
	files := map[string]string{"/pxelinux.0": pxelinux, "/pxelinux.cfg/default": "DEFAULT vmlinuz", "/vmlinuz": kernel}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, ok := files[r.URL.Path]; !ok {
			w.WriteHeader(http.StatusForbidden)
		} else if _, err := w.Write([]byte(content)); err != nil {
			t.Log(err)
		}
	}))
	defer server.Close()
	for _, skip := range []bool{false, true} {
		if _, console, err := plan(t, ibboot.Config{SkipDenied: skip}, ibboot.Question{BootFile: server.URL + "/pxelinux.0"}); (err == nil) != skip {
			t.Errorf("SkipDenied %v gives %v\n%s", skip, err, console)
		}
	}
}

func TestPlanFindsThePxelinuxFolderThatAScriptSet(t *testing.T) {
	files := map[string]string{"/pxelinux.0": pxelinux, "/site/pxelinux.cfg/default": "DEFAULT linux found", "/site/linux": kernel}
	files["/s"] = "#!ipxe\nset filename ${cwduri}site/pxelinux.0\nchain pxelinux.0\n"
	if result, console, err := plan(t, ibboot.Config{}, ibboot.Question{BootFile: serve(t, files) + "/s"}); err != nil || result.Cmdline != "found" {
		t.Errorf("got %+v, %v\n%s", result, err, console)
	}
}
