package efi

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"unicode/utf16"
)

// A load option's attributes.
const (
	optionActive   = 0x1
	optionCategory = 0x1f00 // zero for what the boot manager tries by itself
)

// The kinds of device path node, as type<<8 | subtype.
const (
	nodeVendorHardware = 0x0104
	nodeInfiniBand     = 0x0309
	nodeVendorMessage  = 0x030a
	nodeMAC            = 0x030b
	nodeIPv4           = 0x030c
	nodeIPv6           = 0x030d
	nodeISCSI          = 0x0313
	nodeURI            = 0x0318
	nodeNVMeOverFabric = 0x0322
	nodeFirmwareFile   = 0x0406
	nodeLegacy         = 0x0501
	nodeEnd            = 0x7fff

	// legacyNetwork starts the data of a legacy node that is for a network card.
	legacyNetwork = "\x06\x00"
)

// A loadOption is the value of a Boot#### variable.
type loadOption struct {
	attributes  uint32
	description string
	path        []node // where the program is
	target      string // all the paths and the program's arguments, as bytes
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

// bootsDisk reports whether the option is one that local-boot may start. A
// program in the firmware, such as its shell, would leave the node waiting.
func (o loadOption) bootsDisk() bool {
	return o.active() && !o.bootsNetwork() && !o.has(nodeFirmwareFile)
}

func (o loadOption) bootsNetwork() bool {
	switch {
	case o.has(nodeISCSI, nodeNVMeOverFabric): // a disk, though it is reached by the network
		return false
	case o.has(nodeMAC, nodeInfiniBand, nodeIPv4, nodeIPv6, nodeURI):
		return true
	case len(o.path) != 1:
		return false
	case o.has(nodeLegacy):
		return strings.HasPrefix(o.path[0].data, legacyNetwork)
	}
	// A path that is private to the vendor leaves only the description to go by.
	name := strings.ToUpper(o.description)
	return o.has(nodeVendorHardware, nodeVendorMessage) &&
		(strings.Contains(name, "PXE") || strings.Contains(name, "HTTP") || strings.Contains(name, "NETWORK"))
}

func (o loadOption) has(kinds ...uint16) bool {
	return slices.ContainsFunc(o.path, func(n node) bool { return slices.Contains(kinds, n.kind) })
}

func words(data []byte) []uint16 {
	list := make([]uint16, len(data)/2)
	for i := range list {
		list[i] = binary.LittleEndian.Uint16(data[2*i:])
	}
	return list
}
