// Package sample makes small files with the headers of real kernels and UEFI
// programs, for tests. None of them can be started.
package sample

import (
	"encoding/binary"
	"runtime"
)

var le = binary.LittleEndian

// Size is the length of a sample, before what the caller adds.
const Size = 4096

// The PE machine types.
const (
	AMD64 = 0x8664
	ARM64 = 0xaa64
)

// EFI returns a UEFI program with one section, which ends in body.
func EFI(machine uint16, section, body string) []byte {
	const header, optional, optionalSize = 0x40, 0x58, 0xa0
	b := append(make([]byte, Size), body...)
	copy(b, "MZ")
	le.PutUint32(b[0x3c:], header)
	copy(b[header:], "PE")
	le.PutUint16(b[header+4:], machine)
	le.PutUint16(b[header+6:], 1)
	le.PutUint16(b[header+20:], optionalSize)
	le.PutUint16(b[optional:], 0x20b)
	le.PutUint32(b[optional+36:], 512)  // the alignment of sections
	le.PutUint32(b[optional+60:], 1024) // the size of the headers
	le.PutUint32(b[optional+108:], 6)
	table := b[optional+optionalSize:]
	copy(table, section)
	le.PutUint32(table[16:], uint32(len(b)-1024))
	le.PutUint32(table[20:], 1024)
	return b
}

// Unified returns a unified kernel image with these sections, each given as a
// name and then its content.
func Unified(sections ...string) []byte {
	const count, table, headerSize, alignment = 0x46, 0xf8, 40, 512
	b := EFI(AMD64, ".text", "")
	le.PutUint16(b[count:], uint16(1+len(sections)/2))
	for i := 0; i < len(sections); i += 2 {
		header, size := b[table+headerSize*(1+i/2):], len(sections[i+1])
		padding := -size & (alignment - 1)
		copy(header, sections[i])
		le.PutUint32(header[8:], uint32(size))
		le.PutUint32(header[16:], uint32(size+padding))
		le.PutUint32(header[20:], uint32(len(b)))
		b = append(append(b, sections[i+1]...), make([]byte, padding)...)
	}
	return b
}

// Signed returns a sample with 64 more bytes, where a signature goes.
func Signed(b []byte) []byte {
	const entry, size = 0xe8, 64
	signed := append(append([]byte{}, b...), make([]byte, size)...)
	le.PutUint32(signed[entry:], uint32(len(b)))
	le.PutUint32(signed[entry+4:], size)
	return signed
}

// BzImage returns an amd64 kernel that takes up 64 MiB once loaded.
func BzImage() []byte {
	b := EFI(AMD64, ".text", "")
	b[0x1f1] = 1
	le.PutUint32(b[0x1f4:], (Size-1024)/16)
	copy(b[0x1fe:], "\x55\xaa\xeb\x6aHdrS\x0f\x02")
	b[0x211], b[0x236] = 1, 0x7f
	le.PutUint32(b[0x238:], 2047)
	le.PutUint32(b[0x260:], 64<<20)
	return b
}

// Versioned returns a BzImage whose header holds a version, such as
// "6.1.0 (user@host) #1 SMP".
func Versioned(version string) []byte {
	b := BzImage()
	le.PutUint16(b[0x20e:], 0x100)
	copy(b[0x300:], version)
	return b
}

// Image returns an arm64 kernel that takes up 32 MiB once loaded.
func Image() []byte {
	b := EFI(ARM64, ".text", "")
	le.PutUint64(b[16:], 32<<20)
	copy(b[0x38:], "ARM\x64")
	return b
}

// Zboot returns an arm64 EFI zboot kernel around data that method has packed.
func Zboot(method string, packed []byte) []byte {
	b := EFI(ARM64, ".text", string(packed)+"size")
	copy(b[4:], "zimg")
	le.PutUint32(b[8:], Size)
	le.PutUint32(b[12:], uint32(len(packed)))
	copy(b[24:], method)
	return b
}

// Native returns a kernel for this machine's architecture.
func Native() []byte {
	if runtime.GOARCH == "arm64" {
		return Image()
	}
	return BzImage()
}
