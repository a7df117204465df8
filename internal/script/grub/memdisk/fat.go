package memdisk

import (
	"slices"
	"strings"
	"unicode/utf16"
)

const fatEntrySize = 32

type fat struct {
	*image
	table, data           int64 // where these start
	clusterSize, clusters int64
	bits                  int64 // of a cluster's number in the table
}

func findInFAT(d *image, name string) (File, bool) {
	boot := d.read(0, 512)
	either := func(short, long int64) int64 {
		if n := boot.number(short, 2); n != 0 {
			return n
		}
		return boot.number(long, 4)
	}
	sector, rootSize := boot.number(11, 2), boot.number(17, 2)*fatEntrySize
	f := fat{image: d, table: boot.number(14, 2) * sector, clusterSize: boot.number(13, 1) * sector, bits: 12}
	if !d.check(f.clusterSize >= 512) {
		return File{}, false
	}
	root := f.table + boot.number(16, 1)*either(22, 36)*sector
	f.data = root + roundUp(rootSize, sector)
	if f.clusters = (either(19, 32)*sector - f.data) / f.clusterSize; f.clusters >= 4085 {
		f.bits = 16
	}
	folder := d.read(root, rootSize)
	if rootSize == 0 {
		f.bits = 32
		folder = f.folder(boot.number(44, 4))
	}
	for {
		first, rest, more := strings.Cut(name, "/")
		entry := findFATEntry(folder, first)
		cluster, size, isDir := entry.number(20, 2)<<16|entry.number(26, 2), entry.number(28, 4), entry.number(11, 1)&0x10 != 0
		switch {
		case entry == nil || more && !isDir:
			return File{}, false
		case !more:
			// A chain of clusters may go round in a circle, so only the size ends it.
			return File{IsDir: isDir, Size: size, Content: &blocks{disk: d, next: f.chain(cluster), left: size}}, d.check(size <= d.Size())
		}
		folder, name = f.folder(cluster), rest
	}
}

// chain returns a function that yields each cluster from the given one on, and then nil.
func (f fat) chain(cluster int64) func() record {
	return func() record {
		if cluster < 2 || cluster >= f.clusters+2 {
			return nil
		}
		content := f.read(f.data+(cluster-2)*f.clusterSize, f.clusterSize)
		at := cluster * f.bits
		cluster = f.read(f.table+at/8, 4).number(0, 4) >> (at % 8) & (1<<min(f.bits, 28) - 1)
		return content
	}
}

func (f fat) folder(cluster int64) (entries record) {
	next := f.chain(cluster)
	for more := next(); more != nil && f.check(len(entries) < maxRead); more = next() {
		entries = append(entries, more...)
	}
	return entries
}

// findFATEntry matches a long or a short name, in any letter case.
func findFATEntry(folder record, name string) record {
	const deleted, partOfName, label, longest = 0xe5, 0x0f, 0x08, 255
	var long []uint16
	for entry := range slices.Chunk(folder, fatEntrySize) {
		attributes := entry.number(11, 1)
		switch {
		case entry[0] == 0:
			return nil
		case entry[0] != deleted && attributes == partOfName && len(long) < longest: // the last part comes first
			var part []uint16
			for _, at := range []int64{1, 3, 5, 7, 9, 14, 16, 18, 20, 22, 24, 28, 30} {
				part = append(part, uint16(entry.number(at, 2)))
			}
			long = append(part, long...)
			continue
		case entry[0] != deleted && attributes&label == 0:
			short := strings.TrimRight(strings.TrimSpace(entry.text(0, 8))+"."+entry.text(8, 3), ". ")
			full, _, _ := strings.Cut(string(utf16.Decode(long)), "\x00")
			if strings.EqualFold(name, short) || strings.EqualFold(name, full) {
				return entry
			}
		}
		long = nil
	}
	return nil
}
