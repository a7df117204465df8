package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/retry"
)

var errNoRanges = errors.New("the server does not send the ranges that it is asked for")

func (c *content) rangeOf(p *piece) []Param {
	header := []Param{{"Range", fmt.Sprintf("bytes=%d-%d", p.next.Load(), p.end-1)}}
	if c.proven && !c.adopted {
		header = append(header, Param{"If-Range", c.version.ifRange()})
	}
	return header
}

// accept checks that r continues p, and returns where in the file it ends.
func (c *content) accept(r *response, p *piece) (end int64, err error) {
	start, end, size, ok := r.contentRange()
	part := r.version()
	samePlace := c.version.samePlace(part)
	switch {
	case r.StatusCode != http.StatusOK && r.StatusCode != http.StatusPartialContent && r.StatusCode != http.StatusRequestedRangeNotSatisfiable:
		return 0, r.statusError()
	case r.StatusCode == http.StatusRequestedRangeNotSatisfiable || ok && size != c.size || samePlace && !c.version.sameValidator(part):
		return 0, errChanged
	case !samePlace && (!c.vouched || r.StatusCode == http.StatusOK):
		return 0, errElsewhere
	case r.StatusCode == http.StatusOK || !ok || start != p.next.Load():
		return 0, errNoRanges
	}
	if !samePlace || !c.proven {
		c.unproven.Store(true)
	}
	c.resumed.Store(true)
	return end, nil
}

// pieces returns how many ranges a file is fetched in. Every connection gets
// the same number, so that all end together. A hash cannot pass the first
// unfinished range, so a file that is hashed has short ones.
func (t *tuning) pieces(size int64, hashed bool) int64 {
	shortest := t.threshold / 2
	longest := 8 * shortest
	if hashed {
		longest = shortest
	}
	connections := min(int64(t.connections), size/shortest)
	return connections * ((size-1)/(connections*longest) + 1)
}

// receiveAll completes the content: p from r, whose body runs to end, and the
// other pieces on more connections. A connection that fails is not replaced,
// since the server may be limiting them. The others take over its piece.
func (s *httpSource) receiveAll(ctx context.Context, to *sink, r *response, p *piece, end int64) error {
	c := to.content
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer s.watchForSwarm(ctx, c, cancel)()
	defer context.AfterFunc(ctx, func() { r.cancel(context.Cause(ctx)) })()
	parallel := s.client.newTransport(r.server)
	defer parallel.CloseIdleConnections()

	failures := make([]error, s.client.tuned().connections)
	work := func(i int, r *response, p *piece) {
		if failures[i] = s.receivePieces(ctx, parallel, c, r, p, end, i > 0); errors.Is(failures[i], errChanged) {
			cancel(nil)
		}
	}
	var workers sync.WaitGroup
	for i := 1; i < len(failures) && !s.inOrder; i++ {
		if p := c.claim(-1); p != nil {
			workers.Go(func() { work(i, nil, p) })
		}
	}
	work(0, r, p)
	workers.Wait()

	all := errors.Join(failures...)
	switch {
	case errors.Is(all, errChanged):
		s.inOrder = true
		return errors.Join(errChanged, to.discard())
	case c.prefix() == c.size:
		return nil
	case errors.Is(all, errNoRanges):
		s.inOrder = true
		return errors.Join(errNoRanges, to.discard())
	case errs.Has[swarmIsFaster](context.Cause(ctx)):
		return context.Cause(ctx)
	}
	failure := cmp.Or(failures...)
	for _, other := range failures {
		if retryAfter(other) > retryAfter(failure) {
			failure = other
		}
	}
	if !retryable(failure) && errs.Has[*StatusError](failure) {
		// Ranges go to the target of a redirect, which may be a signed URL that
		// has expired. Drop the error's type, so that the first URL is retried.
		return errors.New(failure.Error())
	}
	return cmp.Or(failure, errCut)
}

// receivePieces fills p and then further pieces, until none is left or it
// fails. It starts with r, whose body runs to end, if r is not nil.
//
// A spare connection rests while a hash has plenty to do. The hash then sets the
// pace, and more connections would only take the processor from it.
func (s *httpSource) receivePieces(ctx context.Context, via *http.Transport, c *content, r *response, p *piece, end int64, spare bool) (err error) {
	next := func() *piece {
		for spare && c.hashBacklog() > 2*s.client.tuned().threshold {
			if retry.Sleep(ctx, 10*time.Millisecond) != nil {
				return nil
			}
		}
		return c.claim(-1)
	}
	for ; p != nil; p, r = next(), nil {
		if r == nil {
			if r, err = s.send(ctx, via, c.url, http.MethodGet, c.rangeOf(p), s.rangeTimeouts()); err != nil {
				c.release(p)
				return err
			}
			if end, err = c.accept(r, p); err != nil {
				c.release(p)
				return errors.Join(err, r.skip())
			}
		}
		// The first body holds the whole file, so it can go on into the next
		// piece if no other connection has claimed that.
		for p != nil && err == nil {
			err = c.receive(p, r, min(end, p.end))
			at := p.next.Load()
			c.release(p)
			if p = nil; err == nil && at < end {
				p = c.claim(at)
			}
		}
		if err = errors.Join(err, r.Close()); err != nil {
			return err
		}
	}
	return nil
}
