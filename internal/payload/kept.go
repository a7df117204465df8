package payload

import (
	"errors"
	"os"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"golang.org/x/sys/unix"
)

// A kept file outlasts this process, so its bytes are never moved or freed. They
// are copied where a memory file's would be moved.

// DraftOn returns a Draft that fills an empty file in place of memory, and becomes a
// kept File. It closes the file. Room may refuse each size that the file grows to.
func DraftOn(file *os.File, room func(size int64) error) (*Draft, error) {
	reader, err := reopen(file, unix.O_RDONLY)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Draft{store: &store{file: reader, kept: true}, writer: file, room: room}, nil
}

// Open returns a kept File of all that a read-only file holds. It closes the file.
func Open(file *os.File) (*File, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	f := &File{size: info.Size()}
	f.attach(&store{file: file, kept: true}, 0)
	return f, nil
}

// SetSHA256 gives f a digest that is known from an earlier reading.
func (f *File) SetSHA256(sum []byte) { f.sha256 = sum }

// Reopen returns a new read-only descriptor of the file that f was made on, or nil
// if f is not kept. It is for a File that has only been read.
func (f *File) Reopen() (*os.File, error) {
	layout.RLock()
	defer layout.RUnlock()
	if f.store == nil || !f.store.kept {
		return nil, nil
	}
	return reopen(f.store.file, unix.O_RDONLY)
}

// KeptSize returns how many bytes of the parts Join would have to copy.
func KeptSize(parts []Initrd) (size int64) {
	layout.RLock()
	defer layout.RUnlock()
	for _, part := range parts {
		if s := part.File.store; s != nil && s.kept {
			size += part.File.size
		}
	}
	return size
}

// allocate takes a kept file's space at once, since a mapped write to a full file
// system would kill the process.
func (d *Draft) allocate(size int64) error {
	if err := d.room(size); err != nil || size == 0 {
		return err
	}
	if err := unix.Fallocate(int(d.writer.Fd()), 0, 0, size); err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return retry.Permanent(report.Advise(&os.PathError{Op: "making room in", Path: d.writer.Name(), Err: err}, report.TooLarge, "make room there, or name another folder"))
	}
	return nil
}

// isWholeKept reports whether f is all of a kept file.
func (f *File) isWholeKept() bool {
	if !f.store.kept || f.offset != 0 {
		return false
	}
	info, err := f.store.file.Stat()
	return err == nil && info.Size() == f.size
}
