// Package smbios reads the firmware's table that describes the machine.
package smbios

import (
	"bytes"
	"encoding/binary"
)

// TableFile is the table's path under /sys.
const TableFile = "firmware/dmi/tables/DMI"

// A Structure is one record of the table.
type Structure struct {
	// Fields is the formatted part, from its header on.
	Fields  []byte
	Strings [][]byte
}

// Type returns the kind of thing that s describes.
func (s Structure) Type() uint8 { return s.Fields[0] }

// Handle returns the number by which other structures refer to s.
func (s Structure) Handle() uint16 { return binary.LittleEndian.Uint16(s.Fields[2:]) }

// Text returns the string of a number, which counts from 1, or "".
func (s Structure) Text(number int) string {
	if number == 0 || number > len(s.Strings) {
		return ""
	}
	return string(s.Strings[number-1])
}

// Find returns a structure that matches, after skipping so many that do.
func Find(table []byte, skip int, matches func(Structure) bool) (Structure, bool) {
	const header = 4
	for len(table) >= header && table[1] >= header && int(table[1]) <= len(table) {
		s := Structure{Fields: table[:table[1]]}
		var tail []byte
		tail, table, _ = bytes.Cut(table[len(s.Fields):], []byte{0, 0})
		if !matches(s) {
			continue
		}
		if skip--; skip < 0 {
			s.Strings = bytes.Split(tail, []byte{0})
			return s, true
		}
	}
	return Structure{}, false
}
