package payload

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
)

// moveStep is how much of a file exists twice while it is being moved.
const moveStep = 2 * HugePage

// A store is one memory file. Several Files share it after a Join.
type store struct {
	file  *os.File // read-only, since kexec refuses a file that has a writer
	views []*File
	kept  bool // see kept.go

	lent    int64  // how many of its first bytes another process is reading
	release func() // ends that
}

// hugeTmpfs is a tmpfs of huge pages, mounted nowhere. Taking memory 4 KiB at
// a time costs more than the rest of a download, and a memfd does so by default.
var hugeTmpfs = sync.OnceValues(func() (int, error) { return rawfd.MountDetached("tmpfs", "huge=within_size", "size=0") })

func newMemoryFile() (int, error) {
	if mount, err := hugeTmpfs(); err == nil {
		if fd, err := unix.Openat(mount, ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600); err == nil {
			return fd, nil
		}
	}
	return unix.MemfdCreate("ibboot", unix.MFD_CLOEXEC) // needs neither root nor huge pages
}

func newStore(name string) (*store, error) {
	fd, err := newMemoryFile()
	if err != nil {
		return nil, fmt.Errorf("creating a memory file for %s: %w", name, err)
	}
	created := os.NewFile(uintptr(fd), name)
	file, err := reopen(created, unix.O_RDONLY)
	if err == nil {
		chargeToBudget(file)
	}
	return &store{file: file}, errors.Join(err, created.Close())
}

func reopen(f *os.File, mode int) (*os.File, error) {
	fd, err := unix.Open(rawfd.Path(f.Fd()), mode|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening the memory file for %s through /proc: %w", f.Name(), err)
	}
	return os.NewFile(uintptr(fd), f.Name()), nil
}

// edit calls change with a writable descriptor, and then closes that.
func (s *store) edit(change func(*os.File) error) error {
	w, err := reopen(s.file, unix.O_RDWR)
	if err != nil {
		return err
	}
	return errors.Join(change(w), w.Close())
}

func (s *store) truncate(size int64) error {
	s.recall(size)
	return s.edit(func(w *os.File) error { return w.Truncate(size) })
}

func (s *store) writeAt(b []byte, offset int64) error {
	return s.edit(func(w *os.File) error {
		_, err := w.WriteAt(b, offset)
		return err
	})
}

// free gives a range's memory back.
func (s *store) free(offset, size int64) error {
	if size == 0 || s.kept {
		return nil
	}
	s.recall(offset)
	return s.edit(func(w *os.File) error {
		const mode = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
		return os.NewSyscallError("fallocate", unix.Fallocate(int(w.Fd()), mode, offset, size))
	})
}

// copyTo copies a range to offset in dst, within the kernel.
func (s *store) copyTo(dst *store, offset, from, size int64) error {
	return dst.edit(func(w *os.File) error {
		if _, err := w.Seek(offset, io.SeekStart); err != nil {
			return err
		}
		for end := from + size; from < end; {
			switch n, err := unix.Sendfile(int(w.Fd()), int(s.file.Fd()), &from, int(end-from)); {
			case errors.Is(err, unix.EINTR):
			case err != nil:
				return os.NewSyscallError("sendfile", err)
			case n == 0:
				return io.ErrUnexpectedEOF
			}
		}
		return nil
	})
}

func (s *store) closeIfUnused() error {
	if len(s.views) > 0 {
		return nil
	}
	s.recall(0)
	return s.file.Close()
}

// moveTo makes f lie at offset in dst. Unless another File needs them, the old
// bytes are freed step by step, so that the move takes no memory.
func (f *File) moveTo(dst *store, offset int64) error {
	shared := f.shared()
	if shared {
		if err := CheckMemory("a second copy of "+f.store.file.Name(), f.size); err != nil {
			return err
		}
	}
	for done := int64(0); done < f.size; done += moveStep {
		n := min(moveStep, f.size-done)
		err := f.store.copyTo(dst, offset+done, f.offset+done, n)
		if err == nil && !shared {
			err = f.store.free(f.offset+done, n)
		}
		if err != nil {
			// f may have holes by now, and must not be read as if it were whole.
			return errors.Join(err, f.detach())
		}
	}
	err := f.detach()
	f.attach(dst, offset)
	return err
}
