package fetch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/retry"
)

// A faultyWriter calls fault once it has sent left bytes of the body.
type faultyWriter struct {
	http.ResponseWriter
	left  int
	fault func()
}

func (w *faultyWriter) Write(b []byte) (int, error) {
	if len(b) <= w.left {
		w.left -= len(b)
		return w.ResponseWriter.Write(b)
	}
	if _, err := w.ResponseWriter.Write(b[:w.left]); err != nil {
		return 0, err
	}
	w.ResponseWriter.(http.Flusher).Flush()
	w.fault()
	panic(http.ErrAbortHandler)
}

// breaking hangs up after some bytes of h's answer.
func breaking(h handler, after int) handler {
	return func(n int, w http.ResponseWriter, r *http.Request) { h(n, &faultyWriter{w, after, func() {}}, r) }
}

// stalling goes silent after some bytes of h's answer.
func stalling(h handler, after int) handler {
	return func(n int, w http.ResponseWriter, r *http.Request) {
		h(n, &faultyWriter{w, after, func() { <-r.Context().Done() }}, r)
	}
}

// inTurn gives each request to the next handler, and all the rest to the last.
func inTurn(handlers ...handler) handler {
	return func(n int, w http.ResponseWriter, r *http.Request) { handlers[min(n, len(handlers)-1)](n, w, r) }
}

func status(code int, header ...string) handler {
	return func(_ int, w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(code)
	}
}

func TestSilenceIsNoticedAndTheRestAskedFor(t *testing.T) {
	for _, percent := range []int{1, 50, 99} {
		t.Run(fmt.Sprint(percent), func(t *testing.T) {
			t.Parallel()
			content, n := noise(t, 500000, 1), newNode(t)
			n.Timing.Stall = 300 * time.Millisecond
			s := serve(t, func(i int, w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Range") == "" {
					stalling(static(content), 5000*percent)(i, w, r)
				} else {
					static(content)(i, w, r)
				}
			})
			n.gets(s.URL+digest(content), content)
			requests := s.requests.all()
			if got, want := requests[len(requests)-1].Header.Get("Range"), fmt.Sprintf("bytes=%d-499999", 5000*percent); got != want {
				t.Errorf("asked for %q, want %q", got, want)
			}
			if !strings.Contains(n.log(), "the server was silent for") || !strings.Contains(n.log(), "KiB kept") {
				t.Errorf("the log is:\n%s", n.log())
			}
		})
	}
}

func TestSilenceIsNoticedAtEveryStepBeforeTheBody(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0") // the kernel connects, and nothing answers
	must(t, err)
	defer func() { must(t, listener.Close()) }()
	n, silent := newNode(t), listener.Addr().String()
	n.Timing.Stall, n.AnswerTimeout = 200*time.Millisecond, 300*time.Millisecond
	n.fails("http://"+silent, "the server was silent for", once)
	n.fails("https://"+silent, "the server was silent for", once)
	n = newNode(t)
	n.Timing.Stall, n.Proxy = 200*time.Millisecond, parse(t, "http://"+silent)
	n.fails("https://head.invalid", "the server was silent for", once)
}

func TestOneSilentRangeAmongMany(t *testing.T) {
	t.Parallel()
	content, n := noise(t, 4*threshold, 1), newNode(t)
	n.Timing.Stall = 300 * time.Millisecond
	good := static(content)
	n.gets(serve(t, inTurn(good, good, stalling(good, 1000), good)).URL+digest(content), content)
}

func TestASlowTransferIsLeftAloneAndReported(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.Timing.Stall, n.Timing.FirstReport = time.Second, 100*time.Millisecond
	s := serve(t, func(i int, w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "60")
		for range 60 {
			time.Sleep(20 * time.Millisecond)
			chunked([]byte("x"))(i, w, r)
		}
	})
	n.gets(s.URL, []byte(strings.Repeat("x", 60)))
	if len(s.requests.all()) != 1 || !strings.Contains(n.log(), "% of 60 B, ") {
		t.Errorf("it took %d requests, and logged:\n%s", len(s.requests.all()), n.log())
	}
}

func TestTwoVersionsAreNeverMixed(t *testing.T) {
	for _, size := range []int{threshold, 3 * threshold} {
		old, current := noise(t, size, 1), noise(t, size, 2)
		headers := func(content []byte, modified time.Time, tag string) handler {
			return func(_ int, w http.ResponseWriter, r *http.Request) {
				if tag != "" {
					w.Header().Set("ETag", tag)
				}
				http.ServeContent(w, r, "", modified, strings.NewReader(string(content)))
			}
		}
		soon := time.Now().Add(time.Hour)
		for name, versions := range map[string][2]handler{
			"a new tag":          {static(old), static(current)},
			"a new size":         {headers(old[1:], time.Time{}, `"a"`), headers(current, time.Time{}, `"a"`)},
			"a new date":         {headers(old, time.Unix(1e9, 0), ""), headers(current, time.Unix(1e9+1, 0), "")},
			"an unsettled date":  {headers(old, soon, ""), headers(current, soon, "")},
			"a weak tag":         {headers(old, time.Time{}, `W/"a"`), headers(current, time.Time{}, `W/"a"`)},
			"no version":         {headers(old, time.Time{}, ""), headers(current, time.Time{}, "")},
			"If-Range ignored":   {static(old), without("If-Range", static(current))},
			"ranges ignored":     {static(current), without("Range", static(current))},
			"chunks, cut short":  {chunked(old), chunked(current)},
			"the wrong range":    {static(current), shifted(static(current))},
			"ranges are refused": {static(current), rangesGet(status(416), static(current))},
		} {
			t.Run(fmt.Sprint(name, " ", size), func(t *testing.T) {
				newNode(t).gets(serve(t, inTurn(breaking(versions[0], 100000), versions[1])).URL, current)
			})
		}
	}
}

// without hides a header of the request from h.
func without(field string, h handler) handler {
	return func(n int, w http.ResponseWriter, r *http.Request) {
		h(n, w, changed(r, func(header http.Header) { header.Del(field) }))
	}
}

// changed leaves r as it was, since a test may look at it later.
func changed(r *http.Request, change func(http.Header)) *http.Request {
	r = r.Clone(r.Context())
	change(r.Header)
	return r
}

func shifted(h handler) handler {
	return rangesGet(func(n int, w http.ResponseWriter, r *http.Request) {
		h(n, w, changed(r, func(header http.Header) { header.Set("Range", "bytes=7-") }))
	}, h)
}

func rangesGet(ranges, others handler) handler {
	return func(n int, w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") != "" {
			ranges(n, w, r)
		} else {
			others(n, w, r)
		}
	}
}

// Behind one address, each server may give the same file its own tag.
func TestServersThatDisagreeOnTags(t *testing.T) {
	content := noise(t, 3*threshold, 1)
	newNode(t).gets(serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", fmt.Sprintf(`"%d"`, n))
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(string(content)))
	}).URL, content)
}

func TestAServerThatRefusesEveryRange(t *testing.T) {
	content := noise(t, 3*threshold, 1)
	for _, code := range []int{400, 403, 501} {
		newNode(t).gets(serve(t, rangesGet(status(code), static(content))).URL, content)
	}
}

func TestAnyMixOfFaultsEndsInTheRightBytes(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		size := 1 + random.IntN(3*threshold)
		content := noise(t, size, byte(seed))
		good, other := static(content), static(noise(t, size, 255))
		var turns []handler
		for range 12 {
			turns = append(turns, []handler{
				good, breaking(good, random.IntN(size)), breaking(good, random.IntN(size/8+1)), shifted(good),
				breaking(other, random.IntN(size/16+1)), status(503), status(429), raw(t, ""), raw(t, "HTTP/1.1 200 OK\r\nConte"),
			}[random.IntN(9)])
		}
		n := newNode(t)
		n.gets(serve(t, inTurn(append(turns, good)...)).URL+[]string{"", digest(content)}[seed%2], content)
	}
}

func TestRetryAfterIsHonouredWithJitterOnTop(t *testing.T) {
	for want, h := range map[time.Duration]handler{
		7 * time.Second:      status(429, "Retry-After", "7"),
		90 * time.Second:     status(503, "Date", "Mon, 01 Jan 2001 00:00:00 GMT", "Retry-After", "Mon, 01 Jan 2001 00:01:30 GMT"),
		timing.MaxRetryAfter: status(503, "Retry-After", "99999999999999"),
		0:                    status(503, "Retry-After", "soon"),
	} {
		n := newNode(t)
		ctx, cancel := context.WithCancel(t.Context())
		var wait time.Duration
		n.Retrying = func(_ *Error, d time.Duration) {
			wait = d
			cancel()
		}
		_, err := n.Get(ctx, parse(t, serve(t, h).URL), Request{})
		if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "the server answered") || wait <= want || wait > want+time.Second {
			t.Errorf("waited %v, want a little over %v: %v", wait, want, err)
		}
		cancel()
	}
}

// closedPort returns a loopback address that refuses connections.
func closedPort(t *testing.T) string {
	s := serve(t, status(200))
	// The client's end of a connection holds its port, and nothing listens there.
	held, err := net.Dial("tcp", s.Listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { must(t, held.Close()) })
	return "http://" + held.LocalAddr().String()
}

func TestNodesOutlastTenMinutesOfAbsenceAndDriftApart(t *testing.T) {
	address, retried := closedPort(t), map[time.Duration]bool{}
	for seed := range retry.Seed(5) {
		synctest.Test(t, func(t *testing.T) {
			start, tries := time.Now(), 0
			c := &Client{
				Seed: seed,
				Retrying: func(_ *Error, wait time.Duration) {
					if tries++; retried[time.Since(start)+wait] || wait > timing.Standard.LongestRetry {
						t.Errorf("try %d follows a wait of %v, or comes with another node's", tries, wait)
					}
					retried[time.Since(start)+wait] = true
				},
			}
			_, err := c.Get(t.Context(), parse(t, address), Request{GiveUp: func(idle time.Duration, _ int64) bool { return idle > 10*time.Minute }})
			if err == nil || !strings.HasSuffix(err.Error(), "connection refused") || time.Since(start) < 10*time.Minute || tries > 70 {
				t.Errorf("gave up after %v and %d tries: %v", time.Since(start), tries, err)
			}
		})
	}
}

func TestCancellingEndsEveryConnection(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("the lease ran out")
	var waiting atomic.Int32
	good := static(noise(t, 4*threshold, 1))
	s := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		if waiting.Add(1) == 4 {
			cancel(cause)
		}
		stalling(good, 10)(n, w, r)
	})
	if f, err := newNode(t).Get(ctx, parse(t, s.URL), Request{}); f != nil || !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}
