package payload

import (
	"bufio"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ibboot/ibboot/internal/unpack"
)

// ErrNotCompressed means that Unpack found no format that it knows.
var ErrNotCompressed = errors.New("not compressed with gzip or zlib")

// Unpack returns the content of a gzip or zlib file, bounded by memory. A stand-in
// gives another.
func Unpack(ctx context.Context, f *File) (*File, error) {
	if f.ScriptOnly {
		return nil, ErrScriptOnly
	}
	if f.Skipped {
		out, err := FromReader(ctx, "a stand-in", f.Reader())
		if err == nil {
			out.URL, out.Skipped = f.URL, true
		}
		return out, err
	}
	in := bufio.NewReaderSize(f.Reader(), copyBuffer)
	var r io.Reader
	var err error
	if magic, peekErr := in.Peek(2); peekErr == nil && string(magic) == unpack.Gzip.Magic {
		r = unpack.Gzip.Reader(in)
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
