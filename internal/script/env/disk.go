package env

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"unicode/utf16"

	"github.com/ibboot/ibboot/internal/text"
)

// Disks lists the machine's disks, in the firmware's order as far as that is known.
// Nothing touches a disk before the first call, and each call gives the same values.
// It fails if there may be a disk that it cannot show.
type Disks func(ctx context.Context) ([]*Disk, error)

// A Disk is a local disk.
type Disk struct {
	Name string // the kernel's, such as "nvme0n1"
	// Table is "gpt" or "msdos", or empty if one volume fills the disk.
	Table string
	// Content is the whole disk.
	Content io.ReaderAt
	Volumes []*Volume
}

// A Volume is a partition, or a disk that has none.
type Volume struct {
	Name string // the kernel's, such as "nvme0n1p2"
	// Partition is Linux's number for it, or 0 for a whole disk.
	Partition int
	// Type is the partition's, in lower case: a GUID, or an MBR's two hex digits.
	Type     string
	PartUUID string
	// Format, UUID and Label are as blkid spells TYPE, UUID and LABEL. Format is
	// empty if it is not known.
	Format, UUID, Label string
	// Open returns the files, or why they may not be what a boot loader would read.
	// It may be called again.
	Open func(ctx context.Context) (fs.FS, error)
}

// A Start is what firmware starts on a disk.
type Start struct {
	Disk *Disk
	// Volume holds a UEFI program. If it is nil, BIOS starts the disk's first sector.
	Volume *Volume
	// Path is the program's, with either kind of slash. If it is empty, the
	// program is the one for removable media.
	Path string
	// Options are the optional data of the firmware's boot entry.
	Options []byte
}

// A Chainload is the ErrLocalDisk of a config that names the program to start.
type Chainload struct{ Start }

func (c *Chainload) Error() string {
	return "the config starts " + text.Escape(c.Path) + " on " + c.Volume.Name
}

func (c *Chainload) Unwrap() error { return ErrLocalDisk }

// ErrNoLoader means that there is nothing at a Start, so firmware would pass over it.
var ErrNoLoader = errors.New("there is no boot loader")

// A FirmwareError says why only the firmware can start a disk. It hides its
// cause's advice, which is meant for a server's config.
type FirmwareError struct{ Cause error }

func (e *FirmwareError) Error() string { return text.OneLine(e.Cause) }

// An EFIVariable returns a UEFI variable's data, or an error that is fs.ErrNotExist.
type EFIVariable func(name, guid string) ([]byte, error)

// DecodeUTF16 returns a UEFI string, which a NUL may end.
func DecodeUTF16(data []byte) string {
	var units []uint16
	for ; len(data) >= 2 && data[0]|data[1] != 0; data = data[2:] {
		units = append(units, binary.LittleEndian.Uint16(data))
	}
	return string(utf16.Decode(units))
}

// EFIArch returns what UEFI's file names call an architecture.
func EFIArch(goarch string) string {
	return map[string]string{"amd64": "x64", "arm64": "aa64", "riscv64": "riscv64"}[goarch]
}
