package fetch

import (
	"bytes"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/web"
)

// nginx serves a file with an ETag of its date and size.
func nginx(content []byte, modified time.Time) handler {
	return func(_ int, w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", fmt.Sprintf(`"%x-%x"`, modified.Unix(), len(content)))
		http.ServeContent(w, r, "", modified, bytes.NewReader(content))
	}
}

var longAgo = time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)

func (h *host) ranges() (n int) {
	for _, r := range h.requests.all() {
		n += len(r.Header.Values("Range"))
	}
	return n
}

func TestStrengthOfValidators(t *testing.T) {
	now := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	ago := func(seconds time.Duration) string { return now.Add(-seconds * time.Second).Format(http.TimeFormat) }
	tag := func(seconds int64) string { return fmt.Sprintf(`"%x-10"`, now.Unix()-seconds) }
	const epoch = "Thu, 01 Jan 1970 00:00:01 GMT"
	for _, c := range []struct {
		etag, modified, age string
		want                assembly.Strength
	}{
		{"", "", "", assembly.Weak},
		{"", ago(2), "", assembly.Strong},
		{"", ago(1), "", assembly.Young},
		{"", ago(-60), "", assembly.Weak},
		{"", ago(60), "60", assembly.Young},
		{"", epoch, "", assembly.Weak},
		{`"hash"`, "", "", assembly.Strong},
		{`"hash"`, epoch, "", assembly.Strong},
		{`"hash"`, ago(0), "", assembly.Young},
		{`W/"hash"`, ago(60), "", assembly.Weak},
		{tag(60), "", "", assembly.Strong},
		{tag(0), "", "", assembly.Young},
		{`"1-10"`, epoch, "", assembly.Weak},
	} {
		header := http.Header{"Date": {ago(0)}, "Etag": {c.etag}, "Last-Modified": {c.modified}, "Age": {c.age}}
		if got := strength(&web.Response{Response: &http.Response{Header: header}}, 16); got != c.want {
			t.Errorf("%+v has the strength %d", c, got)
		}
	}
}

func TestEqualValidatorsFromDifferentPlacesAreNotJoined(t *testing.T) {
	old, current := noise(t, 3*threshold, 1), noise(t, 3*threshold, 2)
	cutOld, whole := breaking(nginx(old, longAgo), 1000), nginx(current, longAgo)
	for name, setUp := range map[string]func(*network){
		"a mirror": func(n *network) {
			n.mirror(rack)
			n.serve(rackHost, cutOld)
			n.serve(headHost, whole)
		},
		"a redirect": func(n *network) {
			n.serve(headHost, inTurn(status(302, "Location", rack), status(302, "Location", other)))
			n.serve(rackHost, inTurn(cutOld, status(404)))
			n.serve(otherHost, whole)
		},
		"a second address": func(n *network) {
			n.serve(rackHost, func(i int, w http.ResponseWriter, r *http.Request) {
				n.hosts[rackHost].awayUntil = time.Now().Add(time.Hour)
				cutOld(i, w, r)
			})
			n.serve(otherHost, whole)
			n.Timing.Unsplit = 4 * threshold
			n.lookup = func(string) []netip.Addr {
				return []netip.Addr{netip.MustParseAddr(rackHost), netip.MustParseAddr(otherHost)}
			}
		},
		"the same second": func(n *network) {
			n.serve(headHost, inTurn(breaking(nginx(old, time.Now()), 1000), delayed(nginx(current, time.Now()), 3*time.Second)))
		},
	} {
		// With a digest the parts are joined, fail the check, and are fetched again.
		for _, pin := range []string{"", digest(current)} {
			t.Run(name, func(t *testing.T) {
				simulate(t, func(_ *testing.T, n *network) {
					setUp(n)
					address := head
					if n.lookup != nil {
						address = "http://head"
					}
					n.gets(address+pin, current)
				})
			})
		}
	}
}

func TestADigestLetsTheBootServerFinishAMirrorsPart(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		content := noise(t, threshold, 1)
		n.mirror(rack)
		n.serve(rackHost, inTurn(breaking(nginx(content, longAgo), 400000), status(503)))
		origin := n.serve(headHost, nginx(content, time.Now()))
		n.gets(head+digest(content), content)
		if got := origin.requests.all()[0].Header.Get("Range"); !strings.HasPrefix(got, "bytes=400000-") {
			t.Errorf("the boot server was asked for %q", got)
		}
	})
}

func TestAFileResumesBehindARedirectThatNeverRepeats(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		content := noise(t, threshold, 1)
		front := n.serve(headHost, func(i int, w http.ResponseWriter, r *http.Request) {
			status(302, "Location", fmt.Sprint(rack, "/f?token=", i))(i, w, r)
		})
		n.serve(rackHost, breaking(static(content), threshold/4))
		n.gets(head, content)
		front.wasAsked(1)
	})
}

func TestALargeFileThatWasJustWrittenStillComesInRanges(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		content := noise(t, 4*threshold, 1)
		origin := n.serve(headHost, slowed(nginx(content, time.Now()), len(content)/16))
		n.takes(2*time.Second, 7*time.Second, func() { n.gets(head, content) })
		if origin.ranges() != 3 {
			t.Errorf("%d ranges were asked for", origin.ranges())
		}
	})
}

func TestDoubtfulAnswersAreWarnedOf(t *testing.T) {
	for wire, warning := range map[string]string{
		"HTTP/1.0 200 OK\r\n\r\nhi":                             "may have been cut short",
		"HTTP/1.1 202 Accepted\r\nContent-Length: 2\r\n\r\nhi":  "202 Accepted, and not 200",
		"HTTP/1.1 203 Rewritten\r\nContent-Length: 2\r\n\r\nhi": "203 Rewritten, and not 200",
	} {
		n, s := newNode(t), serve(t, raw(t, wire))
		if n.gets(s.URL+digest([]byte("hi")), []byte("hi")); strings.Contains(n.log(), "warning") {
			t.Errorf("a pinned file gave:\n%s", n.log())
		}
		if n.gets(s.URL, []byte("hi")); !strings.Contains(n.log(), "warning: ") || !strings.Contains(n.log(), warning) {
			t.Errorf("%q gave:\n%s", wire, n.log())
		}
	}
	for _, r := range []Request{{Config: true}, {BootFile: true}} {
		newNode(t).gets(serve(t, inTurn(status(202), static([]byte("built")))).URL, []byte("built"), r)
		newNode(t).fails(serve(t, status(204)).URL, "204 No Content", r)
	}
}
