package payload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// HugePage is the unit in which a large file takes memory.
	HugePage   = 2 << 20
	copyBuffer = 256 << 10
	// memoryStep is how far a Draft grows between looks at the free memory.
	memoryStep = 8 << 20
)

// A Draft is a File that is still being written. It ends in Finish or Close.
type Draft struct {
	store    *store
	writer   *os.File
	mapped   []byte
	written  int64
	approved int64
	sha256   []byte
	room     func(size int64) error // only for a kept file
}

// NewDraft returns an empty Draft. The name is for messages.
func NewDraft(name string) (*Draft, error) {
	s, err := newStore(name)
	if err != nil {
		return nil, err
	}
	writer, err := reopen(s.file, unix.O_RDWR)
	if err != nil {
		return nil, errors.Join(err, s.file.Close())
	}
	return &Draft{store: s, writer: writer}, nil
}

// Reserve sets the size, if memory allows, and returns the memory file for the
// caller to fill in any order.
func (d *Draft) Reserve(size int64) (_ *os.File, err error) {
	if d.room != nil {
		err = d.allocate(size)
	} else {
		err = CheckMemory(d.writer.Name(), size)
	}
	if err != nil {
		return nil, err
	}
	d.approved = size
	return d.writer, d.writer.Truncate(size)
}

// Map is Reserve for a caller that fills the file as memory, which holds until
// d ends. Several cores can then fill it at once, where writes would queue.
func (d *Draft) Map(size int64) ([]byte, error) {
	_, err := d.Reserve(size)
	if err != nil || size == 0 {
		return nil, err
	}
	err = d.mmap(int(size))
	return d.mapped, err
}

func (d *Draft) mmap(size int) (err error) {
	d.mapped, err = unix.Mmap(int(d.writer.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return os.NewSyscallError("mmap", err)
}

// Commit takes the memory for a mapped range in one step, rather than fault by
// fault. Kernels before 5.14 cannot, which is only slower.
func (d *Draft) Commit(start, end int64) error {
	start -= start % int64(os.Getpagesize())
	err := unix.Madvise(d.mapped[start:end], unix.MADV_POPULATE_WRITE)
	if err == nil || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EINTR) {
		return nil
	}
	return fmt.Errorf("taking memory for %s: %w", d.writer.Name(), err)
}

// Write appends p, and fails with a *TooLargeError before memory runs out.
func (d *Draft) Write(p []byte) (int, error) {
	if end := d.written + int64(len(p)); end > d.approved && d.room != nil {
		if err := d.room(end); err != nil {
			return 0, err
		}
		d.approved = end + HugePage
	} else if end > d.approved {
		free, reason := room()
		limit := d.written + free
		if end > limit {
			return 0, &TooLargeError{What: d.writer.Name(), Size: end, Limit: limit, Reason: reason, Partial: true}
		}
		d.approved = min(end+memoryStep, limit)
	}
	n, err := d.writer.WriteAt(p, d.written)
	d.written += int64(n)
	return n, err
}

// ReadAt reads what has been written. It may run beside the writers.
func (d *Draft) ReadAt(p []byte, off int64) (int, error) { return d.store.file.ReadAt(p, off) }

// Allocated reports whether d has all of its space already.
func (d *Draft) Allocated() bool { return d.room != nil }

// SetSHA256 gives the File a digest that was computed while d was filled.
func (d *Draft) SetSHA256(sum []byte) { d.sha256 = sum }

// Finish turns d into a File.
func (d *Draft) Finish() (*File, error) {
	s, sum := d.store, d.sha256
	info, err := s.file.Stat()
	if err = errors.Join(err, d.end()); err != nil {
		return nil, errors.Join(err, s.closeIfUnused())
	}
	f := &File{size: info.Size(), sha256: sum}
	f.attach(s, 0)
	return f, nil
}

// Close discards d. After Finish it does nothing.
func (d *Draft) Close() error {
	s := d.store
	if s == nil {
		return nil
	}
	return errors.Join(d.end(), s.closeIfUnused())
}

// end closes the writer and unmaps the memory.
func (d *Draft) end() error {
	err := d.writer.Close()
	if d.mapped != nil {
		err = errors.Join(err, unix.Munmap(d.mapped))
	}
	*d = Draft{}
	return err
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
