package connectx

import (
	"encoding/binary"
	"fmt"
	"strings"
)

// The firmware is big-endian. PCI and QEMU's proxy are little-endian.
var (
	be = binary.BigEndian
	le = binary.LittleEndian
)

// A view is a buffer seen through a layout. Fields are named by paths, such as
// "qpc.primary_address_path.pkey_index". The guest chooses the buffer's size,
// so bits beyond it read as zero and are not written.
type view struct {
	bytes  []byte
	name   string
	layout *layout
	fail   func(error) // is told of a path that the header lacks
}

// view returns b as the named layout.
func (c *Card) view(name string, b []byte) view {
	return view{b, name, c.config.Layouts.byName[name], c.fail}
}

// blank returns zeros in the named layout.
func (c *Card) blank(name string) view {
	v := c.view(name, nil)
	if v.layout != nil {
		v.bytes = make([]byte, v.layout.bits/8)
	}
	return v
}

func (v view) find(path string) field {
	found := field{layout: v.layout}
	for name := range strings.SplitSeq(path, ".") {
		var next field
		var ok bool
		if found.layout != nil {
			next, ok = found.layout.fields[name]
		}
		if !ok {
			v.fail(fmt.Errorf("mlx5_ifc.h has no field %s in %s", path, v.name))
			return field{}
		}
		next.offset += found.offset
		found = next
	}
	return found
}

func (v view) get64(path string) (n uint64) {
	f := v.find(path)
	for i := f.offset; i < f.offset+f.bits; i++ {
		n <<= 1
		if i/8 < len(v.bytes) {
			n |= uint64(v.bytes[i/8] >> (7 - i%8) & 1)
		}
	}
	return n
}

func (v view) get(path string) uint32 { return uint32(v.get64(path)) }

func (v view) set(path string, n uint64) {
	f := v.find(path)
	for i := f.offset + f.bits - 1; i >= f.offset; i, n = i-1, n>>1 {
		if i/8 < len(v.bytes) {
			v.bytes[i/8] = v.bytes[i/8]&^(0x80>>(i%8)) | byte(n&1)<<(7-i%8)
		}
	}
}

// values maps paths to numbers.
type values map[string]uint64

func (v view) fill(all values) view {
	for path, n := range all {
		v.set(path, n)
	}
	return v
}

// from returns the buffer from a field to the buffer's end.
func (v view) from(path string) []byte {
	return v.bytes[min(v.find(path).offset/8, len(v.bytes)):]
}

// copyOf returns size bytes from a field on.
func (v view) copyOf(path string, size int) []byte {
	b := make([]byte, size)
	copy(b, v.from(path))
	return b
}

// sub returns the view of an inner structure.
func (v view) sub(path string) view {
	return view{v.from(path), v.name + "." + path, v.find(path).layout, v.fail}
}

// addresses returns the list of 64-bit addresses that ends the buffer.
func (v view) addresses(path string) (list []uint64) {
	for b := v.from(path); len(b) >= 8; b = b[8:] {
		list = append(list, be.Uint64(b))
	}
	return list
}
