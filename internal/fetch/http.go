package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
)

var (
	errChanged  = errors.New("the file changed on the server during the download")
	errNoRanges = errors.New("the server does not send the ranges that it is asked for")
)

// A version is how a server tells one state of a file from another. Parts of a
// file are put together only under the same version.
type version struct{ etag, modified string }

func (h *head) version() version { return version{h.fields["etag"], h.fields["last-modified"]} }

// validator returns what to send as If-Range, or "" if nothing will do.
func (v version) validator() string {
	if strings.HasPrefix(v.etag, "W/") {
		return ""
	}
	return cmp.Or(v.etag, v.modified)
}

// settled reports whether the version can be relied on. A date of just now may
// be shared by two states of a file, or by every body that a server generates.
func (h *head) settled() bool {
	if v := h.version(); v.etag != "" {
		return v.validator() != ""
	}
	modified, known := h.time("last-modified")
	now, dated := h.time("date")
	return known && dated && now.Sub(modified) > time.Second
}

func (c *content) rangeOf(p *piece) []Param {
	return []Param{{"Range", fmt.Sprintf("bytes=%d-%d", p.next.Load(), p.end-1)}, {"If-Range", c.version.validator()}}
}

// accept checks that r goes on with p, and returns where in the file it ends.
func (c *content) accept(r *response, p *piece) (end int64, err error) {
	start, end, size, ok := r.contentRange()
	switch {
	case r.status != 200 && r.status != 206 && r.status != 416:
		return 0, r.statusError()
	case r.status == 416 || !c.version.matches(r.version()) || !r.settled() || ok && size != c.size:
		return 0, errChanged
	case r.status == 200 || !ok || start != p.next.Load():
		return 0, errNoRanges
	}
	return end, nil
}

// matches allows for a partial answer that leaves out the date.
func (v version) matches(part version) bool {
	return v.etag == part.etag && (v.modified == part.modified || v.etag != "" && part.modified == "")
}

// getHTTP resumes the file if it can, and otherwise starts it. A first request
// asks for no range, so a small file or a simple server sees nothing unusual.
func (t *transfer) getHTTP(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, t.pool.trim(maxIdle)) }()
	c := t.content
	if c == nil || !c.resumable() {
		return t.startHTTP(ctx)
	}
	p := c.claim(-1)
	if p == nil {
		return nil
	}
	r, err := t.follow(ctx, c.rangeOf(p))
	if err != nil {
		c.release(p)
		return err
	}
	end, err := c.accept(r, p)
	if err == nil {
		c.secure = c.secure && t.secure
		return t.fill(ctx, r, p, end)
	}
	c.release(p)
	if errs.Has[*StatusError](err) && mayPass(err) {
		return errors.Join(err, r.skip())
	}
	t.inOrder = t.inOrder || !errors.Is(err, errChanged)
	t.logf("%s: %v; starting again", Redact(t.origin), err)
	if r.status == 200 {
		return t.takeWhole(ctx, r)
	}
	if err := errors.Join(r.Close(), t.discard()); err != nil {
		return err
	}
	return t.startHTTP(ctx)
}

func (t *transfer) startHTTP(ctx context.Context) error {
	r, err := t.follow(ctx, nil)
	if err != nil {
		return err
	}
	if r.status/100 == 2 && r.status != 206 {
		return t.takeWhole(ctx, r)
	}
	if err = r.statusError(); t.reached != t.source {
		err = fmt.Errorf("redirected to %s: %w", Redact(t.reached), err)
	}
	return errors.Join(err, r.skip())
}

// takeWhole starts the file afresh from a response that holds all of it.
func (t *transfer) takeWhole(ctx context.Context, r *response) error {
	if err := t.begin(ctx, r.length); err != nil {
		return errors.Join(err, r.Close())
	}
	c, tuned := t.content, t.tuned()
	c.secure = t.secure
	if c.size <= 0 {
		if r.left < 0 && t.verifying && t.digest == nil && !t.Trust.Locked() {
			defer t.warnIfLarge()
		}
		_, err := io.CopyBuffer(t, &r.body, make([]byte, bufferSize/4))
		return errors.Join(err, r.Close())
	}
	if !t.request.posts() {
		c.version = r.version()
	}
	// A cache that is still filling keeps the file only if someone reads it all.
	cacheMiss := t.Proxy != nil && !r.conn.encrypted && r.fields["age"] == ""
	if c.size > tuned.threshold && strings.EqualFold(r.fields["accept-ranges"], "bytes") && r.settled() &&
		!t.request.posts() && !t.inOrder && !cacheMiss {
		c.split(tuned.pieces(c.size, len(c.hashes) > 0), tuned.threshold/8)
	}
	return t.fill(ctx, r, c.claim(0), c.size)
}

// pieces returns how many ranges a file is fetched in. They come in whole
// rounds, so that all connections end together. A hash cannot pass the first
// unfinished piece, so its rounds are short.
func (t *tuning) pieces(size int64, hashed bool) int64 {
	shortest := t.threshold / 2
	longest := 8 * shortest
	if hashed {
		longest = shortest
	}
	connections := min(int64(t.connections), size/shortest)
	return connections * ((size-1)/(connections*longest) + 1)
}

func (t *transfer) warnIfLarge() {
	if t.meter.held.Load() > MaxConfig {
		t.logf("%s: the server gives no length, so only #sha256= would show that the file is whole", Redact(t.origin))
	}
}

// fill completes the content: p from r, which runs to end, and the other pieces
// on more connections. One that fails leaves its piece to the rest, so a server
// that limits connections is not pressed.
func (t *transfer) fill(ctx context.Context, r *response, p *piece, end int64) error {
	c := t.content
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	defer t.watch(ctx, r.conn)()
	faults := make([]error, t.tuned().connections)
	var workers sync.WaitGroup
	for i := 1; i < len(faults) && !t.inOrder; i++ {
		if p := c.claim(-1); p != nil {
			workers.Go(func() {
				if faults[i] = t.work(ctx, nil, p, 0); errors.Is(faults[i], errChanged) {
					abandon()
				}
			})
		}
	}
	if faults[0] = t.work(ctx, r, p, end); errors.Is(faults[0], errChanged) {
		abandon()
	}
	workers.Wait()

	all := errors.Join(faults...)
	switch {
	case errors.Is(all, errChanged):
		t.inOrder = true
		return errors.Join(errChanged, t.discard())
	case c.prefix() == c.size:
		return nil
	case errors.Is(all, errNoRanges):
		t.inOrder = true
		return errors.Join(errNoRanges, t.discard())
	}
	fault := cmp.Or(faults...)
	for _, other := range faults {
		if retryAfter(other) > retryAfter(fault) {
			fault = other
		}
	}
	if !mayPass(fault) && errs.Has[*StatusError](fault) {
		// A redirect's target may have lapsed. The source has the last word.
		return errors.New(fault.Error())
	}
	return cmp.Or(fault, errCut)
}

// work fills p and then further pieces, until none is left or it fails. It
// starts with r, if that is not nil.
func (t *transfer) work(ctx context.Context, r *response, p *piece, end int64) (err error) {
	c := t.content
	for ; p != nil; p, r = c.claim(-1), nil {
		if r == nil {
			if r, err = t.do(ctx, call{url: t.reached, header: c.rangeOf(p), parallel: true}); err != nil {
				c.release(p)
				return err
			}
			if end, err = c.accept(r, p); err != nil {
				c.release(p)
				return errors.Join(err, r.skip())
			}
		}
		// An answer that runs on into a free piece is read on.
		for p != nil && err == nil {
			err = c.receive(p, &r.body, min(end, p.end))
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
