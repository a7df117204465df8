package fetch

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
)

// maxDoublings limits how often a stall doubles the timeout.
const maxDoublings = 4

type httpSource struct {
	*location
	inOrder bool // ranges have failed here, so use one connection
}

// timeout is how long the server may be silent. It doubles with each stall, so
// that a server which is slow to generate a file succeeds in the end.
func (s *httpSource) timeout() time.Duration {
	return s.client.tuned().stall << min(s.stalls, maxDoublings)
}

// fill resumes the file if it can, and otherwise starts it.
func (s *httpSource) fill(ctx context.Context, to *sink) error {
	c := to.content
	if !c.resumable() {
		return s.start(ctx, to)
	}
	p := c.claim(-1)
	if p == nil {
		return nil
	}
	r, err := s.follow(ctx, c.rangeOf(p))
	if err != nil {
		c.release(p)
		return err
	}
	end, err := c.accept(r, p)
	if err == nil {
		c.url, c.secure = r.url, c.secure && r.secure
		return s.receiveAll(ctx, to, r, p, end)
	}
	c.release(p)
	if errs.Has[*StatusError](err) && retryable(err) {
		return errors.Join(err, r.skip())
	}
	s.inOrder = s.inOrder || !errors.Is(err, errChanged)
	s.client.logf("%s: %v; starting again", Redact(s.origin), err)
	if r.StatusCode == http.StatusOK {
		return s.receiveWhole(ctx, to, r)
	}
	if err := errors.Join(r.Close(), to.discard()); err != nil {
		return err
	}
	return s.start(ctx, to)
}

// start asks for no range, so that a simple server sees nothing unusual.
func (s *httpSource) start(ctx context.Context, to *sink) error {
	r, err := s.follow(ctx, nil)
	if err != nil {
		return err
	}
	if r.StatusCode/100 == 2 && r.StatusCode != http.StatusPartialContent {
		return s.receiveWhole(ctx, to, r)
	}
	return errors.Join(s.redirected(r.url, r.statusError()), r.skip())
}

// receiveWhole starts the file afresh from a response that holds all of it.
func (s *httpSource) receiveWhole(ctx context.Context, to *sink, r *response) error {
	if err := to.begin(ctx, r.ContentLength); err != nil {
		return errors.Join(err, r.Close())
	}
	c, tuned := to.content, s.client.tuned()
	c.url, c.secure = r.url, r.secure
	if c.size <= 0 {
		c.unframed = r.ContentLength < 0 && r.TransferEncoding == nil
		_, err := io.CopyBuffer(to, r, make([]byte, bufferSize/4))
		return errors.Join(err, r.Close())
	}
	if !s.request.posts() {
		c.version = r.version()
	}
	// A cache that is still filling keeps the file only if someone reads it all.
	cacheMiss := s.client.Proxy != nil && r.TLS == nil && r.Header.Get("Age") == ""
	if c.size > tuned.threshold && strings.EqualFold(r.Header.Get("Accept-Ranges"), "bytes") && r.settled() &&
		!s.request.posts() && !s.inOrder && !cacheMiss {
		c.split(tuned.pieces(c.size, c.hashes != hashes{}), tuned.threshold/8)
	}
	return s.receiveAll(ctx, to, r, c.claim(0), c.size)
}
