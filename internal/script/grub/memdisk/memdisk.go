// Package memdisk reads the memory disk that grub-mkimage -m builds into GRUB.
//
// grub-mkstandalone writes a tar archive. Debian 12's signed builds have a FAT file
// system, and those of Debian 13 and Red Hat a SquashFS.
package memdisk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// A File is a file or a folder on the disk.
type File struct {
	IsDir bool
	Size  int64
	// Content yields the file's bytes, once.
	Content io.Reader
}

var errDamaged = errors.New("the memory disk is damaged")

// Find looks a path up. The error is fs.ErrNotExist if the disk is sound, and lacks it.
func Find(disk *io.SectionReader, name string) (File, error) {
	d := &image{SectionReader: disk}
	var find func(d *image, name string) (File, bool)
	switch head := d.read(0, min(512, disk.Size())); {
	case head.has(257, "ustar"):
		find = findInTar
	case head.has(0, "070701"):
		find = findInCPIO
	case head.has(0, "hsqs"):
		find = findInSquashFS
	case head.has(510, "\x55\xaa") && (head.has(54, "FAT") || head.has(82, "FAT")):
		find = findInFAT
	default:
		return File{}, fmt.Errorf("%w: the memory disk is not tar, cpio, FAT or SquashFS", errors.ErrUnsupported)
	}
	if name = clean(name); name == "" {
		return File{IsDir: true}, nil
	}
	f, found := find(d, name)
	switch {
	case d.err != nil:
		return File{}, d.err
	case !found:
		return File{}, fs.ErrNotExist
	}
	return f, nil
}

func clean(name string) string { return strings.TrimPrefix(path.Clean("/"+name), "/") }

// An image keeps the first error in reading it. After that, it reads as zeros.
type image struct {
	*io.SectionReader
	err error
}

// check notes damage unless ok, and reports whether there has been none.
func (d *image) check(ok bool) bool {
	if !ok && d.err == nil {
		d.err = errDamaged
	}
	return d.err == nil
}

// maxRead bounds a table, a folder or a block.
const maxRead = 4 << 20

func (d *image) read(offset, size int64) record {
	if !d.check(0 <= size && size <= maxRead) {
		return nil
	}
	b := make(record, size)
	if _, err := io.ReadFull(d.section(offset, size), b); !d.check(err == nil) {
		return nil
	}
	return b
}

func (d *image) section(offset, size int64) io.Reader {
	if !d.check(0 <= offset && 0 <= size && size <= d.Size()-offset) {
		return bytes.NewReader(nil)
	}
	return io.NewSectionReader(d, offset, size)
}

// blocks is a file's content, which next yields a piece at a time.
type blocks struct {
	disk  *image
	next  func() record
	left  int64
	piece record
}

func (b *blocks) Read(p []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	if len(b.piece) == 0 {
		if b.piece = b.next(); !b.disk.check(len(b.piece) > 0) {
			return 0, b.disk.err
		}
	}
	n := copy(p[:min(int64(len(p)), b.left)], b.piece)
	b.piece, b.left = b.piece[n:], b.left-int64(n)
	return n, nil
}

// A record is a piece of the disk. Past its end, it reads as zeros.
type record []byte

func (r record) from(offset int64) record { return r[min(offset, int64(len(r))):] }

func (r record) cut(offset, size int64) record {
	return r.from(offset)[:min(size, int64(len(r.from(offset))))]
}

func (r record) has(offset int64, magic string) bool {
	return bytes.HasPrefix(r.from(offset), []byte(magic))
}

// number reads a little-endian field of up to seven bytes.
func (r record) number(offset, size int64) (n int64) {
	for i, b := range r.cut(offset, size) {
		n |= int64(b) << (8 * i)
	}
	return n
}

// text reads a field that NULs end or pad.
func (r record) text(offset, size int64) string {
	text, _, _ := strings.Cut(string(r.cut(offset, size)), "\x00")
	return text
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// notLink refuses a link, which must not pass for an empty file or a missing one.
func (d *image) notLink(isLink bool) bool {
	if isLink && d.err == nil {
		d.err = fmt.Errorf("%w: the name is a link on the memory disk", errors.ErrUnsupported)
	}
	return !isLink
}
