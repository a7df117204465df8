package assembly

import (
	"context"
	"errors"

	"github.com/ibboot/ibboot/internal/payload"
)

// gapPiece is the longest piece that a gap in a returned file is cut into.
const gapPiece = 8 * payload.HugePage

// A Loan gives a file's memory to another process to fill. It ends in Return,
// Cancel or the File's Discard.
type Loan struct {
	Draft *payload.Draft
	// Held is what had arrived before, in order.
	Held []Range

	file *File
}

// Lend begins a loan of a file of a known size. The hashes start again after it,
// since the borrower could change what they have read.
func (f *File) Lend() (*Loan, error) {
	if err := f.endHashes(true); err != nil {
		return nil, errors.Join(err, f.Discard())
	}
	var gaps []Range
	for _, p := range f.pieces {
		gaps = append(gaps, p.Missing())
	}
	return &Loan{Draft: f.draft, Held: complement(gaps, f.size), file: f}, nil
}

// Reclaim returns the file's bytes, and the verdict of Draft.CheckWriters. The
// bytes are nil if the memory is lost.
func (l *Loan) Reclaim(ctx context.Context) (_ []byte, verdict error) {
	l.file.bytes, verdict = l.Draft.CheckWriters(ctx)
	return l.file.bytes, verdict
}

// Cancel ends a loan in which nothing was written.
func (l *Loan) Cancel() { l.file.startHashes() }

// Return ends a loan after Reclaim. Only the good ranges, which are in order,
// are kept, and the borrower is their origin.
func (l *Loan) Return(good []Range, from *Origin) {
	f := l.file
	defer f.startHashes()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pieces, f.spans = nil, nil
	var held int64
	for _, r := range good {
		f.spans, held = append(f.spans, span{r, from}), held+r.End-r.Start
	}
	for _, gap := range complement(good, f.size) {
		f.pieces = append(f.pieces, cut(gap, gapPiece)...)
	}
	f.held.Store(held)
}

// complement returns what ranges, which are in order, leave of a file.
func complement(ranges []Range, size int64) (rest []Range) {
	var at int64
	for _, r := range ranges {
		if r.Start == r.End {
			continue
		}
		if at < r.Start {
			rest = append(rest, Range{at, r.Start})
		}
		at = r.End
	}
	if at < size {
		rest = append(rest, Range{at, size})
	}
	return rest
}
