package sniff

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/ulikunitz/xz/lzma"
)

// This file follows a disk's first sector to the GRUB that BIOS would start.

const sector = 512

// ErrNoBootCode means that BIOS would start nothing from a disk.
var ErrNoBootCode = errors.New("its first sector starts nothing")

func readSectors(disk io.ReaderAt, first, count int64) (head, error) {
	data := make(head, count*sector)
	if n, err := disk.ReadAt(data, first*sector); n < len(data) {
		return nil, fmt.Errorf("reading sector %d: %w", first, err)
	}
	return data, nil
}

// CheckBootCode returns ErrNoBootCode for a disk that only holds data.
func CheckBootCode(disk io.ReaderAt) error {
	const (
		codeSize, tableAt, entrySize, active = 440, 446, 16, 0x80
		// parted gives any new table this code, which starts the active partition.
		partedCode = "\xfa\xb8\x00\x10\x8e\xd0\xbc\x00\xb0"
	)
	mbr, err := readSectors(disk, 0, 1)
	if err != nil {
		return err
	}
	anyActive := false
	for i := range 4 {
		anyActive = anyActive || mbr[tableAt+i*entrySize] == active
	}
	if !mbr.has(sector-2, "\x55\xaa") || bytes.Count(mbr[:codeSize], []byte{0}) == codeSize || mbr.has(0, partedCode) && !anyActive {
		return ErrNoBootCode
	}
	return nil
}

// ReadBootCode returns the GRUB that a disk's first sector starts, or why there is none.
func ReadBootCode(disk io.ReaderAt) (GRUBBuild, error) {
	const coreAt, driveAt, sameDrive, firstDrive = 0x5c, 0x64, 0xff, 0x80
	if err := CheckBootCode(disk); err != nil {
		return GRUBBuild{}, err
	}
	mbr, err := readSectors(disk, 0, 1)
	switch {
	case err != nil:
		return GRUBBuild{}, err
	case !mbr.contains("GRUB \x00") || !mbr.has(0, "\xeb\x63"):
		return GRUBBuild{}, errors.New("its first sector holds another boot loader than GRUB 2")
	case mbr[driveAt] != sameDrive && mbr[driveAt] != firstDrive:
		return GRUBBuild{}, errors.New("its GRUB goes on from another disk")
	}
	core, err := readCore(disk, mbr.number(coreAt, 6))
	if err != nil {
		return GRUBBuild{}, fmt.Errorf("GRUB's core image is damaged: %w", err)
	}
	image := unpackCore(core)
	build, ok := ReadGRUB(bytes.NewReader(image), int64(len(image)))
	if !ok {
		return GRUBBuild{}, errors.New("GRUB's core image is damaged: it cannot be unpacked")
	}
	return build, nil
}

// readCore returns all but the first sector of a core image. That one ends in the
// list of the others, which is read backwards.
func readCore(disk io.ReaderAt, at int64) (core head, err error) {
	const entrySize, countAt, largest = 12, 8, 1 << 20 // it is loaded below the first MiB
	first, err := readSectors(disk, at, 1)
	if err != nil {
		return nil, err
	}
	if !first.contains("loading\x00") {
		return nil, fmt.Errorf("sector %d is not its start", at)
	}
	for entry := int64(sector - entrySize); entry >= 0 && first.number(entry+countAt, 2) > 0; entry -= entrySize {
		count := first.number(entry+countAt, 2)
		if int64(len(core))+count*sector > largest {
			return nil, errors.New("its list of sectors is too long")
		}
		part, err := readSectors(disk, first.number(entry, 6), count)
		if err != nil {
			return nil, err
		}
		core = append(core, part...)
	}
	return core, nil
}

// unpackCore unpacks what follows the decompressor, whose own size is written nowhere.
// Codes for correcting errors come after the packed data, or else less than a sector of padding.
func unpackCore(core head) head {
	const packedSizeAt, sizeAt, codesSizeAt, alignment = 8, 12, 16, 16
	latest := int64(len(core)) - core.number(codesSizeAt, 4) - core.number(packedSizeAt, 4)
	for at := latest &^ (alignment - 1); at > 0 && at > latest-sector; at -= alignment {
		if image := unpackLZMA(core[at:], lzma.Properties{LC: 3, PB: 2}, core.number(sizeAt, 4)); len(image) > 0 {
			return image
		}
	}
	return nil
}
