package fetch

import (
	"errors"
	"hash"
	"io"
	"math"
	"net/url"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ibboot/ibboot/internal/payload"
)

const bufferSize = 256 << 10

// content is what has arrived of one version of a file. It is filled in pieces,
// in place, while each hash follows as far as there is no gap.
type content struct {
	draft  *payload.Draft
	bytes  []byte // the draft, mapped, if the size is known
	size   int64
	held   atomic.Int64
	url    *url.URL // where the last redirects led, if it came by HTTP
	secure bool     // whether all of it came by HTTPS

	version  version     // of its first part
	ranged   bool        // further parts may be asked for
	proven   bool        // the version's validator is strong
	vouched  bool        // a digest or signature will check the whole
	adopted  bool        // its first part came from another location
	unproven atomic.Bool // parts were joined only because it is vouched for
	resumed  atomic.Bool // a range of it has been accepted
	sharable bool        // its server's answer is one that a swarm's file can be matched to
	swarmed  bool        // some of it came from a swarm

	// unframed means that the server gave no length, so a cut would not show.
	unframed  bool
	oddStatus error // a success other than 200
	meter     *meter

	mu     sync.Mutex // guards the slice, and each piece's claim
	pieces []*piece

	hashes  hashes
	arrived []chan struct{} // wakes each hash's goroutine
	hashed  [2]atomic.Int64 // how far each has got
	hashing errgroup.Group
	dropped atomic.Bool
}

// hashes are what is computed during a download. Either may be nil.
type hashes struct{ sha256, minisign hash.Hash }

// A piece is a range that one connection fills from its start.
type piece struct {
	next    atomic.Int64
	end     int64
	claimed bool
}

func (p *piece) missing() int64 { return p.end - p.next.Load() }

func newContent(size int64, sums hashes, m *meter) (*content, error) {
	draft, err := payload.NewDraft("the file")
	if err != nil {
		return nil, err
	}
	c := &content{draft: draft, size: size, meter: m, pieces: []*piece{{end: math.MaxInt64}}, hashes: sums}
	if size >= 0 {
		if c.bytes, err = draft.Map(size); err != nil {
			return nil, errors.Join(err, draft.Close())
		}
		c.pieces[0].end = size
	}
	m.follow(c)
	c.startHashes()
	return c, nil
}

// startHashes has each hash begin at the first byte.
func (c *content) startHashes() {
	c.dropped.Store(false)
	for _, h := range []hash.Hash{c.hashes.sha256, c.hashes.minisign} {
		if h == nil {
			continue
		}
		arrived, hashed := make(chan struct{}, 1), &c.hashed[len(c.arrived)]
		c.arrived = append(c.arrived, arrived)
		h.Reset()
		hashed.Store(0)
		c.hashing.Go(func() error { return c.hash(h, arrived, hashed) })
	}
}

// split cuts empty content into at most n pieces, at multiples of align.
func (c *content) split(n, align int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	length := ((c.size-1)/n/align + 1) * align
	c.pieces = nil
	for start := int64(0); start < c.size; start += length {
		p := &piece{end: min(start+length, c.size)}
		p.next.Store(start)
		c.pieces = append(c.pieces, p)
	}
}

// claim takes the first piece that needs a connection. If at is not negative,
// the piece must go on from there.
func (c *content) claim(at int64) *piece {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pieces {
		if !p.claimed && p.missing() > 0 && (at < 0 || p.next.Load() == at) {
			p.claimed = true
			return p
		}
	}
	return nil
}

func (c *content) release(p *piece) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.claimed = false
}

// prefix returns how many bytes are there without a gap.
func (c *content) prefix() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pieces {
		if next := p.next.Load(); next < p.end {
			return next
		}
	}
	return c.size
}

// resumable reports whether c, which may be nil, has bytes to go on from.
func (c *content) resumable() bool {
	return c != nil && c.ranged && c.held.Load() > 0
}

// advance records that n more bytes of p are in the file.
func (c *content) advance(p *piece, n int) {
	p.next.Add(int64(n))
	c.held.Add(int64(n))
	c.meter.add(n)
	for _, arrived := range c.arrived {
		select {
		case arrived <- struct{}{}:
		default:
		}
	}
}

// Write appends to content that was not split.
func (c *content) Write(b []byte) (int, error) {
	n, err := c.draft.Write(b)
	c.advance(c.pieces[0], n)
	return n, err
}

// receive fills p from r as far as end. The bytes are copied once, from the
// socket to their place.
func (c *content) receive(p *piece, r io.Reader, end int64) error {
	var committed int64
	for at := p.next.Load(); at < end; at = p.next.Load() {
		if at >= committed {
			committed = min((at/payload.HugePage+1)*payload.HugePage, end)
			if err := c.draft.Commit(at, committed); err != nil {
				return permanent{err}
			}
		}
		n, err := r.Read(c.bytes[at:committed])
		c.advance(p, n)
		if err != nil && at+int64(n) < end {
			return cut(err)
		}
	}
	return nil
}

func (c *content) hash(h hash.Hash, arrived <-chan struct{}, hashed *atomic.Int64) error {
	var buf []byte
	if c.size < 0 {
		buf = make([]byte, bufferSize)
	}
	var done int64
	for more := true; more; {
		_, more = <-arrived
		for end := c.prefix(); done < end && !c.dropped.Load(); {
			n := min(end-done, bufferSize)
			if c.size >= 0 {
				buf = c.bytes[done:]
			} else if _, err := c.draft.ReadAt(buf[:n], done); err != nil {
				return err
			}
			h.Write(buf[:n])
			done += n
			hashed.Store(done)
		}
	}
	return nil
}

// hashBacklog returns how many bytes are waiting for the slowest hash.
func (c *content) hashBacklog() (backlog int64) {
	for i := range c.arrived {
		backlog = max(backlog, c.prefix()-c.hashed[i].Load())
	}
	return backlog
}

func (c *content) endHashes() error {
	for _, arrived := range c.arrived {
		close(arrived)
	}
	c.arrived = nil
	return c.hashing.Wait()
}

// dropHashes ends the hashes where they are.
func (c *content) dropHashes() error {
	c.dropped.Store(true)
	return c.endHashes()
}

// finish returns the file, once the hashes have reached its end.
func (c *content) finish() (*payload.File, error) {
	if c.size >= 0 && c.prefix() != c.size {
		return nil, errors.Join(errCut, c.discard())
	}
	if err := c.endHashes(); err != nil {
		return nil, errors.Join(err, c.draft.Close())
	}
	if h := c.hashes.sha256; h != nil {
		c.draft.SetSHA256(h.Sum(nil))
	}
	return c.draft.Finish()
}

// discard frees c, which may be nil.
func (c *content) discard() error {
	if c == nil {
		return nil
	}
	return errors.Join(c.dropHashes(), c.draft.Close())
}
