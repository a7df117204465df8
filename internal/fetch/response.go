package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
)

const maxRetryAfter = 10 * time.Minute

var errCut = errors.New("the connection closed before the end of the answer")

// cut replaces an early end of input with errCut, and a failed system call with
// its bare reason, such as "connection reset by peer".
func cut(err error) error {
	// net/http has a further "unexpected EOF", with no type, for a trailer.
	if errors.Is(err, io.EOF) || strings.Contains(err.Error(), io.ErrUnexpectedEOF.Error()) {
		return errCut
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err
	}
	return err
}

// A stallError is a silent server. It matches os.ErrDeadlineExceeded.
type stallError time.Duration

func (e stallError) Error() string {
	return fmt.Sprintf("the server was silent for %v", time.Duration(e))
}
func (stallError) Unwrap() error { return os.ErrDeadlineExceeded }

// A response is an HTTP answer whose reads time out if the server falls silent.
type response struct {
	*http.Response
	url    *url.URL       // where the redirects led
	server netip.AddrPort // who answered: the URL's host, or the proxy
	secure bool           // whether every step there was HTTPS

	exchange *exchange
	begun    bool // some of the body has been read
	cancel   context.CancelCauseFunc
}

// Read reads the body. A large read goes from the socket straight into p.
func (r *response) Read(p []byte) (int, error) {
	// A server that does not know the length yet may still be building the body.
	r.exchange.silence.begin(wait{on: r.exchange.socket, forAnswer: !r.begun && r.ContentLength < 0})
	n, err := r.Body.Read(p)
	r.exchange.silence.end()
	r.begun = true
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	return n, cut(err)
}

// Close keeps the connection for another request, if the body is at its end.
func (r *response) Close() error {
	defer r.cancel(nil)
	return r.Body.Close()
}

// skip closes a response whose body is of no use. A short body that arrives at
// once is read first, so that the connection can be kept.
func (r *response) skip() error {
	defer time.AfterFunc(20*time.Millisecond, func() { r.cancel(nil) }).Stop()
	if r.ContentLength > 0 && r.ContentLength <= 16<<10 {
		if _, err := io.Copy(io.Discard, r); err != nil {
			r.cancel(err) // only the connection is lost
		}
	}
	return r.Close()
}

func (r *response) time(name string) (time.Time, bool) {
	t, err := http.ParseTime(r.Header.Get(name))
	return t, err == nil
}

func (r *response) statusError() error {
	var wait time.Duration
	if seconds, err := strconv.ParseUint(r.Header.Get("Retry-After"), 10, 63); err == nil {
		wait = time.Duration(min(seconds, uint64(maxRetryAfter.Seconds()))) * time.Second
	} else if then, ok := r.time("Retry-After"); ok {
		now, ok := r.time("Date") // the server's clock, since ours may read 1970
		if !ok {
			now = time.Now()
		}
		wait = min(max(then.Sub(now), 0), maxRetryAfter)
	}
	_, reason, _ := strings.Cut(r.Status, " ")
	return &StatusError{Code: r.StatusCode, Text: reason, retryAfter: wait}
}

// contentRange reads "bytes FIRST-LAST/SIZE". The end lies just past LAST.
func (r *response) contentRange() (start, end, size int64, ok bool) {
	_, err := fmt.Sscanf(strings.ToLower(r.Header.Get("Content-Range")), "bytes %d-%d/%d", &start, &end, &size)
	ok = err == nil && 0 <= start && start <= end && end < size && (r.ContentLength < 0 || r.ContentLength == end+1-start)
	return start, end + 1, size, ok
}
