package payload

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// View calls use with the kernel, and with the initrds as one run of bytes. Large
// files are mapped where they lie, so nothing is joined or moved. The initrd is
// what Join would return, but that more zeros may come before a large part.
// As with File.View, use must not keep or change the bytes, nor call into a File.
func (e Entry) View(use func(kernel, initrd []byte) error) error {
	layout.RLock()
	defer layout.RUnlock()
	return viewParts([]Initrd{{File: e.Kernel}}, func(kernel []byte) error {
		return viewParts(e.Initrds, func(initrd []byte) error { return use(kernel, initrd) })
	})
}

// worthMapping is the size from which a part is mapped rather than copied.
const worthMapping = 1 << 20

func viewParts(parts []Initrd, use func([]byte) error) (err error) {
	places, size, err := place(parts)
	if err != nil {
		return err
	}
	if size == 0 {
		return use(nil)
	}
	// The view starts as far into a huge page as the first part does in its file.
	// That part, usually the large one, then keeps its huge pages.
	skew := (places[0].file.offset - places[0].offset) & (HugePage - 1)
	size += spreadForMapping(places, skew)

	const readWrite = unix.PROT_READ | unix.PROT_WRITE
	region, err := unix.Mmap(-1, 0, int(size+HugePage), readWrite, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	defer func() { err = errors.Join(err, unix.Munmap(region)) }()
	view := region[(skew-address(region))&(HugePage-1):][:size]
	for _, p := range places {
		copy(view[p.offset-int64(len(p.head)):], p.head)
		copy(view[p.offset+p.file.size:], p.tail)
		if err := p.file.showIn(view[p.offset:][:p.file.size]); err != nil {
			return fmt.Errorf("mapping %s: %w", p.file.store.file.Name(), err)
		}
	}
	return use(view)
}

// spreadForMapping moves each large part on to where it starts as far into a page
// as it does in its file, and returns how many bytes that adds. Linux skips the
// zeros between archives, but an archive must stay at a multiple of four.
func spreadForMapping(places []placement, skew int64) (added int64) {
	for i := range places {
		p := &places[i]
		gap := (p.file.offset - (skew + p.offset + added)) & int64(os.Getpagesize()-1)
		if p.file.size >= worthMapping && gap%4 == 0 {
			added += gap
		}
		p.offset += added
	}
	return added
}

// showIn makes f's bytes appear in view, which is private memory of f's size. It
// maps the whole pages if they line up, and copies the rest.
func (f *File) showIn(view []byte) error {
	read := func(from, to int64) error {
		_, err := f.store.file.ReadAt(view[from:to], f.offset+from)
		return err
	}
	page := int64(os.Getpagesize())
	if f.size < worthMapping {
		return read(0, f.size)
	}
	if (address(view)-f.offset)%page != 0 {
		if err := CheckMemory("a second copy", f.size); err != nil {
			return err
		}
		return read(0, f.size)
	}
	start := -f.offset & (page - 1)
	end := f.size - (f.offset+f.size)%page
	_, err := unix.MmapPtr(int(f.store.file.Fd()), f.offset+start, unsafe.Pointer(&view[start]), uintptr(end-start),
		unix.PROT_READ, unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_POPULATE)
	return errors.Join(os.NewSyscallError("mmap", err), read(0, start), read(end, f.size))
}

func address(b []byte) int64 { return int64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }
