// Package unpack is the one table of the compressions in which kernels, initrds,
// modules and firmware come.
package unpack

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// A Format is a compression that Linux knows.
type Format struct {
	Name   string
	Magic  string // two bytes, by which Linux too tells the formats apart
	Ending string // that distributions give to a module or firmware, if they use it
	// Stream returns the content of one stream. It is nil for the rare formats,
	// which are not worth a decoder in every node's image. Only gzip's is sure to
	// read nothing past the stream, and only from an io.ByteReader.
	Stream func(packed io.Reader) (io.Reader, error)
}

// Gzip is the format that is also asked for by itself.
var Gzip = Format{"gzip", "\x1f\x8b", ".gz", openGzip}

// Formats lists them all.
var Formats = []Format{
	{"xz", "\xfd7", ".xz", func(packed io.Reader) (io.Reader, error) { return xz.NewReader(packed) }},
	{"zstd", "\x28\xb5", ".zst", openZstd},
	Gzip,
	{"lz4", "\x02\x21", "", openLZ4},
	{"bzip2", "BZ", "", nil},
	{"lzma", "\x5d\x00", "", nil},
	{"lzo", "\x89L", "", nil},
}

// LargestWindow is the most that a level of zstd or xz asks for. A decoder keeps
// its window on the heap.
const LargestWindow = 128 << 20

func find(matches func(Format) bool) (Format, bool) {
	if at := slices.IndexFunc(Formats, matches); at >= 0 {
		return Formats[at], true
	}
	return Format{}, false
}

// ByName returns the format of that name.
func ByName(name string) (Format, bool) { return find(func(f Format) bool { return f.Name == name }) }

// ByMagic returns the format of the data that begins with head.
func ByMagic(head []byte) (Format, bool) {
	return find(func(f Format) bool { return strings.HasPrefix(string(head[:min(len(head), 2)]), f.Magic) })
}

// ByEnding returns the format that a file's name shows.
func ByEnding(file string) (Format, bool) {
	return find(func(f Format) bool { return f.Ending != "" && strings.HasSuffix(file, f.Ending) })
}

// Reader returns the content of streams, up to whatever else follows them: a
// packed kernel may be followed by padding, its length or a signature.
func (f Format) Reader(packed io.Reader) io.Reader {
	return &streams{format: f, in: bufio.NewReaderSize(packed, 64<<10)}
}

type streams struct {
	format  Format
	in      *bufio.Reader
	current io.Reader // nil between streams
	begun   bool
}

func (s *streams) Read(p []byte) (int, error) {
	if s.current == nil {
		if magic, err := s.in.Peek(2); err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		} else if s.begun && string(magic) != s.format.Magic {
			return 0, io.EOF
		}
		stream, err := s.format.Stream(s.in)
		if err != nil {
			return 0, noEOF(err)
		}
		s.current, s.begun = stream, true
	}
	n, err := s.current.Read(p)
	if errors.Is(err, io.EOF) {
		s.current, err = nil, nil
	}
	return n, err
}

// noEOF is for a place where the data must not end.
func noEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func openGzip(packed io.Reader) (io.Reader, error) {
	r, err := gzip.NewReader(packed)
	if err == nil {
		r.Multistream(false)
	}
	return r, err
}

func openZstd(packed io.Reader) (io.Reader, error) {
	// Without concurrency the decoder holds nothing that needs closing.
	r, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(LargestWindow))
	return &zstdFrames{decoder: r}, err
}

// zstdFrames ends where a frame is followed by something that is not one.
type zstdFrames struct {
	decoder *zstd.Decoder
	begun   bool
}

func (z *zstdFrames) Read(p []byte) (int, error) {
	n, err := z.decoder.Read(p)
	if z.begun = z.begun || n > 0; z.begun && errors.Is(err, zstd.ErrMagicMismatch) {
		return n, io.EOF
	}
	return n, err
}
