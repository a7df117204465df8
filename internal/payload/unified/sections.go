package unified

import (
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

// A section is the place of a section's content in the file.
type section struct {
	offset, size int64
	// padded means that size was rounded up: the header gives only the size in
	// the file and the size in memory, and neither is the content's.
	padded bool
}

// sectionTable reads a UEFI program's section headers. pe.NewFile would also
// load the symbols, and fails where a tool has left a stale pointer to them.
// Firmware ignores that pointer.
func sectionTable(file *io.SectionReader) ([]pe.SectionHeader32, error) {
	const pointerToSignature, signatureSize = 0x3c, 4
	var (
		signature uint32
		header    pe.FileHeader
		err       error
	)
	read := func(offset int64, data any) {
		if err == nil {
			err = binary.Read(io.NewSectionReader(file, offset, file.Size()), binary.LittleEndian, data)
		}
	}
	read(pointerToSignature, &signature)
	headerAt := int64(signature) + signatureSize
	read(headerAt, &header)
	table := make([]pe.SectionHeader32, header.NumberOfSections)
	read(headerAt+int64(binary.Size(header))+int64(header.SizeOfOptionalHeader), table)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, damaged("its headers are cut off")
	}
	for _, s := range table {
		if end := int64(s.PointerToRawData) + int64(min(s.SizeOfRawData, s.VirtualSize)); s.SizeOfRawData > 0 && end > file.Size() {
			return nil, damaged(fmt.Sprintf("it has %d bytes, and its section %q ends at %d", file.Size(), nameOf(s), end))
		}
	}
	return table, err
}

func nameOf(s pe.SectionHeader32) string { return strings.TrimRight(string(s.Name[:]), "\x00") }

// sectionsOf returns one profile's sections by name, and the number of profiles.
// Each .profile section begins a profile. Those before the first are the base,
// which a profile's own sections replace. Within either, the first of a name counts.
func sectionsOf(table []pe.SectionHeader32, profile int) (sections map[string]section, profiles int) {
	sections = map[string]section{}
	var seen map[string]bool
	for _, s := range table {
		name := nameOf(s)
		if name == ".profile" {
			profiles++
		}
		if name == ".profile" || seen == nil {
			seen = map[string]bool{}
		}
		if !seen[name] && (profiles == 0 || profiles-1 == profile) {
			seen[name] = true
			sections[name] = section{int64(s.PointerToRawData), int64(min(s.SizeOfRawData, s.VirtualSize)), s.VirtualSize > s.SizeOfRawData}
		}
	}
	return sections, max(profiles, 1)
}
