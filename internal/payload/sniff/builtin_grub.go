package sniff

import (
	"bytes"
	"io"
	"slices"

	"github.com/ulikunitz/xz/lzma"
)

// A GRUBBuild is what grub-mkimage has put into a GRUB binary.
type GRUBBuild struct {
	Prefix string
	// Early is the config that runs before any is looked for.
	Early string
	// Memdisk is the memory disk, or nil. It may read from the binary.
	Memdisk *io.SectionReader
	// SBAT names the vendor and the version, as CSV. Only builds for Secure Boot have it.
	SBAT string
	// Code is GRUB's kernel, and the modules that are built in.
	Code []byte
}

// Mentions reports whether the code holds the name of a function or a variable.
func (b GRUBBuild) Mentions(name string) bool { return head(b.Code).contains(name + "\x00") }

// ReadGRUB returns what a GRUB binary holds, and whether that could be read.
func ReadGRUB(r io.ReaderAt, size int64) (GRUBBuild, bool) {
	image := readLoader(r, size)
	if biosLoader(image) == GRUB {
		image = unpackGRUB(image)
		r, size = bytes.NewReader(image), int64(len(image))
	}
	// The code that looks for the table holds its magic number too. The table's
	// header gives its own length next, in a word of 32 or of 64 bits.
	for _, layout := range []struct {
		start          string
		sizeAt, length int64
	}{{"mimg\x0c\x00\x00\x00", 8, 12}, {"mimg\x00\x00\x00\x00\x18\x00\x00\x00\x00\x00\x00\x00", 16, 24}} {
		at := int64(bytes.Index(image, []byte(layout.start)))
		if at < 0 {
			continue
		}
		if end := image.number(at+layout.sizeAt, 4); layout.length <= end && end <= size-at {
			build := GRUBBuild{Code: slices.Clone(image[:at]), SBAT: SectionText(r, ".sbat")}
			if !build.readRecords(io.NewSectionReader(r, at+layout.length, end-layout.length)) {
				break
			}
			return build, true
		}
	}
	return GRUBBuild{}, false
}

// readRecords reads records of a type, a size that includes these two, and data.
func (b *GRUBBuild) readRecords(records *io.SectionReader) (ok bool) {
	const header, module, memdisk, early, prefix, most = 8, 0, 1, 2, 3, 4096
	for at, n := int64(0), 0; at < records.Size(); n++ {
		h := readHead(io.NewSectionReader(records, at, header), header)
		size := h.number(4, 4)
		if size < header || size > records.Size()-at || n == most {
			return false
		}
		data := io.NewSectionReader(records, at+header, size-header)
		switch h.number(0, 4) {
		case module:
			b.Code = append(b.Code, readLoader(data, min(data.Size(), int64(MaxLoader-len(b.Code))))...)
		case memdisk:
			b.Memdisk = data
		case early:
			b.Early = readLoader(data, data.Size()).name(0, MaxLoader)
		case prefix:
			b.Prefix = readLoader(data, data.Size()).name(0, MaxLoader)
		}
		at += size
	}
	return true
}

// unpackGRUB unpacks an image for BIOS. That is two stubs, a decompressor whose
// header gives the sizes, and the packed data.
func unpackGRUB(image head) head {
	const stubs, packedSizeAt, sizeAt = 1536, 8, 12
	packed, size := image.number(stubs+packedSizeAt, 4), image.number(stubs+sizeAt, 4)
	if packed > int64(len(image)) {
		return nil
	}
	return unpackLZMA(image[int64(len(image))-packed:], lzma.Properties{LC: 3, PB: 2}, size)
}
