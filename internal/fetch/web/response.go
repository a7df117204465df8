package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/timing"
)

// A Response is an HTTP answer whose reads time out if the server falls silent.
type Response struct {
	*http.Response
	URL    *url.URL       // where the redirects led
	Server netip.AddrPort // who answered: the URL's host, or the proxy
	HTTPS  bool           // whether every step there was HTTPS
	Cached bool           // whether any step may have been a cache's unconfirmed copy

	redirected bool
	exchange   *exchange
	begun      bool // some of the body has been read
	cancel     context.CancelCauseFunc
}

// Read reads the body. A large read goes from the socket straight into p.
func (r *Response) Read(p []byte) (int, error) {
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
func (r *Response) Close() error {
	defer r.cancel(nil)
	return r.Body.Close()
}

// Cancel makes a read fail with cause, from any goroutine.
func (r *Response) Cancel(cause error) { r.cancel(cause) }

// Skip closes a response whose body is of no use. A short body that arrives at
// once is read first, so that the connection can be kept.
func (r *Response) Skip() error {
	defer time.AfterFunc(timing.Drain, func() { r.cancel(nil) }).Stop()
	if r.ContentLength > 0 && r.ContentLength <= 16<<10 {
		if _, err := io.Copy(io.Discard, r); err != nil {
			r.cancel(err) // only the connection is lost
		}
	}
	return r.Close()
}

// Time reads a header that holds a date.
func (r *Response) Time(name string) (time.Time, bool) {
	t, err := http.ParseTime(r.Header.Get(name))
	return t, err == nil
}

// Err returns the status as a *StatusError.
func (r *Response) Err() error {
	var wait time.Duration
	if seconds, err := strconv.ParseUint(r.Header.Get("Retry-After"), 10, 63); err == nil {
		wait = time.Duration(min(seconds, uint64(timing.MaxRetryAfter.Seconds()))) * time.Second
	} else if then, ok := r.Time("Retry-After"); ok {
		now, ok := r.Time("Date") // the server's clock, since ours may read 1970
		if !ok {
			now = time.Now()
		}
		wait = min(max(then.Sub(now), 0), timing.MaxRetryAfter)
	}
	_, reason, _ := strings.Cut(r.Status, " ")
	err := &StatusError{Code: r.StatusCode, Text: reason, RetryAfter: wait}
	if r.redirected {
		return redirectedTo(r.URL, err)
	}
	return err
}

// ContentRange reads "bytes FIRST-LAST/SIZE". The end lies just past LAST.
func (r *Response) ContentRange() (start, end, size int64, ok bool) {
	_, err := fmt.Sscanf(strings.ToLower(r.Header.Get("Content-Range")), "bytes %d-%d/%d", &start, &end, &size)
	ok = err == nil && 0 <= start && start <= end && end < size && (r.ContentLength < 0 || r.ContentLength == end+1-start)
	return start, end + 1, size, ok
}
