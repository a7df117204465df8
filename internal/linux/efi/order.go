package efi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/disk"
	"github.com/ibboot/ibboot/internal/text"
)

// An Order holds the boot entries that are for a disk, or may be.
type Order struct {
	// Current is the entry that started this machine, if it is such a one.
	Current *Entry
	// Earlier and Later are the others, before and after the entry that did. After a
	// one-time entry that is not in the order, all are later.
	Earlier, Later []Entry
}

// An Entry is a Boot#### variable.
type Entry struct {
	number uint16
	option loadOption
	cards  int // network entries between the current one and this
}

// ReadOrder returns the firmware's boot order. It leaves nothing mounted.
func ReadOrder() (Order, error) { return reading(variables.order) }

func (v variables) order() (o Order, err error) {
	current, err := v.read("BootCurrent")
	if err != nil {
		return o, fmt.Errorf("the firmware does not say which entry it booted: %w", err)
	}
	if len(current) != 2 {
		return o, fmt.Errorf("the firmware's BootCurrent has %d bytes, not 2", len(current))
	}
	data, err := v.read("BootOrder")
	if err != nil {
		return o, fmt.Errorf("the firmware has no boot order: %w", err)
	}
	numbers, booted := words(data), words(current)[0]
	own, err := v.option(booted)
	if err != nil {
		return o, err
	}
	if own.kind() > network {
		o.Current = &Entry{number: booted, option: own}
	}
	cards, bootedAt := 0, slices.Index(numbers, booted)
	for at, number := range numbers {
		option, err := v.option(number)
		switch kind := option.kind(); {
		case err != nil:
			return Order{}, err
		case kind == network && at > bootedAt:
			cards++
		case kind <= network, option.target == own.target: // the latter would be ibboot again
		case at > bootedAt:
			o.Later = append(o.Later, Entry{number, option, cards})
		default:
			o.Earlier = append(o.Earlier, Entry{number, option, 0})
		}
	}
	return o, nil
}

// option reads a boot entry. One that is missing or malformed is returned as
// inactive, since the firmware would not start it either.
func (v variables) option(number uint16) (loadOption, error) {
	data, err := v.read(optionName(number))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return loadOption{}, err
	}
	if option, err := parseLoadOption(data); err == nil {
		return option, nil
	}
	return loadOption{}, nil
}

func optionName(number uint16) string { return fmt.Sprintf("Boot%04X", number) }

// Next returns the first later entry. One that only may be a disk is taken if no
// other follows.
func (o Order) Next() (Entry, bool) {
	if len(o.Later) == 0 {
		return Entry{}, false
	}
	return o.Later[max(0, slices.IndexFunc(o.Later, func(e Entry) bool { return e.option.kind() == surelyDisk }))], true
}

// Name returns the name of the entry's variable, such as "Boot0003".
func (e Entry) Name() string { return optionName(e.number) }

// String adds the description to the name.
func (e Entry) String() string {
	return fmt.Sprintf("%s (%s)", e.Name(), text.Escape(strings.TrimSpace(e.option.description)))
}

// File returns the path of the entry's program, or "" for that of removable media.
func (e Entry) File() string { return strings.ReplaceAll(e.option.file(), "\x00", "") }

// Arguments returns the optional data, which the firmware gives to the program.
func (e Entry) Arguments() []byte { return []byte(e.option.arguments) }

// Partition returns the UUID of the partition that the entry names, or "".
func (e Entry) Partition() string {
	const size, mbr, gpt = 38, 1, 2
	for _, n := range e.option.path {
		switch data := []byte(n.data); {
		case n.kind != nodePartition || len(data) < size:
		case data[37] == gpt:
			return disk.GUID(data[20:])
		case data[37] == mbr:
			return disk.MBRPartUUID(binary.LittleEndian.Uint32(data[20:]), int(binary.LittleEndian.Uint32(data)))
		}
	}
	return ""
}

// MayBeAt reports whether the entry's path leads to a place. Firmware and Linux
// number a RAID controller's disks differently, so a path to one fits them all.
func (e Entry) MayBeAt(place disk.Place) bool {
	var route []byte
	fits := !e.option.has(nodeCD) && !e.option.has(remoteDiskNodes...)
	expect := func(got int, want uint32) { fits = fits && (got < 0 || got == int(want)) }
	for _, n := range e.option.path {
		switch data := append([]byte(n.data), make([]byte, 8)...); n.kind {
		case nodeACPI:
			expect(place.Root, binary.LittleEndian.Uint32(data[4:]))
		case nodePCI:
			route = append(route, data[1]<<3|data[0])
		case nodeSATA:
			expect(place.Unit, uint32(binary.LittleEndian.Uint16(data)))
		case nodeNVMe:
			expect(place.Unit, binary.LittleEndian.Uint32(data))
		}
	}
	return fits && route != nil && slices.Equal(route, place.Route)
}
