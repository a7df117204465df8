package payload

import (
	"bufio"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
)

// ErrNotCompressed means that Unpack found no format that it knows.
var ErrNotCompressed = errors.New("not compressed with gzip or zlib")

// Unpack returns the content of a gzip or zlib file, bounded by memory.
func Unpack(ctx context.Context, f *File) (*File, error) {
	if f.ScriptOnly {
		return nil, ErrScriptOnly
	}
	in := bufio.NewReaderSize(f.Reader(), copyBuffer)
	var r io.Reader
	var err error
	if startsGzip(in) {
		r = Gunzip(in)
	} else if r, err = zlib.NewReader(in); err != nil {
		return nil, ErrNotCompressed
	}
	out, err := FromReader(ctx, "the unpacked file", r)
	if err != nil {
		return nil, fmt.Errorf("unpacking: %w", err)
	}
	out.URL = f.URL
	return out, nil
}

func startsGzip(in *bufio.Reader) bool {
	magic, err := in.Peek(2)
	return err == nil && magic[0] == 0x1f && magic[1] == 0x8b
}

// Gunzip reads gzip members until something else follows, as gzip itself does:
// a packed kernel may be followed by padding, its length or a signature.
func Gunzip(packed io.Reader) io.Reader {
	return &gzipMembers{in: bufio.NewReaderSize(packed, copyBuffer)}
}

type gzipMembers struct {
	in          *bufio.Reader
	member      gzip.Reader
	begun, open bool
}

func (g *gzipMembers) Read(p []byte) (int, error) {
	if !g.open {
		if g.begun && !startsGzip(g.in) {
			return 0, io.EOF
		}
		if err := g.member.Reset(g.in); errors.Is(err, io.EOF) {
			return 0, io.ErrUnexpectedEOF
		} else if err != nil {
			return 0, err
		}
		g.member.Multistream(false)
		g.begun, g.open = true, true
	}
	n, err := g.member.Read(p)
	if errors.Is(err, io.EOF) {
		g.open, err = false, nil
	}
	return n, err
}
