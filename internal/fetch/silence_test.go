package fetch

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

var impatient = Request{GiveUp: func(idle time.Duration, _ int64) bool { return idle > 5*time.Second }}

func TestAServerThatIsBuildingItsAnswerIsAskedOnce(t *testing.T) {
	built := []byte("built")
	headersFirst := func(i int, w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		delayed(chunked(built), 290*time.Second)(i, w, r)
	}
	for _, h := range []handler{delayed(static(built), 290*time.Second), headersFirst} {
		simulate(t, func(t *testing.T, n *network) {
			origin := n.serve(headHost, inTurn(h, static([]byte("half"))))
			n.gets(head, built, impatient)
			if origin.wasAsked(1); !strings.Contains(n.log(), "may be building the answer (5s of 5m0s)") {
				t.Errorf("the log is:\n%s", n.log())
			}
		})
	}
}

func TestTheWaitForAnAnswerEnds(t *testing.T) {
	for option, want := range map[time.Duration]time.Duration{0: 5 * time.Minute, time.Second / 2: time.Second / 2, 20 * time.Minute: 20 * time.Minute} {
		simulate(t, func(_ *testing.T, n *network) {
			n.serve(headHost, silent)
			n.AnswerTimeout = option
			n.takes(want, want, func() { n.fails(head, "silent for "+want.String(), once) })
		})
	}
}

func TestATimeoutIsExact(t *testing.T) {
	content := noise(t, 10000, 1)
	for name, h := range map[string]handler{
		"absent": nil, "silent": silent, "busy": status(503, "Retry-After", "600"),
		"stalled": stalling(static(content), 0), "always cut": breaking(chunked(content), 0),
	} {
		for _, timeout := range []time.Duration{300 * time.Millisecond, time.Minute, 20 * time.Minute} {
			t.Run(name, func(t *testing.T) {
				simulate(t, func(t *testing.T, n *network) {
					if h != nil {
						n.serve(headHost, h)
					}
					n.takes(timeout, timeout, func() { n.fails(head, timeout.String(), Request{Timeout: timeout, GiveUp: once.GiveUp}) })
					if !errors.Is(n.err, ErrTimedOut) {
						t.Errorf("%v is not ErrTimedOut", n.err)
					}
				})
			})
		}
	}
}

func TestATimeoutSparesWhatIsInTime(t *testing.T) {
	content := noise(t, 10000, 1)
	simulate(t, func(_ *testing.T, n *network) {
		origin := n.serve(headHost, inTurn(slowed(static(content), 100), delayed(static(content), 19*time.Minute), static(content)))
		n.gets(head, content, Request{Timeout: time.Second})
		n.gets(head, content, Request{Timeout: 20 * time.Minute})
		n.serve(rackHost, silent)
		n.mirror(rack)
		n.gets(head, content, Request{Timeout: time.Second})
		origin.wasAsked(3)
	})
}

func TestAStaleConnectionIsReplaced(t *testing.T) {
	stray := func(_ int, w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err == nil {
			_, err = io.WriteString(conn, "left over\r\n\r\n")
			t.Cleanup(func() { must(t, errors.Join(err, conn.Close())) })
		}
	}
	for _, spoil := range []handler{stray, status(400), status(408)} {
		good := static([]byte("a"))
		n, s := newNode(t), serve(t, inTurn(good, spoil, good))
		for range 3 {
			n.gets(s.URL, []byte("a"), once)
		}
		if r := s.requests.all(); len(r) != 4 || r[2].RemoteAddr == r[1].RemoteAddr || r[3].RemoteAddr == r[2].RemoteAddr {
			t.Errorf("a connection was used again:\n%s", n.log())
		}
	}
}
