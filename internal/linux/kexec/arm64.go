package kexec

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/u-root/u-root/pkg/dt"
)

// block is an Image's alignment, and the limit of a device tree.
const block = 2 << 20

// arm64Layout places an Image, a trampoline with the device tree, and the initrd.
// Side by side, they meet the boot protocol's limits on distance. The tree is
// the running kernel's. Under UEFI it leads to the system table and the memory
// map, and so to ACPI, SMBIOS and the screen.
func arm64Layout(tree *dt.FDT, image, initrd []byte, cmdline string, seed []byte) (layout, error) {
	const headerSize = 64
	if len(image) < headerSize {
		return layout{}, badHeader("is cut short")
	}
	offset, size := le.Uint64(image[8:]), max(le.Uint64(image[16:]), length(image))
	if offset >= block || offset%uint64(os.Getpagesize()) != 0 || size > largestKernel {
		return layout{}, badHeader(fmt.Sprintf("asks for %#x bytes at the offset %#x", size, offset))
	}
	imageSpan, initrdSpan := roundUp(offset+size, block), roundUp(length(initrd), block)
	return layout{size: imageSpan + block + initrdSpan, align: block, fromBottom: true, at: func(base uint64) (uint64, []segment, error) {
		imageAt, entry := base+offset, base+imageSpan
		initrdAt := entry + block
		if err := setChosen(tree, cmdline, initrdAt, length(initrd), seed); err != nil {
			return 0, nil, err
		}
		start := bytes.NewBuffer(trampoline(entry, imageAt))
		if _, err := tree.Write(start); err != nil {
			return 0, nil, err
		}
		if start.Len() > block {
			return 0, nil, errors.New("the device tree is over 2 MiB")
		}
		return entry, []segment{{image, imageAt, imageSpan - offset}, {start.Bytes(), entry, block}, {initrd, initrdAt, initrdSpan}}, nil
	}}, nil
}

// trampoline returns code that, run at the given address, enters the kernel
// with the device tree that follows it.
func trampoline(at, kernel uint64) (code []byte) {
	const size = 40
	for _, instruction := range []uint32{
		0xd2800001, // mov x1, #0
		0xd2800002, // mov x2, #0
		0xd2800003, // mov x3, #0
		0x58000060, // ldr x0, the tree's address
		0x58000091, // ldr x17, the kernel's
		0xd61f0220, // br x17
	} {
		code = le.AppendUint32(code, instruction)
	}
	code = le.AppendUint64(code, at+size)
	return le.AppendUint64(code, kernel)
}

// setChosen rewrites the tree's /chosen node for the next kernel.
func setChosen(tree *dt.FDT, cmdline string, initrdAt, initrdSize uint64, seed []byte) error {
	chosen, ok := tree.RootNode.LookupChildByName("chosen")
	if !ok {
		return errors.New("the device tree has no /chosen node")
	}
	stale := []string{"linux,initrd-start", "linux,initrd-end", "linux,elfcorehdr", "linux,usable-memory-range", "linux,ima-kexec-buffer", "kaslr-seed", "rng-seed"}
	chosen.Properties = slices.DeleteFunc(chosen.Properties, func(p dt.Property) bool { return slices.Contains(stale, p.Name) })
	chosen.Update(dt.PropertyString("bootargs", cmdline))
	chosen.Update(dt.Property{Name: "linux,booted-from-kexec"})
	if initrdSize > 0 {
		chosen.Update(dt.PropertyU64("linux,initrd-start", initrdAt))
		chosen.Update(dt.PropertyU64("linux,initrd-end", initrdAt+initrdSize))
	}
	if len(seed) > 0 {
		chosen.Update(dt.Property{Name: "kaslr-seed", Value: seed[:8]})
		chosen.Update(dt.Property{Name: "rng-seed", Value: seed[8:]})
	}
	return nil
}
