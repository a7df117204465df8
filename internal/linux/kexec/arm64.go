package kexec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"github.com/u-root/u-root/pkg/boot/kexec"
	"github.com/u-root/u-root/pkg/dt"
	"golang.org/x/sys/unix"
)

// loadARM64 falls back on kexec_load, since Debian 12's arm64 kernel has no
// other call. It falls back only if kexec_file_load is missing, never if it refuses.
//
// u-root's own fallback looks for memory in the device tree, which lists none
// under UEFI, and copies the initrd to the heap.
func loadARM64(kernel, initrd *os.File, cmdline string) (err error) {
	if err := kexec.FileLoad(kernel, initrd, cmdline); !errors.Is(err, unix.ENOSYS) {
		return err
	}
	memory, err := kexec.MemoryMapFromIOMem()
	if err != nil {
		return err
	}
	tree, err := dt.ReadFile("/sys/firmware/fdt")
	if err != nil {
		return fmt.Errorf("reading the device tree: %w", err)
	}
	var mapped [2][]byte
	for i, file := range []*os.File{kernel, initrd} {
		if file == nil {
			continue
		}
		if mapped[i], err = mapFile(file); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, unix.Munmap(mapped[i])) }()
	}
	entry, segments, err := layOut(memory.RAM(), tree, mapped[0], mapped[1], cmdline)
	if err != nil {
		return err
	}
	if _, _, errno := unix.Syscall6(unix.SYS_KEXEC_LOAD, entry, uintptr(len(segments)), uintptr(unsafe.Pointer(&segments[0])), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// A segment is the kernel's struct kexec_segment. Zeros fill its span.
type segment struct {
	data *byte
	size int
	at   uintptr
	span uint
}

func mapFile(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
}

// block is an Image's alignment, and the limit of a device tree.
const block = 2 << 20

func wholeBlocks(size uint) uint { return (size + block - 1) &^ (block - 1) }

// layOut places an Image, a trampoline with the device tree, and the initrd.
// Side by side, they meet the boot protocol's limits on distance.
func layOut(free kexec.Ranges, tree *dt.FDT, image, initrd []byte, cmdline string) (entry uintptr, segments []segment, err error) {
	le := binary.LittleEndian
	offset, size := uint(le.Uint64(image[8:])), max(uint(le.Uint64(image[16:])), uint(len(image)))
	if offset >= block || offset%uint(os.Getpagesize()) != 0 {
		return 0, nil, fmt.Errorf("its header asks for the offset %#x", offset)
	}
	imageSpan, initrdSpan := wholeBlocks(offset+size), wholeBlocks(uint(len(initrd)))
	space, err := free.FindSpace(imageSpan+block+initrdSpan, kexec.WithStartAlignment(block))
	if err != nil {
		return 0, nil, unix.EADDRNOTAVAIL
	}
	imageAt, entry := space.Start+uintptr(offset), space.Start+uintptr(imageSpan)
	initrdAt := entry + block

	if err := setChosen(tree, cmdline, uint64(initrdAt), uint64(len(initrd))); err != nil {
		return 0, nil, err
	}
	start := bytes.NewBuffer(trampoline(entry, imageAt))
	if _, err := tree.Write(start); err != nil {
		return 0, nil, err
	}
	if start.Len() > block {
		return 0, nil, errors.New("the device tree is over 2 MiB")
	}
	segments = []segment{{&image[0], len(image), imageAt, imageSpan - offset}, {&start.Bytes()[0], start.Len(), entry, block}}
	if len(initrd) > 0 {
		segments = append(segments, segment{&initrd[0], len(initrd), initrdAt, initrdSpan})
	}
	return entry, segments, nil
}

// trampoline returns code that, run at the given address, enters the kernel
// with the device tree that follows it.
func trampoline(at, kernel uintptr) (code []byte) {
	const size = 40
	for _, instruction := range []uint32{
		0xd2800001, // mov x1, #0
		0xd2800002, // mov x2, #0
		0xd2800003, // mov x3, #0
		0x58000060, // ldr x0, the tree's address
		0x58000091, // ldr x17, the kernel's
		0xd61f0220, // br x17
	} {
		code = binary.LittleEndian.AppendUint32(code, instruction)
	}
	code = binary.LittleEndian.AppendUint64(code, uint64(at+size))
	return binary.LittleEndian.AppendUint64(code, uint64(kernel))
}

// setChosen rewrites the tree's /chosen node for the next kernel.
func setChosen(tree *dt.FDT, cmdline string, initrdAt, initrdSize uint64) error {
	chosen, ok := tree.RootNode.LookupChildByName("chosen")
	if !ok {
		return errors.New("the device tree has no /chosen node")
	}
	stale := []string{"linux,initrd-start", "linux,initrd-end", "linux,elfcorehdr", "linux,usable-memory-range", "kaslr-seed", "rng-seed"}
	chosen.Properties = slices.DeleteFunc(chosen.Properties, func(p dt.Property) bool { return slices.Contains(stale, p.Name) })
	chosen.Update(dt.PropertyString("bootargs", cmdline))
	chosen.Update(dt.Property{Name: "linux,booted-from-kexec"})
	if initrdSize > 0 {
		chosen.Update(dt.PropertyU64("linux,initrd-start", initrdAt))
		chosen.Update(dt.PropertyU64("linux,initrd-end", initrdAt+initrdSize))
	}
	// The boot does not wait for entropy; the next kernel can do without.
	seed := make([]byte, 8+32)
	if n, err := unix.Getrandom(seed, unix.GRND_NONBLOCK); err == nil && n == len(seed) {
		chosen.Update(dt.Property{Name: "kaslr-seed", Value: seed[:8]})
		chosen.Update(dt.Property{Name: "rng-seed", Value: seed[8:]})
	}
	return nil
}
