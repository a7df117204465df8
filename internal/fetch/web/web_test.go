package web

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type server struct {
	*httptest.Server
	requests atomic.Int32
}

func serve(t *testing.T, h http.HandlerFunc) *server {
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		h(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func TestWaitingForEntropyIsAnnouncedAndCanBeEnded(t *testing.T) {
	var log string
	n := &Client{Log: report.Lines(func(line string) { log += line })}
	ctx, cancel := context.WithCancel(t.Context())
	err := n.awaitEntropy(ctx, func(_ []byte, flags int) (int, error) {
		if flags == 0 {
			cancel()
			<-t.Context().Done()
		}
		return 0, unix.EAGAIN
	})
	if !errors.Is(err, context.Canceled) || !strings.Contains(log, "waiting for the kernel to gather entropy") {
		t.Errorf("got %v, and the log %q", err, log)
	}
}

func FuzzHeaders(f *testing.F) {
	f.Add("bytes 1-2/4", int64(2), "7", "")
	f.Add("bytes 2-1/4", int64(-1), "Mon, 01 Jan 2001 00:01:30 GMT", "Mon, 01 Jan 2001 00:00:00 GMT")
	f.Fuzz(func(t *testing.T, contentRange string, length int64, retry, date string) {
		header := http.Header{"Content-Range": {contentRange}, "Retry-After": {retry}, "Date": {date}}
		r := &Response{Response: &http.Response{Header: header, ContentLength: length}}
		if start, end, size, ok := r.ContentRange(); ok && (start < 0 || end <= start || size < end) {
			t.Errorf("took the range %d to %d of %d", start, end, size)
		}
		status, _ := errors.AsType[*StatusError](r.Err())
		if wait := status.RetryAfter; wait < 0 || wait > timing.MaxRetryAfter {
			t.Errorf("would wait %v", wait)
		}
	})
}

// Whatever a URL holds stays text, in the request and in the log.
func FuzzURL(f *testing.F) {
	f.Add("http://u:p@[fe80::1%25ib0]:80/a b/%0d%0a?c=d e#sha256=00")
	f.Add("http:opaque?\u0085")
	f.Fuzz(func(t *testing.T, address string) {
		u, err := url.Parse(address)
		if err != nil {
			return
		}
		if shown := Redact(u); shown != text.Escape(shown) {
			t.Errorf("the log would show %q", shown)
		}
		var wire strings.Builder
		r, err := new(Client).newRequest(t.Context(), Request{URL: u})
		if err != nil || r.Write(&wire) != nil {
			return
		}
		request := wire.String()
		if line, _, _ := strings.Cut(request, "\r\n"); strings.Count(line, " ") != 2 || strings.Count(request, "\n") > 6 {
			t.Errorf("the request is %q", request)
		}
	})
}
