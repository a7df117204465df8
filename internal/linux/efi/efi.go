// Package efi passes the boot on to the firmware's next boot entry, and tells
// whether Secure Boot is on.
package efi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/text"
)

const (
	variablesDir = "/sys/firmware/efi/efivars"
	globalVendor = "8be4df61-93ca-11d2-aa0d-00e098032b8c"

	// A variable's file starts with its attributes.
	attributesSize = 4
	// persistent is non-volatile, with access at boot time and at run time.
	persistent = 0x7
)

// ErrLastEntry means that no disk follows the current entry.
var ErrLastEntry = errors.New("no later entry in the UEFI boot order is for a disk")

// Present reports whether the machine was started by UEFI.
func Present() bool { return sysfs.Root.Has("firmware/efi") }

// BootNext makes the next reboot, and only that one, start the first disk that
// follows the current entry in BootOrder. It returns that entry's number and
// description. The kernel must have efivarfs.
//
// It passes over network entries. When BootNext fails, the firmware starts again
// from the top of the order, and so would never reach a disk behind them. An entry
// that only may be a disk is taken if no other follows.
func BootNext() (entry string, err error) {
	if err := mountVariables(); err != nil {
		return "", err
	}
	return variables(variablesDir).bootNext()
}

func mountVariables() error {
	if err := unix.Mount("efivarfs", variablesDir, "efivarfs", 0, ""); err != nil && !errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("mounting efivarfs: %w", err)
	}
	return nil
}

// variables is a directory of UEFI variables.
type variables string

func (v variables) file(name string) string {
	return filepath.Join(string(v), name+"-"+globalVendor)
}

func (v variables) read(name string) ([]byte, error) {
	data, err := os.ReadFile(v.file(name))
	return data[min(len(data), attributesSize):], err
}

func (v variables) bootNext() (string, error) {
	current, err := v.read("BootCurrent")
	if err != nil {
		return "", fmt.Errorf("the firmware does not say which entry it booted: %w", err)
	}
	if len(current) != 2 {
		return "", fmt.Errorf("the firmware's BootCurrent has %d bytes, not 2", len(current))
	}
	data, err := v.read("BootOrder")
	if err != nil {
		return "", fmt.Errorf("the firmware has no boot order: %w", err)
	}
	order, booted := words(data), words(current)[0]

	own, err := v.option(booted)
	if err != nil {
		return "", err
	}

	// After a one-time entry, which is not in the order, the first one is next.
	var best kind
	var next uint16
	entry, cards := "", 0
	for _, number := range order[slices.Index(order, booted)+1:] {
		option, err := v.option(number)
		if err != nil {
			return "", err
		}
		switch kind := option.kind(); {
		case kind == network:
			cards++
		case kind > best && option.target != own.target: // that would be ibboot again
			best, next = kind, number
			entry = fmt.Sprintf("%s (%s)", optionName(number), text.Escape(strings.TrimSpace(option.description)))
			if cards > 0 {
				entry += fmt.Sprintf("; network entries passed over: %d", cards)
			}
		}
	}
	if entry == "" {
		return "", ErrLastEntry
	}
	value := binary.LittleEndian.AppendUint32(nil, persistent)
	if err := os.WriteFile(v.file("BootNext"), binary.LittleEndian.AppendUint16(value, next), 0o644); err != nil {
		return "", fmt.Errorf("setting the next boot entry: %w", err)
	}
	return entry, nil
}

func optionName(number uint16) string { return fmt.Sprintf("Boot%04X", number) }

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
