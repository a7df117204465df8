// Package assembly is a file that is being filled: which ranges have arrived,
// where each came from, and the hashes that follow them. It decides nothing
// about which parts may be joined.
package assembly

import (
	"context"
	"errors"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/payload"
)

// ErrEnough stops a source once the file has Config.StopAfter bytes.
var ErrEnough = errors.New("the start of the file has arrived")

// Config holds a File's limits. The zero value has none.
type Config struct {
	// Admit is called whenever the file starts from its first byte. It may refuse
	// the file, and returns the hashes to compute.
	Admit func(ctx context.Context, from *Origin) (Hashes, error)
	// NewDraft, if set, gives the file a place other than memory.
	NewDraft func() (*payload.Draft, error)
	// Grow may refuse a file as it is appended to.
	Grow func(size int64) error
	// StopAfter, unless zero, is how many bytes are wanted.
	StopAfter int64
}

// A File is what has arrived of one version of a file. It is filled in pieces,
// in place, while each hash follows as far as there is no gap.
//
// One source fills it at a time. Any goroutine may watch it meanwhile, through
// First, Origins, Progress and HashBacklog.
type File struct {
	cfg   Config
	draft *payload.Draft // nil until Begin
	bytes []byte         // the draft, mapped, if the size is known

	created  time.Time
	held     atomic.Int64
	received atomic.Int64
	arrived  atomic.Int64 // when bytes last did, in nanoseconds from created

	mu      sync.Mutex
	size    int64
	first   *Origin
	pieces  []*Piece
	spans   []span
	hashes  Hashes
	hashers []*hasher
}

// New returns an empty File, which ends in Finish or Discard.
func New(cfg Config) *File { return &File{cfg: cfg, size: -1, created: time.Now()} }

// Progress is how far a File has got.
type Progress struct {
	Held, Size int64     // Size is -1 if unknown
	Received   int64     // since New, discarded bytes too
	Arrived    time.Time // when bytes last did, or else when the File was made
}

// Progress returns how far f has got.
func (f *File) Progress() Progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	return Progress{f.held.Load(), f.size, f.received.Load(), f.created.Add(time.Duration(f.arrived.Load()))}
}

// Begin starts the file from its first byte, with size bytes to come, or -1.
func (f *File) Begin(ctx context.Context, size int64, from *Origin) (err error) {
	if err := f.Discard(); err != nil {
		return err
	}
	var hashes Hashes
	if f.cfg.Admit != nil {
		if hashes, err = f.cfg.Admit(ctx, from); err != nil {
			return err
		}
	}
	if f.cfg.NewDraft != nil {
		f.draft, err = f.cfg.NewDraft()
	} else {
		f.draft, err = payload.NewDraft("the file")
	}
	if err != nil {
		return err
	}
	end := int64(math.MaxInt64)
	if f.cfg.StopAfter > 0 {
		size = -1
	} else if size >= 0 {
		if f.bytes, err = f.draft.Map(size); err != nil {
			return errors.Join(err, f.Discard())
		}
		end = size
	}
	f.mu.Lock()
	f.size, f.first, f.pieces, f.hashes = size, from, []*Piece{{end: end}}, hashes
	f.mu.Unlock()
	f.startHashes()
	return nil
}

// Write appends to a file that arrives in order, all in the answer that began it.
func (f *File) Write(b []byte) (int, error) {
	size := f.held.Load() + int64(len(b))
	if f.cfg.Grow != nil {
		if err := f.cfg.Grow(size); err != nil {
			return 0, err
		}
	}
	n, err := f.draft.Write(b)
	f.advance(f.pieces[0], n)
	if err == nil && f.cfg.StopAfter > 0 && size >= f.cfg.StopAfter {
		err = ErrEnough
	}
	return n, err
}

// advance records that n more bytes of p are in the file.
func (f *File) advance(p *Piece, n int) {
	p.next.Add(int64(n))
	f.Count(n)
	for _, h := range f.hashers {
		h.wake()
	}
}

// MemoryNeeded returns how much more memory the rest of the file will take.
func (f *File) MemoryNeeded() int64 {
	if have := f.Progress(); !f.draft.Allocated() {
		return have.Size - have.Held
	}
	return 0
}

// Count records the progress of n bytes, for a borrower that fills the file itself.
func (f *File) Count(n int) {
	if n > 0 {
		f.held.Add(int64(n))
		f.received.Add(int64(n))
		f.arrived.Store(int64(time.Since(f.created)))
	}
}

// Finish returns the whole file, and its hashes, once they have reached its end.
// f keeps its origins until Begin or Discard.
func (f *File) Finish() (*payload.File, Hashes, error) {
	if f.size >= 0 && !f.Whole() {
		return nil, Hashes{}, errors.Join(io.ErrUnexpectedEOF, f.Discard())
	}
	if err := f.endHashes(false); err != nil {
		return nil, Hashes{}, errors.Join(err, f.Discard())
	}
	if h := f.hashes.SHA256; h != nil {
		f.draft.SetSHA256(h.Sum(nil))
	}
	file, err := f.draft.Finish()
	return file, f.hashes, err
}

// Discard frees what has arrived, and leaves f empty.
func (f *File) Discard() error {
	if f.draft == nil {
		return nil
	}
	err := errors.Join(f.endHashes(true), f.draft.Close())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.draft, f.bytes, f.size, f.first, f.pieces, f.spans = nil, nil, -1, nil, nil, nil
	f.held.Store(0)
	return err
}
