package disk

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// A Partition is an entry of a partition table.
type Partition struct {
	Number      int   // as Linux counts
	Start, Size int64 // in bytes
	// PartType is a GUID, or an MBR's two hex digits. It and PartUUID are in lower case.
	PartType, PartUUID string
}

var le = binary.LittleEndian

// A tableReader collects partitions, which it is given in sectors.
type tableReader struct {
	disk       *io.SectionReader
	sectorSize int64
	partitions []Partition
}

// readTable returns no kind for a disk that has no table.
func readTable(disk *io.SectionReader, sectorSize int64) (kind string, _ []Partition, err error) {
	const protective = 0xee
	t := &tableReader{disk: disk, sectorSize: sectorSize}
	head, err := read(disk, 0, 2*sectorSize)
	if err != nil {
		return "", nil, fmt.Errorf("its first two sectors: %w", err)
	}
	entries, err := parseMBR(head)
	switch hasGPT := has(head, int(sectorSize), gptMagic); {
	case slices.ContainsFunc(entries, func(e mbrEntry) bool { return e.kind == protective }):
		kind, err = "gpt", t.readGPT(head[sectorSize:])
	case len(entries) > 0:
		kind, err = "msdos", t.readMBR(entries, le.Uint32(head[440:]))
	case probe(disk).Type != "": // a file system's first sector can pass for a bad MBR
		return "", nil, nil
	case hasGPT:
		err = errors.New("its GPT has no protective MBR")
	case errors.Is(err, errNoMBR):
		return "", nil, nil
	}
	return kind, t.partitions, err
}

func (t *tableReader) sectors() uint64 { return uint64(t.disk.Size() / t.sectorSize) }

func (t *tableReader) read(sector uint64, n int64) ([]byte, error) {
	return read(t.disk, int64(min(sector, t.sectors()))*t.sectorSize, n)
}

func (t *tableReader) add(number int, first, count uint64, kind, uuid string) error {
	if first > t.sectors() || count > t.sectors()-first {
		return fmt.Errorf("partition %d: %w", number, errCut)
	}
	t.partitions = append(t.partitions, Partition{number, int64(first) * t.sectorSize, int64(count) * t.sectorSize, kind, uuid})
	return nil
}

const gptMagic = "EFI PART"

// readGPT never turns to the backup table. Firmware may, and may then mend the disk.
func (t *tableReader) readGPT(header []byte) error {
	const leastHeader, leastEntry, mostBytes = 92, 128, 1 << 20
	size, sum := le.Uint32(header[12:]), le.Uint32(header[16:])
	clear(header[16:20])
	switch {
	case !has(header, 0, gptMagic):
		return errors.New("its GPT header is missing")
	case size < leastHeader || int64(size) > t.sectorSize || crc32.ChecksumIEEE(header[:size]) != sum:
		return errors.New("its GPT header has a wrong checksum")
	case le.Uint64(header[48:]) >= t.sectors():
		return errCut
	}
	count, each := uint64(le.Uint32(header[80:])), uint64(le.Uint32(header[84:]))
	if each < leastEntry || count*each > mostBytes {
		return fmt.Errorf("its GPT header claims %d entries of %d bytes", count, each)
	}
	entries, err := t.read(le.Uint64(header[72:]), int64(count*each))
	if err != nil {
		return err
	}
	if crc32.ChecksumIEEE(entries) != le.Uint32(header[88:]) {
		return errors.New("its GPT entries have a wrong checksum")
	}
	for i := range count {
		entry := entries[i*each:]
		first, last := le.Uint64(entry[32:]), le.Uint64(entry[40:])
		switch {
		case [16]byte(entry) == [16]byte{}:
		case last < first:
			return fmt.Errorf("partition %d ends before it starts", i+1)
		default:
			err = cmp.Or(err, t.add(int(i+1), first, min(last-first, t.sectors())+1, GUID(entry), GUID(entry[16:])))
		}
	}
	return err
}

// GUID spells the first 16 bytes, which are in UEFI's order.
func GUID(b []byte) string {
	return fmt.Sprintf("%08x-%04x-%04x-%x-%x", le.Uint32(b), le.Uint16(b[4:]), le.Uint16(b[6:]), b[8:10], b[10:16])
}

// MBRPartUUID spells what stands for a partition's UUID in an MBR.
func MBRPartUUID(signature uint32, number int) string {
	return fmt.Sprintf("%08x-%02x", signature, number)
}

type mbrEntry struct {
	number       int
	kind         byte
	first, count uint64
}

func (e mbrEntry) extended() bool { return e.kind == 0x05 || e.kind == 0x0f || e.kind == 0x85 }

var errNoMBR = errors.New("it lacks its signature")

// parseMBR returns the entries that are in use.
func parseMBR(sector []byte) (entries []mbrEntry, err error) {
	if !has(sector, 510, "\x55\xaa") {
		return nil, errNoMBR
	}
	for i := range 4 {
		raw := sector[446+16*i:]
		if raw[0]&0x7f != 0 {
			return nil, fmt.Errorf("its entry %d is garbled", i+1)
		}
		if e := (mbrEntry{i + 1, raw[4], uint64(le.Uint32(raw[8:])), uint64(le.Uint32(raw[12:]))}); e.count > 0 {
			entries = append(entries, e)
		}
	}
	return entries, nil
}

func (t *tableReader) readMBR(primaries []mbrEntry, signature uint32) error {
	entries := slices.DeleteFunc(slices.Clone(primaries), mbrEntry.extended)
	if at := slices.IndexFunc(primaries, mbrEntry.extended); at >= 0 {
		logical, err := t.readLogical(primaries[at].first)
		if err != nil {
			return fmt.Errorf("the chain of logical partitions: %w", err)
		}
		entries = append(entries, logical...)
	}
	for _, e := range entries {
		if err := t.add(e.number, e.first, e.count, fmt.Sprintf("%02x", e.kind), MBRPartUUID(signature, e.number)); err != nil {
			return err
		}
	}
	return nil
}

// readLogical follows the chain in an extended partition. Each link counts from that
// partition's start, and each logical partition from its own link.
func (t *tableReader) readLogical(start uint64) (logical []mbrEntry, err error) {
	const firstNumber, mostLinks = 5, 256
	at := start
	for range mostLinks {
		sector, err := t.read(at, t.sectorSize)
		if err != nil {
			return nil, err
		}
		entries, err := parseMBR(sector)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if !e.extended() {
				logical = append(logical, mbrEntry{firstNumber + len(logical), e.kind, at + e.first, e.count})
			}
		}
		next := slices.IndexFunc(entries, mbrEntry.extended)
		if next < 0 {
			return logical, nil
		}
		at = start + entries[next].first
	}
	return nil, errors.New("it does not end")
}
