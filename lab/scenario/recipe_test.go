package scenario

// These run the manual's recipes without a guest.

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
)

// serveRecorded answers with handle, and returns the names of the files asked for so far.
func serveRecorded(t *testing.T, handle http.HandlerFunc) (url string, asked func() []string) {
	paths := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		paths <- r.URL.Path
		handle(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, func() (all []string) {
		for len(paths) > 0 {
			all = append(all, path.Base(<-paths))
		}
		return all
	}
}

func TestChainRecipeNeverLeadsIbbootToItself(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ system, want string }{
		"exit":    {"#!ipxe\nexit\n", "local-boot"},
		"failure": {"#!ipxe\nchain absent\n", "404"},
	} {
		t.Run(name, func(t *testing.T) {
			scripts := map[string]string{"/boot.ipxe": chainRecipe(t, ""), "/system.ipxe": c.system}
			url, asked := serveRecorded(t, func(w http.ResponseWriter, r *http.Request) {
				if script := scripts[r.URL.Path]; script != "" {
					http.ServeContent(w, r, "", time.Time{}, strings.NewReader(script))
				} else {
					http.NotFound(w, r)
				}
			})
			contains(t, runIn(t, "", "sh", "-c", `"$@" || true`, "sh", fixture.Program(t, "./cmd/ibboot"), "plan", url+"/boot.ipxe"), c.want)
			if files := asked(); !slices.Contains(files, "system.ipxe") || slices.Contains(files, "vmlinuz") {
				t.Errorf("ibboot asked for %q", files)
			}
		})
	}
}

// No BMC is at hand. This shows only that the lines send JSON, and that they
// reset no node whose drive has refused the image.
func TestRedfishRecipe(t *testing.T) {
	t.Parallel()
	for status, want := range map[int]string{
		http.StatusNoContent: "VirtualMedia.InsertMedia 1 ComputerSystem.Reset",
		http.StatusConflict:  "VirtualMedia.InsertMedia",
	} {
		url, asked := serveRecorded(t, func(w http.ResponseWriter, r *http.Request) {
			if err := json.NewDecoder(r.Body).Decode(new(map[string]any)); err != nil {
				t.Errorf("%s: %v", r.URL, err)
			}
			w.WriteHeader(status)
		})
		recipe := strings.Replace(fixture.Example(t, "docs/deployment.md", "InsertMedia"), "https://BMC", url, 1)
		output := runIn(t, t.TempDir(), "sh", "-c", "export HOME=$PWD no_proxy='*'; : >.netrc\n"+recipe+"true")
		if got := strings.Join(asked(), " "); got != want {
			t.Errorf("with status %d, the requests were %q, want %q\n%s", status, got, want, output)
		}
	}
}
