package payload

import (
	"context"
	"errors"
	"io"
	"os"
)

const (
	copyBuffer = 256 << 10
	// memoryStep is how far a Draft grows between looks at the free memory.
	memoryStep = 8 << 20
)

// A Draft is a File that is still being written. It ends in Finish or Close.
type Draft struct {
	store    *store
	written  int64
	approved int64
}

// NewDraft returns an empty Draft. The name is for messages.
func NewDraft(name string) (*Draft, error) {
	s, err := newStore(name)
	if err != nil {
		return nil, err
	}
	return &Draft{store: s}, nil
}

// Reserve sets the size, if memory allows, and returns the memory file for the
// caller to fill in any order.
func (d *Draft) Reserve(size int64) (*os.File, error) {
	file := d.store.file
	if err := CheckMemory(file.Name(), size); err != nil {
		return nil, err
	}
	d.approved = size
	return file, file.Truncate(size)
}

// Write appends p, and fails with a *TooLargeError before memory runs out.
func (d *Draft) Write(p []byte) (int, error) {
	if end := d.written + int64(len(p)); end > d.approved {
		limit := d.written + Available()
		if end > limit {
			return 0, &TooLargeError{What: d.store.file.Name(), Size: end, Limit: limit, Partial: true}
		}
		d.approved = min(end+memoryStep, limit)
	}
	n, err := d.store.file.WriteAt(p, d.written)
	d.written += int64(n)
	return n, err
}

// ReadAt reads what has been written. It may run beside the writers.
func (d *Draft) ReadAt(p []byte, off int64) (int, error) { return d.store.file.ReadAt(p, off) }

// Finish turns d into a File.
func (d *Draft) Finish() (*File, error) {
	info, err := d.store.file.Stat()
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	f := &File{size: info.Size()}
	f.attach(d.store, 0)
	d.store = nil
	return f, nil
}

// Close discards d. After Finish it does nothing.
func (d *Draft) Close() error {
	s := d.store
	if s == nil {
		return nil
	}
	d.store = nil
	return s.file.Close()
}

// FromReader returns a File of all that r yields, bounded by memory.
func FromReader(ctx context.Context, name string, r io.Reader) (*File, error) {
	d, err := NewDraft(name)
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(d, contextReader{ctx, r}); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d.Finish()
}

type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (c contextReader) Read(p []byte) (int, error) {
	if err := context.Cause(c.ctx); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}
