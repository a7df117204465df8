package efi

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/disk"
	"github.com/ibboot/ibboot/internal/text"
)

// An Entry is a Boot#### variable.
type Entry struct {
	Number      uint16
	Description string
	// Partition is the UUID of the one that the entry names, or "".
	Partition string
	// Place has no Route unless the entry's path may lead to a local disk.
	Place disk.Place
	// File is the program's path, or "" for that of removable media.
	File      string
	Arguments []byte

	doubtful bool // it only may be for a disk
	cards    int  // network entries between the current one and this
}

func newEntry(number uint16, option loadOption, cards int) Entry {
	const mbr, gpt = 1, 2
	le := binary.LittleEndian
	e := Entry{
		Number: number, Description: strings.TrimSpace(option.description), Place: disk.Place{Root: -1, Unit: -1},
		File: strings.ReplaceAll(option.file(), "\x00", ""), Arguments: []byte(option.arguments),
		doubtful: option.kind() != surelyDisk, cards: cards,
	}
	for _, n := range option.path {
		var data [38]byte // the most that any of these nodes has
		copy(data[:], n.data)
		switch {
		case n.kind == nodeACPI:
			e.Place.Root = int(le.Uint32(data[4:]))
		case n.kind == nodePCI:
			e.Place.Route = append(e.Place.Route, data[1]<<3|data[0])
		case n.kind == nodeSATA:
			e.Place.Unit = int(le.Uint16(data[:]))
		case n.kind == nodeNVMe:
			e.Place.Unit = int(le.Uint32(data[:]))
		case n.kind == nodePartition && data[37] == gpt:
			e.Partition = disk.GUID(data[20:])
		case n.kind == nodePartition && data[37] == mbr:
			e.Partition = disk.MBRPartUUID(le.Uint32(data[20:]), int(le.Uint32(data[:])))
		}
	}
	if option.has(nodeCD) || option.has(remoteDiskNodes...) {
		e.Place.Route = nil
	}
	return e
}

// Name returns the name of the entry's variable, such as "Boot0003".
func (e Entry) Name() string { return optionName(e.Number) }

// String adds the description to the name.
func (e Entry) String() string { return fmt.Sprintf("%s (%s)", e.Name(), text.Escape(e.Description)) }

// MayBeAt reports whether the entry's path leads to a place. Firmware and Linux
// number a RAID controller's disks differently, so a path to one fits them all.
func (e Entry) MayBeAt(place disk.Place) bool {
	agree := func(a, b int) bool { return a == b || a < 0 || b < 0 }
	return e.Place.Route != nil && slices.Equal(e.Place.Route, place.Route) && agree(e.Place.Root, place.Root) && agree(e.Place.Unit, place.Unit)
}
