// Package disk finds a machine's local disks, tells what their partitions hold,
// and opens the files on them. It opens no device for writing.
package disk

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// A Disk is a local disk.
type Disk struct {
	Name string // the kernel's, such as "nvme0n1"
	Place
	Content *io.SectionReader
	// Table is "gpt" or "msdos", or empty if one volume fills the disk.
	Table   string
	Volumes []*Volume
}

// A Place is where a disk is attached, in the terms that firmware uses too.
type Place struct {
	// Controller is its PCI address, such as "0000:3b:00.0".
	Controller string
	// Root is the ACPI UID of the PCI root above it, or -1 if that is not known.
	Root int
	// Route holds each device<<3|function on the way from there.
	Route []byte
	// Unit is the NVMe namespace or the SATA port, or else -1.
	Unit int
}

// A Volume is a partition, or a disk that has none.
type Volume struct {
	Name string // the kernel's, such as "nvme0n1p2"
	Partition
	Format
}

// Read returns the disk that content holds. Its error says how the partition table
// is damaged.
func Read(name string, content *io.SectionReader, sectorSize int64) (*Disk, error) {
	table, partitions, err := readTable(content, sectorSize)
	if err != nil {
		return nil, fmt.Errorf("the partition table of %s cannot be used: %w", name, err)
	}
	d := &Disk{Name: name, Content: content, Table: table}
	whole := probe(content)
	if table == "" {
		d.Volumes = []*Volume{{name, Partition{Size: content.Size()}, whole}}
	}
	if strings.TrimRight(name, "0123456789") != name {
		name += "p"
	}
	for _, p := range partitions {
		format := probe(io.NewSectionReader(content, p.Start, p.Size))
		if errors.Is(whole.Unusable, errRAID) { // the table is the array's, seen through one member
			format.Unusable = errRAID
		}
		d.Volumes = append(d.Volumes, &Volume{fmt.Sprint(name, p.Number), p, format})
	}
	return d, nil
}

// read returns n bytes. It is an error if they are not all there.
func read(r *io.SectionReader, offset, n int64) ([]byte, error) {
	if offset < 0 || n > r.Size()-offset {
		return nil, errCut
	}
	data := make([]byte, n)
	_, err := io.ReadFull(io.NewSectionReader(r, offset, n), data)
	return data, err
}

var errCut = errors.New("it reaches past the end of the disk")
