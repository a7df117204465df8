package fetch

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/retry"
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
		s := serve(t, raw(t, "HTTP/1.1 100 Continue\r\n"+strings.Repeat(repeated, 128<<10)))
		if _, err := newNode(t).try(s.URL, once); !retry.IsPermanent(err) {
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
			if _, err := n.try(s.URL, once); !errors.Is(err, web.ErrCut) {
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
