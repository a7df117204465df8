// Package proof finds the few ranges of a file that tell it from any other of
// its size.
//
// A compressed stream's checksum stands for its data. So the proof is all of the
// file but that data: the streams' headers and checksums, and whatever lies
// between streams. They may start anywhere, so one rule does for an image, for an
// initrd behind early microcode, and for a kernel that unpacks itself.
package proof

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
)

// maxShare is the inverse of the largest part of a file that its proof may be.
const maxShare = 8

// Find returns a file's proof, or swarm.ErrNoProof, or an error from reading it.
func Find(file io.ReaderAt, size int64) ([]swarm.Range, error) {
	in := &input{file: file, size: size, budget: 3*size + 64<<20}
	var covered []swarm.Range // the largest stretches that a checksum stands for
	rest := in.from(0)
	for at := int64(0); at < size && in.err == nil; {
		if at-length(covered) > size/maxShare {
			return nil, swarm.ErrNoProof
		}
		skipped, parse := nextStream(rest)
		if at += skipped; parse == nil {
			continue
		}
		data, end := parse(in, at)
		if len(data) == 0 { // those bytes only looked like the start of a stream
			end = at + 1
		}
		covered = largest(append(covered, data...), swarm.MaxProofRanges-1)
		if _, err := rest.Discard(int(min(end-at, int64(rest.Buffered())))); err != nil {
			return nil, err
		}
		if at = end; rest.Buffered() == 0 {
			rest = in.from(at)
		}
	}
	if in.err != nil {
		return nil, in.err
	}
	if size-length(covered) > size/maxShare {
		return nil, swarm.ErrNoProof
	}
	return complement(covered, size), nil
}

// nextStream passes over some bytes that start no stream. If one may start after
// them, it returns that stream's parser too.
func nextStream(r *bufio.Reader) (skipped int64, parse parser) {
	// After an error the window is short or empty, and the input has noted why.
	window, err := r.Peek(max(r.Buffered(), magicSize))
	end := len(window)
	if err == nil {
		end -= magicSize - 1
	}
	n := 0
	for ; n < end; n++ {
		if parse = parserFor(window[n:]); parse != nil {
			break
		}
	}
	if n, err = r.Discard(n); err != nil {
		parse = nil
	}
	return int64(n), parse
}

func length(ranges []swarm.Range) (n int64) {
	for _, r := range ranges {
		n += r.End - r.Start
	}
	return n
}

func largest(ranges []swarm.Range, n int) []swarm.Range {
	slices.SortStableFunc(ranges, func(a, b swarm.Range) int { return cmp.Compare(b.End-b.Start, a.End-a.Start) })
	return ranges[:min(n, len(ranges))]
}

// complement returns the rest of a file. Every range has a header before it and a
// checksum after it, so no part of the result is empty.
func complement(ranges []swarm.Range, size int64) (rest []swarm.Range) {
	slices.SortFunc(ranges, func(a, b swarm.Range) int { return cmp.Compare(a.Start, b.Start) })
	var at int64
	for _, r := range ranges {
		rest, at = append(rest, swarm.Range{Start: at, End: r.Start}), r.End
	}
	return append(rest, swarm.Range{Start: at, End: size})
}

// An input is the file. It keeps its own first error, since a parser takes any
// error to mean that there is no stream.
type input struct {
	file io.ReaderAt
	size int64
	// budget is how much may still be read. Without it, a file that is full of false
	// starts would be read again for each.
	budget int64
	err    error
}

const bufferSize = 32 << 10

func (in *input) ReadAt(b []byte, offset int64) (int, error) {
	const costOfACall = 1 << 10
	if in.budget -= int64(max(len(b), costOfACall)); in.budget < 0 {
		in.err = cmp.Or(in.err, swarm.ErrNoProof)
	}
	if in.err != nil {
		return 0, in.err
	}
	n, err := in.file.ReadAt(b, offset)
	switch {
	case !errors.Is(err, io.EOF):
		in.err = err
	case offset+int64(n) < in.size:
		in.err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (in *input) from(offset int64) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(in, offset, in.size-offset), bufferSize)
}

// bytes returns n bytes, or nil if the file does not have them.
func (in *input) bytes(offset int64, n int) []byte {
	if offset+int64(n) > in.size {
		return nil
	}
	b := make([]byte, n)
	if got, err := in.ReadAt(b, offset); err != nil && got < n {
		return nil
	}
	return b
}
