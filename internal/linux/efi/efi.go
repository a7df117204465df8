// Package efi reads the firmware's boot order, passes the boot on to an entry of it,
// and tells whether Secure Boot is on.
package efi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// The vendors of variables: the UEFI specification, and shim.
const (
	GlobalVendor = "8be4df61-93ca-11d2-aa0d-00e098032b8c"
	ShimVendor   = "605dab50-e046-4300-abb6-3dd810dd8b23"
)

const (
	variablesDir = "/sys/firmware/efi/efivars"

	// A variable's file starts with its attributes.
	attributesSize = 4
	// persistent is non-volatile, with access at boot time and at run time.
	persistent = 0x7
)

// Present reports whether the machine was started by UEFI.
func Present() bool { return sysfs.Root.Has("firmware/efi") }

// BootNext makes the next reboot, and only that one, start the later entry of that
// name. It returns the entry's name and description. The kernel must have efivarfs.
func BootNext(name string) (entry string, err error) {
	if err := unix.Mount("efivarfs", variablesDir, "efivarfs", 0, ""); err != nil && !errors.Is(err, unix.EBUSY) {
		return "", fmt.Errorf("mounting efivarfs: %w", err)
	}
	return variables(variablesDir).bootNext(name)
}

func (v variables) bootNext(name string) (string, error) {
	order, err := v.order()
	if err != nil {
		return "", err
	}
	at := slices.IndexFunc(order.Later, func(e Entry) bool { return e.Name() == name })
	if at < 0 {
		return "", fmt.Errorf("%s is no later entry for a disk in the UEFI boot order", name)
	}
	next := order.Later[at]
	value := binary.LittleEndian.AppendUint32(nil, persistent)
	if err := os.WriteFile(v.file("BootNext"), binary.LittleEndian.AppendUint16(value, next.Number), 0o644); err != nil {
		return "", fmt.Errorf("setting the next boot entry: %w", err)
	}
	if next.cards > 0 {
		return fmt.Sprintf("%v; network entries passed over: %d", next, next.cards), nil
	}
	return next.String(), nil
}

// Variable returns a variable's data. If there is none, the error is fs.ErrNotExist.
func Variable(name, vendor string) ([]byte, error) {
	return reading(func(v variables) ([]byte, error) { return v.readOf(name, vendor) })
}

// variables is a directory of UEFI variables.
type variables string

// reading calls read with the firmware's variables. It leaves nothing mounted.
func reading[V any](read func(variables) (V, error)) (value V, err error) {
	if names, err := sysfs.Dir(variablesDir).List(); err == nil && len(names) > 0 {
		return read(variablesDir)
	}
	mount, err := rawfd.MountDetached("efivarfs")
	if err != nil {
		return value, fmt.Errorf("mounting efivarfs: %w", err)
	}
	value, err = read(variables(rawfd.Path(mount)))
	return value, errors.Join(err, unix.Close(mount))
}

func (v variables) file(name string) string {
	return filepath.Join(string(v), name+"-"+GlobalVendor)
}

func (v variables) read(name string) ([]byte, error) { return v.readOf(name, GlobalVendor) }

func (v variables) readOf(name, vendor string) ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(string(v), name+"-"+vendor))
	return data[min(len(data), attributesSize):], err
}
