// Package efi passes the boot on to the firmware's next boot entry.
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
	"unicode/utf16"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/text"
)

const (
	firmwareDir  = "/sys/firmware/efi"
	variablesDir = firmwareDir + "/efivars"
	globalVendor = "8be4df61-93ca-11d2-aa0d-00e098032b8c"

	// A variable's file starts with its attributes.
	attributesSize = 4
	// persistent is non-volatile, with access at boot time and at run time.
	persistent = 0x7

	// A load option starts with its attributes and its path's length.
	optionHeaderSize = 6
	optionActive     = 0x1
	optionCategory   = 0x1f00 // zero for what the boot manager tries by itself
)

// ErrLastEntry means that nothing bootable follows the current entry.
var ErrLastEntry = errors.New("no later entry in the UEFI boot order")

// Present reports whether the machine was started by UEFI.
func Present() bool {
	_, err := os.Stat(firmwareDir)
	return err == nil
}

// BootNext makes the next reboot, and only that one, start the entry that
// follows the current one in BootOrder. It returns that entry's number and
// description. The kernel must have efivarfs.
func BootNext() (entry string, err error) {
	if err := unix.Mount("efivarfs", variablesDir, "efivarfs", 0, ""); err != nil && !errors.Is(err, unix.EBUSY) {
		return "", fmt.Errorf("mounting efivarfs: %w", err)
	}
	return variables(variablesDir).bootNext()
}

// variables is a folder of UEFI variables.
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

	// After a one-time entry, which is not in the order, the first one is next.
	for _, number := range order[slices.Index(order, booted)+1:] {
		name := fmt.Sprintf("Boot%04X", number)
		option, err := v.read(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		if number == booted || !bootable(option) {
			continue
		}
		value := binary.LittleEndian.AppendUint32(nil, persistent)
		if err := os.WriteFile(v.file("BootNext"), binary.LittleEndian.AppendUint16(value, number), 0o644); err != nil {
			return "", fmt.Errorf("setting the next boot entry: %w", err)
		}
		description, _, _ := strings.Cut(string(utf16.Decode(words(option[optionHeaderSize:]))), "\x00")
		return fmt.Sprintf("%s (%s)", name, text.Escape(strings.TrimSpace(description))), nil
	}
	return "", ErrLastEntry
}

func bootable(option []byte) bool {
	return len(option) >= optionHeaderSize &&
		binary.LittleEndian.Uint32(option)&(optionActive|optionCategory) == optionActive
}

func words(data []byte) []uint16 {
	list := make([]uint16, len(data)/2)
	for i := range list {
		list[i] = binary.LittleEndian.Uint16(data[2*i:])
	}
	return list
}
