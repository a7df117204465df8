// Package uki joins systemd's EFI stub, a kernel and an initramfs into one UEFI
// executable: a unified kernel image.
package uki

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// Image is what goes into a unified kernel image.
type Image struct {
	Stub, Kernel, Initrd []byte
	Arch                 string // as GOARCH spells it
	OSRelease            string // in the form of /etc/os-release
	Release              string // the kernel's
	// Cmdline, if not empty, is put in front of any load options. Under Secure Boot
	// those are dropped.
	Cmdline string
}

// Offsets within the PE headers.
const (
	signatureAt       = 0x3c // where the DOS header points to "PE"
	fileHeaderAt      = 4    // from the signature
	sectionHeaderSize = 40
	certificateTable  = 4 // among the data directories
)

var architectures = map[uint16]string{pe.IMAGE_FILE_MACHINE_AMD64: "amd64", pe.IMAGE_FILE_MACHINE_ARM64: "arm64"}

// Arch returns the architecture of a UEFI executable, as GOARCH spells it.
func Arch(executable []byte) (string, error) {
	_, _, arch, err := parse(executable)
	return arch, err
}

func parse(executable []byte) (*pe.File, *pe.OptionalHeader64, string, error) {
	if !bytes.HasPrefix(executable, []byte("MZ")) {
		return nil, nil, "", errors.New("not a UEFI executable")
	}
	file, err := pe.NewFile(bytes.NewReader(executable))
	if err != nil {
		return nil, nil, "", fmt.Errorf("not a whole UEFI executable: %w", err)
	}
	header, ok := file.OptionalHeader.(*pe.OptionalHeader64)
	if !ok || header.Subsystem != pe.IMAGE_SUBSYSTEM_EFI_APPLICATION || architectures[file.Machine] == "" {
		return nil, nil, "", errors.New("not a UEFI executable for amd64 or arm64")
	}
	for _, s := range file.Sections {
		if int64(s.Offset)+int64(s.Size) > int64(len(executable)) {
			return nil, nil, "", errors.New("not a whole UEFI executable: it is cut off")
		}
	}
	return file, header, architectures[file.Machine], nil
}

type section struct {
	name    string
	content []byte
}

// Build returns the executable, unsigned. It has no gaps and nothing after its
// last section, so that signers and firmware hash the same bytes.
func Build(image Image) ([]byte, error) {
	for _, part := range []section{{"stub", image.Stub}, {"kernel", image.Kernel}} {
		if arch, err := Arch(part.content); err != nil {
			return nil, fmt.Errorf("the %s is %w", part.name, err)
		} else if arch != image.Arch {
			return nil, fmt.Errorf("the %s is for %s, but the image is for %s", part.name, arch, image.Arch)
		}
	}
	// The kernel comes last, since old stubs let it grow in place.
	sections := []section{
		{".osrel", []byte(image.OSRelease)}, {".cmdline", []byte(image.Cmdline)},
		{".uname", []byte(image.Release)}, {".initrd", image.Initrd}, {".linux", image.Kernel},
	}
	return appendSections(image, slices.DeleteFunc(sections, func(s section) bool { return len(s.content) == 0 }))
}

func appendSections(image Image, sections []section) ([]byte, error) {
	const page = 4096
	stub := image.Stub
	file, header, _, err := parse(stub)
	if err != nil {
		return nil, err
	}
	alignment := max(header.SectionAlignment, page)
	if image.Cmdline != "" {
		at := roundUp(int(header.SizeOfImage), alignment)
		code, err := entrySection(image.Arch, image.Cmdline, int64(header.AddressOfEntryPoint)-int64(at))
		if err != nil {
			return nil, err
		}
		sections, header.AddressOfEntryPoint = slices.Insert(sections, 0, section{entryName, code}), uint32(at)
	}
	le := binary.LittleEndian
	headersAt := int(le.Uint32(stub[signatureAt:])) + fileHeaderAt
	tableEnd := headersAt + binary.Size(file.FileHeader) + int(file.SizeOfOptionalHeader) + len(file.Sections)*sectionHeaderSize
	end := 0
	for _, s := range file.Sections {
		end = max(end, int(s.Offset+s.Size))
	}
	const largestAlignment = 1 << 16
	switch {
	case file.Section(".linux") != nil:
		return nil, errors.New("the stub already holds a kernel")
	case tableEnd+len(sections)*sectionHeaderSize > min(int(header.SizeOfHeaders), end):
		return nil, errors.New("the stub has no room for more sections; is it systemd's?")
	case header.FileAlignment-1 >= largestAlignment, header.SectionAlignment-1 >= largestAlignment:
		return nil, errors.New("the stub's alignment is not valid")
	}

	// What follows the stub's sections is its symbols and any signature.
	out := slices.Clone(stub[:end])
	file.PointerToSymbolTable, file.NumberOfSymbols = 0, 0
	header.DataDirectory[certificateTable], header.CheckSum = pe.DataDirectory{}, 0

	pad := func() { out = append(out, make([]byte, roundUp(len(out), header.FileAlignment)-len(out))...) }
	pad()
	var table []pe.SectionHeader32
	address := int(header.SizeOfImage)
	for _, s := range sections {
		address = roundUp(address, alignment)
		entry := pe.SectionHeader32{
			VirtualAddress: uint32(address), VirtualSize: uint32(len(s.content)), PointerToRawData: uint32(len(out)),
			Characteristics: pe.IMAGE_SCN_CNT_INITIALIZED_DATA | pe.IMAGE_SCN_MEM_READ,
		}
		copy(entry.Name[:], s.name)
		out = append(out, s.content...)
		pad()
		entry.SizeOfRawData = uint32(len(out)) - entry.PointerToRawData
		if s.name == entryName {
			entry.Characteristics = pe.IMAGE_SCN_CNT_CODE | pe.IMAGE_SCN_MEM_READ | pe.IMAGE_SCN_MEM_EXECUTE
			header.SizeOfCode += entry.SizeOfRawData
		} else {
			header.SizeOfInitializedData += entry.SizeOfRawData
		}
		table = append(table, entry)
		address += len(s.content)
	}
	if address = roundUp(address, header.SectionAlignment); address > math.MaxInt32 {
		return nil, errors.New("a UEFI executable must be under 2 GiB")
	}
	header.SizeOfImage = uint32(address)
	file.NumberOfSections += uint16(len(table))

	var headers bytes.Buffer
	err = errors.Join(binary.Write(&headers, le, file.FileHeader), binary.Write(&headers, le, header))
	copy(out[headersAt:tableEnd-len(file.Sections)*sectionHeaderSize], headers.Bytes())
	_, tableErr := binary.Encode(out[tableEnd:], le, table)
	return out, errors.Join(err, tableErr)
}

func roundUp(n int, unit uint32) int { return (n + int(unit) - 1) / int(unit) * int(unit) }
