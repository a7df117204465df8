package payload

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// kexec reads whole files, so a range of a File has to move to a memory file of
// its own. A sliced File is therefore a list of pieces, each of which can move
// like any other File. It reads through them, and so no byte is held twice.

var errSliced = errors.New("a file whose parts have been offered for booting cannot also be booted whole")

// Slice returns a range of f as a File, without copying it. The name is for
// messages. The slice belongs to f, and holds until f is closed or viewed. It may
// be asked for again, but may not overlap another. f stays readable, wherever Join
// and OSFile move its slices.
func (f *File) Slice(name string, offset, size int64) (*File, error) {
	layout.Lock()
	defer layout.Unlock()
	switch {
	case offset < 0 || size <= 0 || size > f.size-offset:
		return nil, fmt.Errorf("%s lies outside the file", name)
	case f.whole != nil:
		return nil, fmt.Errorf("%s lies in a part of another file", name)
	case f.pieces == nil && f.store == nil:
		return nil, os.ErrClosed
	case f.pieces == nil:
		f.pieces = []*File{f.view(0, f.size)}
		if err := f.detach(); err != nil {
			return nil, err
		}
	}
	i := 0
	for ; offset >= f.pieces[i].size; i++ {
		offset -= f.pieces[i].size
	}
	old := f.pieces[i]
	switch rest := old.size - offset - size; {
	case old.whole != nil && offset == 0 && rest == 0:
		return old, nil
	case old.whole != nil || rest < 0:
		return nil, fmt.Errorf("%s overlaps another part of the file", name)
	case old.store == nil:
		return nil, os.ErrClosed
	default:
		slice := old.view(offset, size)
		slice.URL, slice.ScriptOnly, slice.whole, slice.name = f.URL, f.ScriptOnly, f, name
		f.pieces = slices.Replace(f.pieces, i, i+1, old.view(0, offset), slice, old.view(offset+size, rest))
		return slice, old.detach()
	}
}

// Whole returns the file that f is a slice of, or nil.
func (f *File) Whole() *File { return f.whole }

// SliceName returns the name that Slice was given, or "" if f is no slice.
func (f *File) SliceName() string { return f.name }

// view returns another File over a range of f's bytes.
func (f *File) view(offset, size int64) *File {
	v := &File{size: size}
	v.attach(f.store, f.offset+offset)
	return v
}

func (f *File) readPieces(p []byte, off int64) (n int, err error) {
	for _, piece := range f.pieces {
		if want := min(piece.size-off, int64(len(p)-n)); want > 0 {
			got, err := piece.readStore(p[n:n+int(want)], off)
			if n += got; err != nil {
				return n, err
			}
		}
		off = max(off-piece.size, 0)
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// reunite moves a sliced file's pieces back into one range, and ends its slices.
func (f *File) reunite() error {
	layout.Lock()
	defer layout.Unlock()
	if f.pieces == nil {
		return nil
	}
	s, err := newStore("payload")
	if err != nil {
		return err
	}
	var offset int64
	for _, piece := range f.pieces {
		if err = piece.bootable(); err == nil {
			err = piece.moveTo(s, offset)
		}
		if err != nil {
			return errors.Join(err, s.closeIfUnused())
		}
		offset += piece.size
	}
	f.attach(s, 0)
	return f.dropPieces()
}

func (f *File) dropPieces() (err error) {
	for _, piece := range f.pieces {
		err = errors.Join(err, piece.detach())
	}
	f.pieces = nil
	return err
}
