package assembly

import (
	"io"
	"sync/atomic"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
)

// A Piece is a range that one connection fills from its start.
type Piece struct {
	next    atomic.Int64
	end     int64
	claimed bool
}

// Missing returns what has yet to arrive of p.
func (p *Piece) Missing() Range { return Range{p.next.Load(), p.end} }

// cut returns pieces of at most length that cover r.
func cut(r Range, length int64) (pieces []*Piece) {
	for start := r.Start; start < r.End; start += length {
		p := &Piece{end: min(start+length, r.End)}
		p.next.Store(start)
		pieces = append(pieces, p)
	}
	return pieces
}

// Split cuts a file that has just begun into at most n pieces, at multiples of align.
func (f *File) Split(n, align int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pieces = cut(Range{0, f.size}, ((f.size-1)/n/align+1)*align)
}

// Anywhere is the place for Claim that any piece has.
const Anywhere = -1

// Claim takes the first piece that needs a connection and goes on from at. It
// returns nil if there is none.
func (f *File) Claim(at int64) *Piece {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.pieces {
		if next := p.next.Load(); !p.claimed && next < p.end && (at == Anywhere || at == next) {
			p.claimed = true
			return p
		}
	}
	return nil
}

// Release lets another connection claim p.
func (f *File) Release(p *Piece) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p.claimed = false
}

// Receive fills p from an answer, at most as far as end. The bytes are copied
// once, from the socket to their place.
func (f *File) Receive(p *Piece, r io.Reader, end int64, from *Origin) error {
	defer f.noteOrigin(p, p.next.Load(), from)
	var committed int64
	for at, end := p.next.Load(), min(end, p.end); at < end; at = p.next.Load() {
		if at >= committed {
			committed = min((at/payload.HugePage+1)*payload.HugePage, end)
			if err := f.draft.Commit(at, committed); err != nil {
				return retry.Permanent(err)
			}
		}
		n, err := r.Read(f.bytes[at:committed])
		f.advance(p, n)
		if err != nil && at+int64(n) < end {
			return err
		}
	}
	return nil
}

func (f *File) noteOrigin(p *Piece, start int64, from *Origin) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch end, last := p.next.Load(), len(f.spans)-1; {
	case end == start:
	case last >= 0 && f.spans[last].from == from && f.spans[last].End == start:
		f.spans[last].End = end
	default:
		f.spans = append(f.spans, span{Range{start, end}, from})
	}
}

// Whole reports whether a file of a known size has all of its bytes.
func (f *File) Whole() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.first != nil && f.prefix() == f.size
}

// prefix returns how many bytes are there without a gap. It needs f.mu.
func (f *File) prefix() int64 {
	for _, p := range f.pieces {
		if next := p.next.Load(); next < p.end {
			return next
		}
	}
	return f.size
}
