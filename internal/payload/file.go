// Package payload holds the files that a boot is made of. They live in memory
// files outside the Go heap, where kexec can read them without another copy.
package payload

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"net/url"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
)

// ErrScriptOnly means that a File marked ScriptOnly was offered for booting.
var ErrScriptOnly error = report.NewFault(report.BadSignature, "a file without a signature may only be a script or config, not a kernel or initrd",
	"sign the file with a key that is built into this image, and serve the signature beside it (docs/security.md)")

// ErrSkipped means that the content of a File marked Skipped is needed.
var ErrSkipped = errors.New("a file is needed whose download was skipped")

// An Entry is a kernel with its initrds and command line. Every config format
// produces one.
type Entry struct {
	Kernel  *File
	Initrds []Initrd
	Cmdline string
}

// Files returns the kernel and then each initrd.
func (e Entry) Files() []*File {
	files := []*File{e.Kernel}
	for _, part := range e.Initrds {
		files = append(files, part.File)
	}
	return files
}

// HasSkipped reports whether any of the entry's files is marked Skipped.
func (e Entry) HasSkipped() bool {
	return slices.ContainsFunc(e.Files(), func(f *File) bool { return f.Skipped })
}

// Close closes all of the entry's files.
func (e Entry) Close() (err error) {
	for _, file := range e.Files() {
		err = errors.Join(err, file.Close())
	}
	return err
}

// CloseExcept closes those of the entry's files that other does not have. A slice
// stands for its whole file.
func (e Entry) CloseExcept(other Entry) (err error) {
	whole := func(f *File) *File {
		if f != nil && f.whole != nil {
			return f.whole
		}
		return f
	}
	for _, file := range e.Files() {
		if !slices.ContainsFunc(other.Files(), func(kept *File) bool { return whole(kept) == whole(file) }) {
			err = errors.Join(err, whole(file).Close())
		}
	}
	return err
}

// A File is complete, read-only bytes. It is safe for concurrent use.
type File struct {
	// URL is where the bytes came from, after redirects, or nil.
	URL *url.URL
	// ScriptOnly marks text that was accepted for the HTTPS connection that
	// brought it, in place of a signature. Join, Unpack and OSFile refuse it.
	ScriptOnly bool
	// Skipped marks a stand-in for a file that was not downloaded, since it belongs
	// to a kernel that will be refused. Join and OSFile refuse it.
	Skipped bool

	size   int64
	sha256 []byte // nil unless it was computed as the file was written
	store  *store // nil once closed or sliced
	offset int64

	pieces []*File // hold the bytes of a sliced file, in order
	whole  *File   // the file that this one is a slice of
	name   string  // of a slice
}

// layout guards every File's store, offset and pieces, and every store's views.
var layout sync.RWMutex

// FromBytes returns a File that holds a copy of b. The name is for messages.
func FromBytes(name string, b []byte) (*File, error) {
	return FromReader(context.Background(), name, bytes.NewReader(b))
}

// Size returns the length in bytes.
func (f *File) Size() int64 { return f.size }

// SHA256 returns the digest. It reads the file only if its Draft was given none.
func (f *File) SHA256() ([]byte, error) {
	if f.sha256 != nil {
		return slices.Clone(f.sha256), nil
	}
	h := sha256.New()
	if _, err := io.Copy(h, f.Reader()); err != nil {
		return nil, err
	}
	return h.Sum(nil), nil
}

// Reader returns a new reader of the whole file.
func (f *File) Reader() *io.SectionReader { return io.NewSectionReader(f, 0, f.size) }

// Kind tells from the content what the file is.
func (f *File) Kind() sniff.Kind { return f.Inspect().Kind }

// Inspect is Kind with details.
func (f *File) Inspect() sniff.Info { return sniff.Inspect(f, f.size) }

// ContextReader returns a reader that fails once ctx has ended.
func ContextReader(ctx context.Context, r io.Reader) io.Reader { return contextReader{ctx, r} }

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, off int64) (int, error) {
	layout.RLock()
	defer layout.RUnlock()
	if f.pieces != nil {
		return f.readPieces(p, off)
	}
	return f.readStore(p, off)
}

func (f *File) readStore(p []byte, off int64) (int, error) {
	if f.store == nil {
		return 0, os.ErrClosed
	}
	return io.NewSectionReader(f.store.file, f.offset, f.size).ReadAt(p, off)
}

// View calls use with all of f's bytes, mapped rather than copied, for checks
// that cannot stream. It must not keep or change them, nor call into a File.
func (f *File) View(use func([]byte) error) error {
	if err := f.reunite(); err != nil {
		return err
	}
	layout.RLock()
	defer layout.RUnlock()
	if f.store == nil {
		return os.ErrClosed
	}
	if f.size == 0 {
		return use(nil)
	}
	skip := f.offset % int64(os.Getpagesize())
	data, err := unix.Mmap(int(f.store.file.Fd()), f.offset-skip, int(skip+f.size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	return errors.Join(use(data[skip:]), unix.Munmap(data))
}

// OSFile returns a descriptor of exactly f's bytes, for kexec. It still
// belongs to f, and holds until f is closed or joined.
func (f *File) OSFile() (*os.File, error) {
	layout.Lock()
	defer layout.Unlock()
	if err := f.bootable(); err != nil {
		return nil, err
	}
	if f.isWholeKept() {
		return f.store.file, nil
	}
	if f.ownsEnd() {
		return f.store.file, f.store.truncate(f.size)
	}
	s, err := newStore("payload")
	if err != nil {
		return nil, err
	}
	if err := f.moveTo(s, 0); err != nil {
		return nil, errors.Join(err, s.closeIfUnused())
	}
	return s.file, nil
}

// Close frees the memory. Closing again, or closing nil or a slice, does nothing.
func (f *File) Close() error {
	if f == nil || f.whole != nil {
		return nil
	}
	layout.Lock()
	defer layout.Unlock()
	return errors.Join(f.dropPieces(), f.detach())
}

func (f *File) bootable() error {
	switch {
	case f.pieces != nil:
		return errSliced
	case f.store == nil:
		return os.ErrClosed
	case f.ScriptOnly:
		return ErrScriptOnly
	case f.Skipped:
		return ErrSkipped
	}
	return nil
}

// ownsEnd reports whether f starts its store and nothing in use lies past it.
func (f *File) ownsEnd() bool {
	return f.offset == 0 && !f.store.kept && !slices.ContainsFunc(f.store.views, func(v *File) bool { return v.offset+v.size > f.size })
}

// shared reports whether another File, or a later run, needs some of f's bytes.
func (f *File) shared() bool {
	return f.store.kept || slices.ContainsFunc(f.store.views, func(v *File) bool {
		return v != f && v.offset < f.offset+f.size && f.offset < v.offset+v.size
	})
}

func (f *File) attach(s *store, offset int64) {
	f.store, f.offset = s, offset
	s.views = append(s.views, f)
}

func (f *File) detach() error {
	s := f.store
	if s == nil {
		return nil
	}
	var err error
	if len(s.views) > 1 && !f.shared() {
		err = s.free(f.offset, f.size)
	}
	f.store = nil
	s.views = slices.DeleteFunc(s.views, func(v *File) bool { return v == f })
	return errors.Join(err, s.closeIfUnused())
}
