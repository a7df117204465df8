package fetch

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/text"
)

// once makes a download end with its first error.
var once = Request{GiveUp: func(time.Duration, int64) bool { return true }}

var looseResponses = []string{
	"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi, and more",
	"HTTP/1.0 200\ncontent-LENGTH:2\n\nhi",
	"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nA: b\r\n\tc\r\n\r\nhi",
	"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nhi",
	"HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: Chunked\r\n\r\n1;x=y\r\nh\r\n01 \r\ni\r\n0\r\nSum: 1\r\n\r\n",
}

func TestLooseResponsesAreRead(t *testing.T) {
	for _, wire := range looseResponses {
		newNode(t).gets(serve(t, raw(t, wire)).URL, []byte("hi"), once)
	}
}

func TestEndlessHeadersAreRefused(t *testing.T) {
	for _, repeated := range []string{"a", "a: b\r\n", "\r\nHTTP/1.1 100 Continue\r\n"} {
		s := serve(t, raw(t, "HTTP/1.1 100 Continue\r\n"+strings.Repeat(repeated, 2*maxHeaders)))
		if _, err := newNode(t).try(s.URL, once); !errs.Has[permanent](err) {
			t.Errorf("endless %q gave %v", repeated, err)
		}
	}
}

func TestWhatNetHTTPWritesIsReadWholeOrNotAtAll(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 4 {
		want := noise(t, 1+random.IntN(60), byte(i))
		r := http.Response{StatusCode: http.StatusOK, ProtoMajor: 1, ProtoMinor: 1, ContentLength: int64(len(want))}
		r.Body = io.NopCloser(iotest.OneByteReader(bytes.NewReader(want)))
		if i%2 == 0 {
			r.ContentLength, r.TransferEncoding = -1, []string{"chunked"}
		}
		var wire bytes.Buffer
		must(t, r.Write(&wire))
		n, s := newNode(t), serve(t, func(length int, w http.ResponseWriter, r *http.Request) {
			raw(t, wire.String()[:length])(length, w, r)
		})
		for length := range wire.Len() {
			if _, err := n.try(s.URL, once); !errors.Is(err, errCut) {
				t.Fatalf("%q gave %v", wire.Bytes()[:length], err)
			}
		}
		n.gets(s.URL, want, once)
	}
}

func TestStrayBytesAfterAnAnswerCostOnlyItsConnection(t *testing.T) {
	n, s := newNode(t), serve(t, inTurn(static([]byte("a")), raw(t, "\r\nHTTP/1.1 200 OK\r\n\r\nb"), static([]byte("b"))))
	n.gets(s.URL, []byte("a"))
	n.gets(s.URL, []byte("b"))
}

func FuzzHeaders(f *testing.F) {
	f.Add("bytes 1-2/4", int64(2), "7", "")
	f.Add("bytes 2-1/4", int64(-1), "Mon, 01 Jan 2001 00:01:30 GMT", "Mon, 01 Jan 2001 00:00:00 GMT")
	f.Fuzz(func(t *testing.T, contentRange string, length int64, retry, date string) {
		header := http.Header{"Content-Range": {contentRange}, "Retry-After": {retry}, "Date": {date}}
		r := &response{Response: &http.Response{Header: header, ContentLength: length}}
		if start, end, size, ok := r.contentRange(); ok && (start < 0 || end <= start || size < end) {
			t.Errorf("took the range %d to %d of %d", start, end, size)
		}
		if wait := retryAfter(r.statusError()); wait < 0 || wait > maxRetryAfter {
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
		r, err := sourceFor(&Client{}, u).newRequest(t.Context(), u, "GET", nil)
		if err != nil || r.Write(&wire) != nil {
			return
		}
		request := wire.String()
		if line, _, _ := strings.Cut(request, "\r\n"); strings.Count(line, " ") != 2 || strings.Count(request, "\n") > 6 {
			t.Errorf("the request is %q", request)
		}
	})
}
