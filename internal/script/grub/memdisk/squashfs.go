package memdisk

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ulikunitz/xz"
)

// The kinds of inode that are read.
const squashDir, squashFile, squashLongDir, squashLongFile = 1, 2, 8, 9

// metadataSize is that of a block of inodes or of folders, once it is unpacked.
const metadataSize = 8 << 10

type squashFS struct {
	*image
	method, blockSize          int64
	inodes, folders, fragments int64 // where these tables start
}

func findInSquashFS(d *image, name string) (File, bool) {
	super := d.read(0, 96)
	s := squashFS{d, super.number(20, 2), super.number(12, 4), super.number(64, 7), super.number(72, 7), super.number(80, 7)}
	if !d.check(4<<10 <= s.blockSize && s.blockSize <= 1<<20) {
		return File{}, false
	}
	inode := s.metadata(s.inodes+super.number(34, 4), super.number(32, 2))
	for part := range strings.SplitSeq(name, "/") {
		if inode = s.lookUp(inode, part); inode == nil {
			return File{}, false
		}
	}
	switch kind := inode(16).number(0, 2); kind {
	case squashDir, squashLongDir:
		return File{IsDir: true}, true
	case squashFile:
		h := inode(16)
		return s.file(h.number(0, 4), h.number(12, 4), h.number(4, 4), h.number(8, 4), inode), true
	case squashLongFile:
		h := inode(40)
		return s.file(h.number(0, 7), h.number(8, 7), h.number(28, 4), h.number(32, 4), inode), true
	}
	return File{}, d.notLink(true)
}

// A table yields the next so many bytes of some metadata.
type table func(size int64) record

// metadata returns the table that starts at an offset into a packed block.
func (s squashFS) metadata(block, offset int64) table {
	const stored = 1 << 15
	var unread record
	next := func(size int64) record {
		for int64(len(unread)) < size && s.err == nil {
			header := s.read(block, 2).number(0, 2)
			more := s.unpack(block+2, header&^stored, header&stored != 0, metadataSize)
			s.check(len(more) > 0)
			unread, block = append(unread, more...), block+2+header&^stored
		}
		defer func() { unread = unread.from(size) }()
		return unread.cut(0, size)
	}
	next(offset)
	return next
}

// lookUp returns the inode of a name in a folder, or nil.
func (s squashFS) lookUp(inode table, name string) table {
	const dots = 3 // a folder's size counts . and .., which it does not list
	var listing table
	var left int64
	switch inode(16).number(0, 2) {
	case squashDir:
		h := inode(16)
		listing, left = s.metadata(s.folders+h.number(0, 4), h.number(10, 2)), h.number(8, 2)-dots
	case squashLongDir:
		h := inode(24)
		listing, left = s.metadata(s.folders+h.number(8, 4), h.number(18, 2)), h.number(4, 4)-dots
	}
	for left > 0 && s.check(left <= maxRead) {
		header := listing(12)
		left -= 12
		for n := header.number(0, 4); n >= 0 && s.check(left > 0); n-- {
			entry := listing(8)
			size := entry.number(6, 2) + 1
			if left -= 8 + size; string(listing(size)) == name {
				return s.metadata(s.inodes+header.number(4, 4), entry.number(0, 2))
			}
		}
	}
	return nil
}

// file returns a file whose blocks start at a place, and have the given sizes. Its
// end may lie in a fragment, which is a block that files share.
func (s squashFS) file(at, size, fragment, offset int64, sizes table) File {
	const noFragment, fragmentSize, stored = 1<<32 - 1, 16, 1 << 24
	block := func(at, size int64) record { return s.unpack(at, size&^stored, size&stored != 0, s.blockSize) }
	content := &blocks{disk: s.image, left: size}
	content.next = func() record {
		if fragment != noFragment && content.left < s.blockSize {
			place := fragment * fragmentSize
			entry := s.metadata(s.read(s.fragments+place/metadataSize*8, 8).number(0, 7), place%metadataSize)(fragmentSize)
			tail := block(entry.number(0, 7), entry.number(8, 4)).cut(offset, content.left)
			s.check(int64(len(tail)) == content.left)
			return tail
		}
		packed := sizes(4).number(0, 4)
		if packed == 0 { // a hole
			return make(record, s.blockSize)
		}
		defer func() { at += packed &^ stored }()
		return block(at, packed)
	}
	return File{Size: size, Content: content}
}

// unpack returns a block, which may have at most so many bytes.
func (s squashFS) unpack(at, size int64, stored bool, most int64) record {
	const byZlib, byXZ = 1, 4
	packed := s.read(at, size)
	if stored || s.err != nil {
		return packed
	}
	var r io.Reader
	var err error
	switch s.method {
	case byZlib:
		r, err = zlib.NewReader(bytes.NewReader(packed))
	case byXZ:
		if !s.check(hasSmallDictionary(packed)) {
			return nil
		}
		r, err = xz.ReaderConfig{DictCap: metadataSize, SingleStream: true}.NewReader(bytes.NewReader(packed))
	default:
		s.err = fmt.Errorf("%w: the memory disk's SquashFS is packed with neither gzip nor xz", errors.ErrUnsupported)
		return nil
	}
	var plain []byte
	if err == nil {
		plain, err = io.ReadAll(io.LimitReader(r, most))
	}
	s.check(err == nil)
	return plain
}

// hasSmallDictionary reports whether an xz stream starts with LZMA2 alone, and a
// dictionary no larger than the largest block. The decoder allocates what it is told to.
func hasSmallDictionary(stream record) bool {
	const blockHeader, lzma2, oneMiB = 12, "\x21\x01", 16
	header := stream.cut(blockHeader, 4*(stream.number(blockHeader, 1)+1))
	_, size, found := bytes.Cut(header[:max(len(header)-4, 0)], []byte(lzma2))
	return found && len(size) > 0 && size[0] <= oneMiB
}
