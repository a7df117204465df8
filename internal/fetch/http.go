package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
)

var errSettled = errors.New("the file was too new to be fetched in ranges, and no longer is")

// maxDoublings limits how often a stall doubles the timeout.
const maxDoublings = 4

type httpSource struct {
	*location
	inOrder bool // ranges have failed here, so use one connection
	settled bool // a young file has been started again once
	sharing sharing
}

// timeouts returns how long the server may be silent. The limit of a stall
// doubles with each, so that a server which pauses succeeds in the end.
func (s *httpSource) timeouts() timeouts {
	limits := s.rangeTimeouts()
	switch timeout := s.request.Timeout; {
	case s.isMirror():
	case timeout > 0: // the download enforces it, and these must not come first
		limits.answer, limits.stall = timeout+time.Millisecond, max(limits.stall, timeout)
	default:
		limits.answer = cmp.Or(s.client.AnswerTimeout, DefaultAnswerTimeout)
	}
	return limits
}

// rangeTimeouts are for a file that exists, so that there is nothing to build.
func (s *httpSource) rangeTimeouts() timeouts {
	stall := s.client.tuned().stall << min(s.stalls, maxDoublings)
	return timeouts{answer: stall, stall: stall}
}

// fill gets the file from the server, or from the swarm while the server is slow.
func (s *httpSource) fill(ctx context.Context, to *sink) error {
	for {
		err := s.fillFromServer(ctx, to)
		rate, slow := errors.AsType[swarmIsFaster](err)
		if !slow {
			return err
		}
		if s.trySwarm(ctx, to, float64(rate)) {
			return nil
		}
	}
}

// fillFromServer resumes the file if it can, and otherwise starts it.
func (s *httpSource) fillFromServer(ctx context.Context, to *sink) error {
	c := to.content
	if !c.resumable() {
		return s.start(ctx, to)
	}
	p := c.claim(-1)
	if p == nil {
		return nil
	}
	r, err := s.askForRest(ctx, c, p)
	if err != nil {
		c.release(p)
		return err
	}
	end, err := c.accept(r, p)
	if err == nil {
		c.url, c.secure, s.version = r.url, c.secure && r.secure, r.version()
		return s.receiveAll(ctx, to, r, p, end)
	}
	c.release(p)
	if errs.Has[*StatusError](err) && retryable(err) {
		return errors.Join(err, r.skip())
	}
	s.inOrder = s.inOrder || !errors.Is(err, errChanged) && !errors.Is(err, errElsewhere)
	s.client.logf("%s: %v; starting again", Redact(s.origin), err)
	if r.StatusCode == http.StatusOK {
		return s.receiveWhole(ctx, to, r)
	}
	if err := errors.Join(r.Close(), to.discard()); err != nil {
		return err
	}
	return s.start(ctx, to)
}

// askForRest asks for p where the first part came from, since a redirect may
// lead somewhere else each time. If that fails, it follows the redirects again.
func (s *httpSource) askForRest(ctx context.Context, c *content, p *piece) (*response, error) {
	if c.url != s.url && !c.adopted {
		if r, err := s.send(ctx, s.client.transport(), c.url, http.MethodGet, c.rangeOf(p), s.rangeTimeouts()); err == nil {
			if r.secure = c.secure; r.StatusCode == http.StatusPartialContent {
				return r, nil
			}
			if err := r.skip(); err != nil {
				return nil, err
			}
		}
	}
	return s.follow(ctx, c.rangeOf(p))
}

// start asks for no range, so that a simple server sees nothing unusual.
func (s *httpSource) start(ctx context.Context, to *sink) error {
	r, err := s.follow(ctx, nil)
	if err != nil {
		return err
	}
	// Only a script's own request may be meant to bring no file.
	if r.StatusCode == http.StatusOK || r.StatusCode/100 == 2 && r.StatusCode != http.StatusPartialContent && !s.request.Config && !s.request.BootFile && !s.isMirror() {
		return s.receiveWhole(ctx, to, r)
	}
	return errors.Join(s.redirected(r.url, r.statusError()), r.skip())
}

// receiveWhole starts the file afresh from a response that holds all of it.
func (s *httpSource) receiveWhole(ctx context.Context, to *sink, r *response) error {
	s.version = r.version()
	if s.request.Method == http.MethodHead {
		r.ContentLength = 0 // the header's length is that of the file which was not sent
	}
	if err := to.begin(ctx, r.ContentLength); err != nil {
		return errors.Join(err, r.Close())
	}
	c, tuned := to.content, s.client.tuned()
	c.url, c.secure, c.version = r.url, r.secure, s.version
	if r.StatusCode != http.StatusOK {
		c.oddStatus = r.statusError()
	}
	if c.size <= 0 {
		c.unframed = r.ContentLength < 0 && r.TransferEncoding == nil
		_, err := io.CopyBuffer(to, r, make([]byte, bufferSize/4))
		return errors.Join(err, r.Close())
	}
	strength, repeatable := r.strength(), !s.request.posts() && c.oddStatus == nil
	c.proven = strength == strong
	c.ranged = repeatable && (c.proven || c.vouched)
	// A cache that is still filling keeps the file only if someone reads it all.
	cacheMiss := s.client.Proxy != nil && r.TLS == nil && r.Header.Get("Age") == ""
	takesRanges := strings.EqualFold(r.Header.Get("Accept-Ranges"), "bytes")
	c.sharable = s.maySwarm(c, takesRanges && repeatable, strength)
	switch {
	case c.size <= tuned.threshold || !takesRanges || s.inOrder || cacheMiss:
	case c.ranged && s.freshness == noCopy && s.client.Proxy != nil: // each range would pass the cache by
	case c.ranged:
		c.split(tuned.pieces(c.size, c.hashes != hashes{}), tuned.threshold/8)
	case repeatable && strength == young && !s.settled:
		// In two seconds the date is strong. If most of the file is missing by
		// then, ranges and resuming are worth more than what has arrived.
		s.settled = true
		defer time.AfterFunc(tuned.stall/5, func() {
			if c.held.Load() < c.size/4 {
				r.cancel(again{errSettled})
			}
		}).Stop()
	}
	return s.receiveAll(ctx, to, r, c.claim(0), c.size)
}
