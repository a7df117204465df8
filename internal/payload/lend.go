package payload

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/writers"
	"github.com/ibboot/ibboot/internal/retry"
)

// Lend returns new descriptors of d's memory, for another process to fill and
// read. The caller closes them.
func (d *Draft) Lend() (writer, reader *os.File, err error) {
	// Another user must not be able to open the reader again for writing.
	if err := d.writer.Chmod(0o600); err != nil {
		return nil, nil, err
	}
	if writer, err = reopen(d.store.file, unix.O_RDWR); err != nil {
		return nil, nil, err
	}
	if reader, err = reopen(d.store.file, unix.O_RDONLY); err != nil {
		return nil, nil, errors.Join(err, writer.Close())
	}
	return writer, reader, nil
}

// CheckWriters returns what writers.Check says of every writer but d itself.
// The memory from Map moves, so this returns it again, or nil if that fails.
func (d *Draft) CheckWriters(ctx context.Context) (mapped []byte, err error) {
	size := len(d.mapped)
	err = errors.Join(unix.Munmap(d.mapped), d.writer.Close())
	if d.mapped = nil; err != nil {
		return nil, err
	}
	// Any child of this process holds its descriptors, from its fork to its exec.
	verdict := writers.Check(d.store.file)
	for i := 0; i < 100 && errors.Is(verdict, writers.ErrOpen) && retry.Sleep(ctx, 10*time.Millisecond) == nil; i++ {
		verdict = writers.Check(d.store.file)
	}
	writer, err := reopen(d.store.file, unix.O_RDWR)
	if err != nil {
		return nil, err
	}
	d.writer = writer
	if err := d.mmap(size); err != nil {
		return nil, err
	}
	return d.mapped, verdict
}

// OnRelease has release called once, before any of d's mapped bytes are freed
// or moved. That holds for the File that d becomes too. It is for a process
// that goes on reading them, and release must not use this package.
func (d *Draft) OnRelease(release func()) {
	d.store.lent, d.store.release = int64(len(d.mapped)), release
}

// recall ends a loan that the loss of the bytes from offset on would spoil.
func (s *store) recall(offset int64) {
	if offset < s.lent {
		s.lent = 0
		s.release()
	}
}
