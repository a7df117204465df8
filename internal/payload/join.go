package payload

import (
	"errors"
	"fmt"
	"math"
	"strings"
)

// An Initrd is one part of what the kernel unpacks as its first root.
type Initrd struct {
	File *File
	// Path, if set, wraps the file in a cpio archive under this name.
	Path string
	// Mode holds the wrapped file's permissions. Zero means 0644.
	Mode uint32
	// Mkdir is how many of Path's parent directories to create, innermost first.
	// Below zero means all.
	Mkdir int
}

// Split returns f's bytes before and from an offset, as two Files that must be
// closed. f stays whole, so a Join of them takes a copy.
func (f *File) Split(at int64) (head, tail *File, err error) {
	layout.Lock()
	defer layout.Unlock()
	if err := f.bootable(); err != nil {
		return nil, nil, err
	}
	head, tail = f.view(0, at), f.view(at, f.size-at)
	head.URL, tail.URL = f.URL, f.URL
	return head, tail, nil
}

// A placement is where a part goes, and what surrounds it.
type placement struct {
	file       *File
	offset     int64
	head, tail []byte
}

// JoinedSize returns the size of what Join would return, or why it would fail.
func JoinedSize(parts []Initrd) (int64, error) {
	layout.RLock()
	defer layout.RUnlock()
	_, size, err := place(parts)
	return size, err
}

// Join returns the parts as one initrd, or nil if there are none. It moves
// their bytes rather than copying them. The parts stay readable, and both they
// and the result must be closed.
func Join(parts []Initrd) (*File, error) {
	if len(parts) == 0 {
		return nil, nil
	}
	layout.Lock()
	defer layout.Unlock()
	places, size, err := place(parts)
	if err != nil {
		return nil, err
	}
	// The first part is usually the large one, and can stay where it is.
	first := places[0]
	s := first.file.store
	if first.offset == 0 && first.file.ownsEnd() {
		places = places[1:]
		err = s.truncate(first.file.size) // drop what an earlier Join left
	} else {
		s, err = newStore("the initrd")
	}
	if err != nil {
		return nil, err
	}
	joined := &File{size: size}
	joined.attach(s, 0)
	if err := fill(s, places, size); err != nil {
		return nil, errors.Join(fmt.Errorf("joining the initrds: %w", err), joined.detach())
	}
	return joined, nil
}

func fill(s *store, places []placement, size int64) error {
	if err := s.truncate(size); err != nil {
		return err
	}
	for _, p := range places {
		if err := s.writeAt(p.head, p.offset-int64(len(p.head))); err != nil {
			return err
		}
		if err := p.file.moveTo(s, p.offset); err != nil {
			return err
		}
		if err := s.writeAt(p.tail, p.offset+p.file.size); err != nil {
			return err
		}
	}
	return nil
}

func place(parts []Initrd) (places []placement, size int64, err error) {
	for i, part := range parts {
		if err := part.File.bootable(); err != nil {
			return nil, 0, err
		}
		p := placement{file: part.File}
		if part.Path != "" {
			if p.head, p.tail, err = wrap(part); err != nil {
				return nil, 0, err
			}
		}
		if i > 0 {
			// An archive starts at a multiple of four, and the kernel's LZ4
			// reader needs four zero bytes to see that its stream has ended.
			size += padding(size) + 4
		}
		p.offset = size + int64(len(p.head))
		size = p.offset + p.file.size + int64(len(p.tail))
		places = append(places, p)
	}
	return places, size, nil
}

func padding(n int64) int64 { return -n & 3 }

// wrap returns what goes before and after a file to make it a cpio archive.
func wrap(part Initrd) (head, tail []byte, err error) {
	const (
		regular, directory = 0o100000, 0o040000
		pathMax            = 4095
		trailer            = "TRAILER!!!"
	)
	names := strings.FieldsFunc(part.Path, func(r rune) bool { return r == '/' })
	name, size := strings.Join(names, "/"), part.File.size
	if name == "" || name == trailer || len(name) > pathMax || strings.Contains(name, "\x00") {
		return nil, nil, fmt.Errorf("%.200q cannot name a file in an initrd", part.Path)
	}
	if size > math.MaxUint32 {
		return nil, nil, &TooLargeError{What: fmt.Sprintf("%q", part.Path), Size: size, Limit: math.MaxUint32, Reason: "a file in an initrd may have"}
	}
	for depth := 1; depth < len(names); depth++ {
		if part.Mkdir < 0 || len(names)-depth <= part.Mkdir {
			head = appendHeader(head, strings.Join(names[:depth], "/"), directory|0o755, 0)
		}
	}
	mode := part.Mode & 0o7777
	if mode == 0 {
		mode = 0o644
	}
	tail = append(make([]byte, padding(size)), appendHeader(nil, trailer, 0, 0)...)
	return appendHeader(head, name, regular|mode, size), tail, nil
}

// appendHeader appends a "newc" header to b, whose length is a multiple of four.
func appendHeader(b []byte, name string, mode uint32, size int64) []byte {
	b = append(b, "070701"...)
	// Inode, mode, owner, group, links, time, size, two devices, name size, sum.
	for _, field := range []int64{0, int64(mode), 0, 0, 1, 0, size, 0, 0, 0, 0, int64(len(name) + 1), 0} {
		b = fmt.Appendf(b, "%08x", field)
	}
	b = append(append(b, name...), 0)
	return append(b, make([]byte, padding(int64(len(b))))...)
}
