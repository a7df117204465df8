package initrd

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/ibboot/ibboot/internal/payload"
)

// A cursor is a reader that knows its place. Its own methods keep the first
// error in err, and do nothing after that.
type cursor struct {
	ctx    context.Context
	in     *bufio.Reader
	offset int64
	err    error
	file   *io.SectionReader // set if skip may seek
}

const bufferSize = 64 << 10

func newCursor(ctx context.Context, r io.Reader) *cursor {
	return &cursor{ctx: ctx, in: bufio.NewReaderSize(payload.ContextReader(ctx, r), bufferSize)}
}

// newSeekingCursor is for reading headers, and skipping what lies between them.
func newSeekingCursor(ctx context.Context, file *io.SectionReader) *cursor {
	const smallBuffer = 1024
	in := payload.ContextReader(ctx, io.NewSectionReader(file, 0, file.Size()))
	return &cursor{ctx: ctx, in: bufio.NewReaderSize(in, smallBuffer), file: file}
}

// left returns how many bytes follow a seeking cursor.
func (c *cursor) left() int64 { return c.file.Size() - c.offset }

func (c *cursor) reset(r io.Reader, offset int64) {
	c.in.Reset(payload.ContextReader(c.ctx, r))
	c.offset = offset
}

func (c *cursor) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	c.offset += int64(n)
	return n, err
}

// ReadByte keeps gzip from reading past the end of its stream.
func (c *cursor) ReadByte() (byte, error) {
	b, err := c.in.ReadByte()
	if err == nil {
		c.offset++
	}
	return b, err
}

func (c *cursor) fail(err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrCutOff
	}
	if c.err == nil {
		c.err = err
	}
}

// peek returns fewer than n bytes at the end.
func (c *cursor) peek(n int) []byte {
	if c.err != nil {
		return nil
	}
	b, err := c.in.Peek(n)
	if !errors.Is(err, io.EOF) {
		c.fail(err)
	}
	return b
}

func (c *cursor) atEnd() bool { return len(c.peek(1)) == 0 }

// take always returns n bytes, which after an error are of no use.
func (c *cursor) take(n int) []byte {
	b := make([]byte, n)
	if c.err == nil {
		_, err := io.ReadFull(c, b)
		c.fail(err)
	}
	return b
}

func (c *cursor) varint() (n uint64) {
	if c.err == nil {
		var err error
		n, err = binary.ReadUvarint(c)
		c.fail(err)
	}
	return n
}

func (c *cursor) skip(n int64) {
	switch {
	case c.err != nil:
	case c.file == nil || n <= int64(c.in.Buffered()):
		skipped, err := c.in.Discard(int(n))
		c.offset += int64(skipped)
		c.fail(err)
	case n > c.left():
		c.fail(ErrCutOff)
	default:
		c.reset(io.NewSectionReader(c.file, c.offset+n, c.left()-n), c.offset+n)
	}
}

// skipZeroRuns skips zeros, length at a time.
func (c *cursor) skipZeroRuns(length int) {
	for bytes.Count(c.peek(length), []byte{0}) == length {
		buffered := c.peek(c.in.Buffered())
		zeros := len(buffered) - len(bytes.TrimLeft(buffered, "\x00"))
		c.skip(int64(zeros - zeros%length))
	}
}
