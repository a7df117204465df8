package payload

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// moveStep is how much of a file exists twice while it is being moved.
const moveStep = 4 << 20

func newStore(name string) (*store, error) {
	fd, err := unix.MemfdCreate("ibboot", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating a memory file for %s: %w", name, err)
	}
	return &store{file: os.NewFile(uintptr(fd), name)}, nil
}

func (s *store) closeIfUnused() error {
	if len(s.views) > 0 {
		return nil
	}
	return s.file.Close()
}

// free gives a range's memory back.
func (s *store) free(offset, size int64) error {
	if size == 0 {
		return nil
	}
	const mode = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	return os.NewSyscallError("fallocate", unix.Fallocate(int(s.file.Fd()), mode, offset, size))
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
	buf := make([]byte, copyBuffer)
	for done := int64(0); done < f.size; done += moveStep {
		n := min(moveStep, f.size-done)
		_, err := io.CopyBuffer(io.NewOffsetWriter(dst.file, offset+done), io.NewSectionReader(f.store.file, f.offset+done, n), buf)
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
