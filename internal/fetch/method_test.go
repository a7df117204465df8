package fetch

import (
	"errors"
	"net/http"
	"testing"
)

func TestHEADAsksOnlyWhetherAFileIsThere(t *testing.T) {
	file := static(noise(t, 3*threshold, 1))
	s := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/file", http.StatusFound)
		case "/file":
			file(n, w, r)
		default:
			http.NotFound(w, r)
		}
	})
	n, head := newNode(t), Request{Method: http.MethodHead}
	_, keys := newSigner(t)
	n.Trust = policy(t, keys) // there is no content for a signature to cover
	n.gets(s.URL+"/moved", nil, head)
	if n.fails(s.URL+"/missing", "404", head); !errors.Is(n.err, ErrNotFound) {
		t.Errorf("%v is not ErrNotFound", n.err)
	}
	for _, r := range s.requests.all() {
		if r.Method != http.MethodHead {
			t.Errorf("the server was sent %s %s", r.Method, r.URL)
		}
	}
}
