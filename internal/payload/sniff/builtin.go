package sniff

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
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
	h := readHead(io.NewSectionReader(r, 0, HeadSize), HeadSize)
	_, ok := parsePE(h)
	return ok && biosLoader(h) == Unknown
}

// SectionText returns the text at the start of a UEFI program's section, or "".
func SectionText(r io.ReaderAt, name string) string {
	const memorySizeAt, sizeAt, offsetAt, headerSize = 8, 16, 20, 40
	pe, _ := parsePE(readHead(io.NewSectionReader(r, 0, HeadSize), HeadSize))
	i := slices.Index(pe.sections, name)
	if i < 0 {
		return ""
	}
	header := pe.table[i*headerSize:]
	size := min(header.number(sizeAt, 4), cmp.Or(header.number(memorySizeAt, 4), HeadSize))
	return readHead(io.NewSectionReader(r, header.number(offsetAt, 4), size), HeadSize).name(0, HeadSize)
}

// IsSystemdBoot reports whether a file is that boot loader.
func IsSystemdBoot(r io.ReaderAt) bool {
	return strings.Contains(SectionText(r, ".sdmagic"), "LoaderInfo: systemd-boot ")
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
