package fetch

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/text"
)

func readResponse(wire []byte) (*head, []byte, error) {
	in := bufio.NewReaderSize(iotest.HalfReader(bytes.NewReader(wire)), maxLine)
	h, err := readHead(in)
	if err != nil {
		return nil, nil, err
	}
	b := newBody(in, h)
	content, err := io.ReadAll(&b)
	return h, content, err
}

var looseResponses = []string{
	"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi, and more",
	"HTTP/1.0 200\ncontent-LENGTH:2\n\nhi",
	"\r\nHTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nA: b\r\n\tc\r\n\r\nhi",
	"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nhi",
	"HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: Chunked\r\n\r\n1;x=y\r\nh\r\n01 \r\ni\r\n0\r\nSum: 1\r\n\r\n",
	"HTTP/1.1 206 Partial Content\r\nContent-Range: bytes 1-2/4\r\nContent-Length: 2\r\n\r\nhi",
}

func TestLooseResponsesAreRead(t *testing.T) {
	for _, wire := range looseResponses {
		if _, got, err := readResponse([]byte(wire)); err != nil || string(got) != "hi" {
			t.Errorf("%q gave %q: %v", wire, got, err)
		}
	}
}

func TestEndlessHeadersAreRefused(t *testing.T) {
	for _, repeated := range []string{"a", "a: b\r\n", "\r\nHTTP/1.1 100 Continue\r\n"} {
		if _, _, err := readResponse([]byte("HTTP/1.1 100 Continue\r\n" + strings.Repeat(repeated, maxHead))); !errs.Has[final](err) {
			t.Errorf("endless %q gave %v", repeated, err)
		}
	}
}

func TestWhatNetHTTPWritesIsReadWholeOrNotAtAll(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 40 {
		want := noise(t, 1+random.IntN(60), byte(i))
		r := http.Response{StatusCode: http.StatusOK, ProtoMajor: 1, ProtoMinor: 1, ContentLength: int64(len(want))}
		r.Body = io.NopCloser(iotest.OneByteReader(bytes.NewReader(want)))
		if i%2 == 0 {
			r.ContentLength, r.TransferEncoding = -1, []string{"chunked"}
		}
		var wire bytes.Buffer
		must(t, r.Write(&wire))
		if _, got, err := readResponse(wire.Bytes()); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%q gave %q: %v", &wire, got, err)
		}
		for length := range wire.Len() {
			if _, _, err := readResponse(wire.Bytes()[:length]); !errors.Is(err, errCut) {
				t.Fatalf("%q gave %v", wire.Bytes()[:length], err)
			}
		}
	}
}

func FuzzResponse(f *testing.F) {
	for _, wire := range looseResponses {
		f.Add([]byte(wire))
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		h, content, err := readResponse(wire)
		if err != nil {
			return
		}
		if h.length >= 0 && int64(len(content)) != h.length {
			t.Errorf("read %d of %d bytes", len(content), h.length)
		}
		if start, end, size, ok := h.contentRange(); ok && (start < 0 || end <= start || size < end) {
			t.Errorf("took the range %d to %d of %d", start, end, size)
		}
		if wait := retryAfter(h.statusError()); wait < 0 || wait > maxRetryAfter {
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
		request, err := (&transfer{Client: &Client{}, origin: u}).encode(call{url: u})
		if line, _, _ := strings.Cut(request, "\r\n"); err == nil && (strings.Count(line, " ") != 2 || strings.Count(request, "\n") > 6) {
			t.Errorf("the request is %q", request)
		}
	})
}
