package fetch

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/errs"
)

// caching gives its copy unless it is told not to.
func caching(kept, origin handler) handler {
	return func(n int, w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cache-Control") == "no-cache" {
			origin(n, w, r)
		} else {
			kept(n, w, r)
		}
	}
}

func TestScriptsAreNeverTakenFromACacheOrAMirror(t *testing.T) {
	for _, c := range []struct {
		path, start string
		request     Request
	}{
		{"/config", "default ", Request{Config: true}},
		{"/boot", "default ", Request{BootFile: true}},
		{"/boot.ipxe", shebang, Request{}},
		{"/chained", shebang, Request{}},
	} {
		old, current := static([]byte(c.start+"install")), []byte(c.start+"exit")
		for name, setUp := range map[string]func(*network){
			"a cache on the way": func(n *network) { n.serve(headHost, caching(with(old, "Age", "60"), static(current))) },
			"a hit with no age":  func(n *network) { n.serve(headHost, caching(with(old, "X-Cache", "HIT"), static(current))) },
			"a cached 404":       func(n *network) { n.serve(headHost, caching(status(404, "Age", "9"), static(current))) },
			"a cached redirect": func(n *network) {
				n.serve(headHost, caching(status(301, "Age", "9", "Location", rack), static(current)))
				n.serve(rackHost, old)
			},
			"a proxy that gives no sign": func(n *network) {
				n.Proxy = parse(t, rack)
				n.serve(rackHost, func(i int, w http.ResponseWriter, r *http.Request) {
					[]handler{old, static(current)}[len(r.Header.Values("Cache-Control"))](i, w, r)
				})
			},
			"a mirror": func(n *network) {
				n.mirror(rack)
				n.serve(rackHost, old)
				n.serve(headHost, static(current))
			},
		} {
			t.Run(name+c.path, func(t *testing.T) {
				simulate(t, func(_ *testing.T, n *network) {
					setUp(n)
					n.gets(head+c.path, current, c.request)
				})
			})
		}
	}
}

func TestWhatACacheMayGive(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		script, kernel := []byte(shebang), noise(t, 1000, 1)
		cache := n.serve(headHost, with(files(map[string][]byte{"/kernel": kernel, "/s.ipxe": script}), "Age", "60"))
		n.gets(head+"/kernel", kernel)
		n.gets(head+"/s.ipxe"+digest(script), script)
		for _, r := range cache.requests.all() {
			if r.Header.Get("Cache-Control") != "" {
				t.Errorf("%s passed the cache by", r.URL)
			}
		}
		if n.gets(head+"/s.ipxe", script); !strings.Contains(n.log(), "although it was told not to") {
			t.Errorf("the log is:\n%s", n.log())
		}
		cache.wasAsked(3)
	})
}

func TestAFileThatFailsItsCheckThroughACacheIsAskedForAfresh(t *testing.T) {
	sign, keyed := newSigner(t)
	current := noise(t, 1000, 1)
	kept := with(files(map[string][]byte{"/f": current[1:], "/f.minisig": sign(current[1:])}), "Age", "60")
	s := serve(t, caching(kept, files(map[string][]byte{"/f": current, "/f.minisig": sign(current)})))
	n := newNode(t)
	n.gets(s.URL+"/f"+digest(current), current)
	n.fails(s.URL+"/f"+digest(nil), "its SHA-256 is")

	// A script could catch a missing file, so that must not hide the failed check.
	n.fails(serve(t, caching(kept, status(404))).URL+"/f"+digest(current), "its SHA-256 is")
	if !errs.Has[*DigestError](n.err) || errors.Is(n.err, ErrNotFound) {
		t.Errorf("%v is of the wrong kind", n.err)
	}
	n.Trust = policy(t, keyed)
	n.gets(s.URL+"/f", current)
}
