package efi

import (
	"encoding/binary"
	"errors"
	"slices"
	"unicode/utf16"
)

// A load option's attributes.
const (
	optionActive   = 0x1
	optionCategory = 0x1f00 // zero for what the boot manager tries by itself
)

// A loadOption is the value of a Boot#### variable.
type loadOption struct {
	attributes  uint32
	description string
	path        []node // where the program is
	target      string // all the paths and the program's arguments, as bytes
	arguments   string
}

type node struct {
	kind uint16
	data string
}

func parseLoadOption(data []byte) (loadOption, error) {
	const headerSize, nodeHeaderSize = 6, 4
	if len(data) < headerSize {
		return loadOption{}, errors.New("its header is cut off")
	}
	attributes, pathsSize := binary.LittleEndian.Uint32(data), int(binary.LittleEndian.Uint16(data[4:]))
	description := words(data[headerSize:])
	length := slices.Index(description, 0)
	if length < 0 {
		return loadOption{}, errors.New("its description does not end")
	}
	target := data[headerSize+2*(length+1):]
	if len(target) < pathsSize {
		return loadOption{}, errors.New("its device path is cut off")
	}
	option := loadOption{attributes: attributes, description: string(utf16.Decode(description[:length])), target: string(target)}
	option.arguments = option.target[pathsSize:]
	for rest := target[:pathsSize]; len(rest) >= nodeHeaderSize; {
		kind, size := binary.BigEndian.Uint16(rest), int(binary.LittleEndian.Uint16(rest[2:]))
		if size < nodeHeaderSize || size > len(rest) {
			return loadOption{}, errors.New("a node of its device path has a bad length")
		}
		if kind == nodeEnd {
			return option, nil
		}
		option.path, rest = append(option.path, node{kind, string(rest[nodeHeaderSize:size])}), rest[size:]
	}
	return loadOption{}, errors.New("its device path does not end")
}

// active reports whether the firmware tries the option by itself.
func (o loadOption) active() bool { return o.attributes&(optionActive|optionCategory) == optionActive }

func words(data []byte) []uint16 {
	list := make([]uint16, len(data)/2)
	for i := range list {
		list[i] = binary.LittleEndian.Uint16(data[2*i:])
	}
	return list
}
