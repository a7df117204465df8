package efi

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// An Order holds the boot entries that are for a disk, or may be. Those for the network
// are left out: when BootNext fails, the firmware starts again from the top of the
// order, and so would never reach a disk behind them.
type Order struct {
	// Current is the entry that started this machine, if it is such a one.
	Current *Entry
	// Earlier and Later are the others, before and after the entry that did. After a
	// one-time entry that is not in the order, all are later.
	Earlier, Later []Entry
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
		o.Current = new(newEntry(booted, own, 0))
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
			o.Later = append(o.Later, newEntry(number, option, cards))
		default:
			o.Earlier = append(o.Earlier, newEntry(number, option, 0))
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
	return o.Later[max(0, slices.IndexFunc(o.Later, func(e Entry) bool { return !e.doubtful }))], true
}
