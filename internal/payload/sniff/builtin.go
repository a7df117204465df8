package sniff

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/ulikunitz/xz/lzma"
)

// This file reads what was built into a boot loader. None of it is ever an
// error: what cannot be read is not there.

// MaxLoader is how much of a boot loader is read, before and after unpacking.
const MaxLoader = 16 << 20

func readLoader(r io.ReaderAt, size int64) head {
	return readHead(io.NewSectionReader(r, 0, size), int(min(size, MaxLoader)))
}

// IsUEFI reports whether a file is a program for UEFI and not for BIOS.
func IsUEFI(r io.ReaderAt) bool {
	h := readHead(io.NewSectionReader(r, 0, headSize), headSize)
	_, ok := parsePE(h)
	return ok && biosLoader(h) == Unknown
}

// A GRUBBuild is what grub-mkimage has put into a GRUB binary.
type GRUBBuild struct {
	Prefix string
	// Early is the config that runs before any is looked for.
	Early string
	// Standalone is the config that grub-mkstandalone has put on the memory disk.
	Standalone string
	// OwnFolderFirst marks Red Hat's builds, which look for their config beside
	// themselves before they look in the prefix.
	OwnFolderFirst bool
}

// ReadGRUB returns what a GRUB binary holds, and whether that could be read.
func ReadGRUB(r io.ReaderAt, size int64) (GRUBBuild, bool) {
	image := readLoader(r, size)
	if biosLoader(image) == GRUB {
		image = unpackGRUB(image)
	}
	// The code that looks for the table holds its magic number too. The table's
	// header gives its own length next, in a word of 32 or of 64 bits.
	for _, layout := range []struct {
		start          string
		sizeAt, length int64
	}{{"mimg\x0c\x00\x00\x00", 8, 12}, {"mimg\x00\x00\x00\x00\x18\x00\x00\x00\x00\x00\x00\x00", 16, 24}} {
		at := bytes.Index(image, []byte(layout.start))
		if at < 0 {
			continue
		}
		table := image[at:]
		if end := table.number(layout.sizeAt, 4); layout.length <= end && end <= int64(len(table)) {
			build, ok := readGRUBRecords(table[layout.length:end])
			build.OwnFolderFirst = ok && image[:at].contains("fw_path\x00")
			return build, ok
		}
	}
	return GRUBBuild{}, false
}

// readGRUBRecords reads records of a type, a size that includes these two, and data.
func readGRUBRecords(records head) (build GRUBBuild, ok bool) {
	const header, memdisk, early, prefix = 8, 1, 2, 3
	for len(records) > 0 {
		size := records.number(4, 4)
		if size < header || size > int64(len(records)) {
			return GRUBBuild{}, false
		}
		switch records.number(0, 4) {
		case memdisk:
			build.Standalone = tarMember(records[header:size], "boot/grub/grub.cfg")
		case early:
			build.Early = records.name(header, int(size-header))
		case prefix:
			build.Prefix = records.name(header, int(size-header))
		}
		records = records[size:]
	}
	return build, true
}

// tarMember returns the text of a file in a tar archive, or "".
func tarMember(archive head, name string) string {
	const block, nameSize, sizeAt, sizeDigits, magicAt = 512, 100, 124, 11, 257
	for archive.has(magicAt, "ustar") {
		size, err := strconv.ParseUint(archive.name(sizeAt, sizeDigits), 8, 31)
		if err != nil || block+int(size) > len(archive) {
			break
		}
		if strings.TrimLeft(archive.name(0, nameSize), "./") == name {
			return archive.name(block, int(size))
		}
		archive = archive.from(block + (int64(size)+block-1)/block*block)
	}
	return ""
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

// unpackLZMA unpacks a bare LZMA stream, or returns nothing. A negative size
// means that the stream marks its own end.
func unpackLZMA(stream []byte, p lzma.Properties, size int64) head {
	const dictionary = 8 << 20 // the largest that either loader packs with
	header := binary.LittleEndian.AppendUint32([]byte{p.Code()}, dictionary)
	header = binary.LittleEndian.AppendUint64(header, uint64(size))
	r, err := lzma.NewReader(io.MultiReader(bytes.NewReader(header), bytes.NewReader(stream)))
	if err != nil {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(r, MaxLoader))
	if err != nil {
		return nil
	}
	return data
}

// ReadIPXEScript returns the script that is built into an iPXE binary, or "".
func ReadIPXEScript(r io.ReaderAt, size int64) string {
	image := readLoader(r, size)
	pe, _ := parsePE(image)
	if biosLoader(image) == IPXE {
		image, pe = unpackIPXE(image), program{}
	}
	at := findScript(image)
	if at < 0 {
		return ""
	}
	// Only newer builds end the script with a NUL. In all of them, a word with
	// its address is followed by one with its length.
	script := image.name(at, len(image))
	for _, word := range []int64{4, 8} {
		address := binary.LittleEndian.AppendUint64(nil, uint64(pe.address(at)))[:word]
		for i := int64(0); i < int64(len(image)); i += word {
			if !bytes.HasPrefix(image[i:], address) {
				continue
			}
			if length := image.number(i+word, 4); int64(len("#!ipxe")) < length && length <= int64(len(script)) {
				return script[:length]
			}
		}
	}
	return script
}

// findScript returns the offset of the first iPXE script, or -1. Every build also
// holds the bare first line, to know scripts by.
func findScript(image head) int64 {
	for at := int64(0); ; at++ {
		next := bytes.Index(image.from(at), []byte("#!"))
		if next < 0 {
			return -1
		}
		at += int64(next)
		if line := image.name(at, len("#!ipxe ")); len(line) == len("#!ipxe ") && slices.Contains([]string{"#!ipxe", "#!gpxe"}, strings.TrimSpace(line)) {
			return at
		}
	}
}

// address returns where a byte of the file is once the program has been loaded.
func (pe program) address(offset int64) int64 {
	const addressAt, sizeAt, offsetAt, headerSize = 12, 16, 20, 40
	for header := range slices.Chunk(pe.table, headerSize) {
		if into := offset - header.number(offsetAt, 4); 0 <= into && into < header.number(sizeAt, 4) {
			return header.number(addressAt, 4) + into
		}
	}
	return offset
}

// unpackIPXE unpacks the last block of an image for BIOS, which has the program
// and its data. A block is a length, an LZMA stream and a checksum. The filter
// that iPXE runs over its jumps first is not undone, as it leaves text alone.
func unpackIPXE(image head) head {
	const (
		word = 4
		// Only padding follows the block.
		mostPadding = 4096
		// A checksum is tried only so often, whatever the file holds.
		mostTries = 16
	)
	for at, tries := int64(0), 0; at < int64(len(image)) && tries < mostTries; at++ {
		length, block := image.number(at, word), image.from(at+word)
		if after := int64(len(block)) - length; length <= mostPadding || after < 0 || after > mostPadding || block[0] != 0 {
			continue
		}
		if stream := block[:length-word]; int64(^crc32.ChecksumIEEE(stream)) == block.number(length-word, word) {
			return unpackLZMA(stream, lzma.Properties{LC: 2}, -1)
		}
		tries++
	}
	return nil
}
