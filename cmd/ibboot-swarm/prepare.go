package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// A step is one of the two that a file takes before every node may have it. Each
// has a worker, since a proof takes several times as long as the hashes, and a
// node with a pin needs none.
type step struct {
	*catalog
	wakeUp chan struct{}
	needed func(*file) bool
	take   func(f file, paced pacer) error
}

// A pacer makes a reader fail once its file has to give way.
type pacer func(io.ReaderAt) io.ReaderAt

func (c *catalog) hashing() step {
	return step{c, c.toHash, func(f *file) bool { return f.offer == nil }, c.hash}
}

func (c *catalog) proving() step {
	return step{c, c.toProve, func(f *file) bool { return f.offer != nil && f.proof == nil }, c.prove}
}

const (
	// pollInterval is how often a worker looks at files that are not ready for it,
	// and at whether the one that it is reading should give way.
	pollInterval = 250 * time.Millisecond
	// A file that cannot be read is tried again after minReread to maxReread.
	minReread, maxReread = 2 * time.Second, time.Minute
)

var errOvertaken = errors.New("another file comes first")

// run takes the step for one file after another, until ctx ends.
func (s step) run(ctx context.Context) {
	rereads := retry.New(0, minReread, maxReread)
	for ctx.Err() == nil {
		f, ready, waiting := s.next()
		if ready {
			err := s.take(f, func(r io.ReaderAt) io.ReaderAt { return &pacedReader{ReaderAt: r, ctx: ctx, step: s, file: f.stamp} })
			if err != nil && !errors.Is(err, errOvertaken) && ctx.Err() == nil {
				s.postpone(f, err, rereads)
			}
			continue
		}
		var poll <-chan time.Time
		if waiting {
			poll = time.After(pollInterval)
		}
		select {
		case <-poll:
		case <-s.wakeUp:
		case <-ctx.Done():
		}
	}
}

// next returns the most urgent file that is ready for the step, and reports whether
// others will be ready later.
func (s step) next() (_ file, ready, waiting bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var best *file
	for _, f := range s.files {
		switch {
		case !s.needed(f):
		case !f.settled() || time.Now().Before(f.notBefore):
			waiting = true
		case best == nil || s.compare(f, best) < 0:
			best = f
		}
	}
	if best == nil {
		return file{}, false, waiting
	}
	return *best, true, waiting
}

// compare puts first the files that nodes have asked for, and then the newest.
func (c *catalog) compare(a, b *file) int {
	never := time.Unix(1<<40, 0)
	return cmp.Or(
		cmp.Or(a.asked, never).Compare(cmp.Or(b.asked, never)),
		c.arrival(b).Compare(c.arrival(a)),
		cmp.Compare(a.number, b.number), cmp.Compare(a.device, b.device))
}

// arrival is when a file came. A copy may keep an old date, so that counts only for
// the files that were there when the server started.
func (c *catalog) arrival(f *file) time.Time {
	if changed := time.Unix(f.changed.Unix()); changed.After(c.started) {
		return changed
	}
	if date := time.Unix(f.date.Unix()); date.Before(c.started) {
		return date
	}
	return c.started
}

// A pacedReader fails when its file is no longer the step's most urgent. That file
// is begun again later.
type pacedReader struct {
	io.ReaderAt
	ctx     context.Context
	step    step
	file    stamp
	checked time.Time
}

func (r *pacedReader) ReadAt(b []byte, offset int64) (int, error) {
	if time.Since(r.checked) >= pollInterval {
		if f, ready, _ := r.step.next(); !ready || f.stamp != r.file || r.ctx.Err() != nil {
			return 0, errOvertaken
		}
		r.checked = time.Now()
	}
	return r.ReaderAt.ReadAt(b, offset)
}

// postpone notes why a step has failed, unless the file has changed or gone.
func (c *catalog) postpone(failed file, why error, rereads *retry.Backoff) {
	c.current(func(f *file) bool { return f.inode == failed.inode })
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.entry(failed)
	if f == nil {
		return
	}
	if why = unreadable(why); f.obstacle == nil || why.Error() != f.obstacle.Error() {
		c.log.Printf("%s: not offered: %s", text.Escape(f.path()), text.Escape(why.Error()))
	}
	delay := quickInterval
	if !errors.Is(why, errUnsettled) {
		delay = rereads.Next()
	}
	f.obstacle, f.notBefore = why, time.Now().Add(delay)
}

// entry returns the entry that f is a copy of, or nil if that has been withdrawn.
// The caller holds the lock.
func (c *catalog) entry(f file) *file {
	if entry := c.files[f.inode]; entry != nil && entry.found.Equal(f.found) {
		return entry
	}
	return nil
}

// hash begins to seed a file.
func (c *catalog) hash(hashed file, paced pacer) error {
	o, err := hashed.makeOffer(paced)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.entry(hashed)
	if f == nil {
		return o.content.Close()
	}
	if o.torrent, err = c.engine.add(o.info, ownChunk, pieceStore{}); err != nil {
		return errors.Join(err, o.content.Close())
	}
	f.offer, f.obstacle, c.offers[o.torrent.InfoHash()] = o, nil, f
	wake(c.toProve)
	return nil
}

// prove works out a file's proof, or that it has none.
func (c *catalog) prove(proved file, paced pacer) error {
	p, err := proved.makeProof(paced)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.entry(proved)
	if f == nil {
		return nil
	}
	f.proof, f.obstacle = p, nil
	limit := ""
	if p.Ranges == nil {
		limit = ", but " + onlyVerified + ": " + noProofReason
	}
	c.log.Printf("%s: offering %s%s", text.Escape(f.path()), text.Size(f.size), limit)
	return nil
}

const (
	onlyVerified  = "only to nodes that check it by #sha256= or a signature"
	noProofReason = "no checksum in it covers its content, as that of gzip or zstd would"
)
