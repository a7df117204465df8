package kexec

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/u-root/u-root/pkg/dt"
	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
)

// The direct path has four steps:
//
//	read what the firmware left   firmware.go
//	lay the new kernel out        x86.go, arm64.go
//	find a place in memory        ram.go, and reserve.go if memory is short
//	call kexec_load               here

// A layout is a kernel with all that it starts from, as one range of memory.
type layout struct {
	size   uint64
	align  uint64 // a power of two
	lowest uint64 // the range may not start below this
	// fromBottom follows the kernel's own loader on arm64. No other place has been
	// tried on machines with several sockets.
	fromBottom bool
	// at returns the entry point and the contents, for a range that starts at base.
	at func(base uint64) (entry uint64, segments []segment, err error)
}

// A segment is data for a physical address. Zeros fill the rest of its span,
// which is whole pages.
type segment struct {
	data     []byte
	at, span uint64
}

// largestKernel bounds the sizes in a kernel's header, so that no sum overflows.
const largestKernel = 1 << 32

var le = binary.LittleEndian

func length(b []byte) uint64 { return uint64(len(b)) }

func roundUp(n, powerOfTwo uint64) uint64 { return (n + powerOfTwo - 1) &^ (powerOfTwo - 1) }

func badHeader(fault string) error {
	return &NotKernelError{Kind: sniff.Kernel, Found: "a damaged kernel: its header " + fault}
}

func loadDirect(ctx context.Context, kernel, initrd []byte, cmdline string) (err error) {
	l, err := thisLayout(kernel, initrd, cmdline)
	if err != nil {
		return err
	}
	ram, err := readRAM()
	if err != nil {
		return unreadable("the ranges of memory", err)
	}
	base, ok := ram.place(l)
	if !ok {
		return &payload.TooLargeError{What: wholeEntry, Size: int64(l.size + l.align), Limit: ram.longest(), Reason: longestRange}
	}
	// Linux hands out its free memory from the bottom, so a layout there is always in the way.
	if l.fromBottom || ram.isCrowded(base, l.size, numaNodes()) {
		var r reservation
		defer func() { err = errors.Join(err, r.release()) }()
		download := initrd
		if l.fromBottom && (l.size < slowFrom || payload.Available() >= 2*int64(l.size)) {
			download = nil // the layout stays where it is
		}
		if base, err = r.take(ctx, ram, l, base, download); err != nil {
			return err
		}
	}
	entry, segments, err := l.at(base)
	if err != nil {
		return &RefusedError{Reason: "kexec=direct cannot describe this machine", Next: "set kexec=file", Err: err}
	}
	if errno := kexecLoad(entry, segments); errno != 0 {
		return explainDirect(errno, currentPolicy())
	}
	return nil
}

func thisLayout(kernel, initrd []byte, cmdline string) (layout, error) {
	// The boot does not wait for entropy; the next kernel can do without.
	seed := make([]byte, 40)
	if n, err := unix.Getrandom(seed, unix.GRND_NONBLOCK); err != nil || n < len(seed) {
		seed = nil
	}
	switch runtime.GOARCH {
	case "amd64":
		f, err := readFirmware(sysfs.Root)
		if err != nil {
			return layout{}, unreadable("the firmware's state", err)
		}
		if f.fiveLevels, err = fiveLevelPaging(); err != nil {
			return layout{}, unreadable("the processor's flags", err)
		}
		return x86Layout(f, kernel, initrd, cmdline, seed)
	case "arm64":
		tree, err := dt.ReadFile("/sys/firmware/fdt")
		if err != nil {
			return layout{}, unreadable("the device tree", err)
		}
		return arm64Layout(tree, kernel, initrd, cmdline, seed)
	}
	return layout{}, &RefusedError{Reason: "kexec=direct is not made for " + runtime.GOARCH, Next: "set kexec=file"}
}

func unreadable(what string, err error) error {
	return &RefusedError{
		Reason: fmt.Sprintf("kexec=direct cannot read %s", what), Err: err,
		Next: "run ibboot as root, on a kernel with the options in docs/kexec.md, or set kexec=file",
	}
}

func kexecLoad(entry uint64, segments []segment) unix.Errno {
	type kexecSegment struct {
		data     *byte
		size     int
		at, span uintptr
	}
	var list []kexecSegment
	for _, s := range segments {
		if len(s.data) > 0 {
			list = append(list, kexecSegment{&s.data[0], len(s.data), uintptr(s.at), uintptr(s.span)})
		}
	}
	_, _, errno := unix.Syscall6(unix.SYS_KEXEC_LOAD, uintptr(entry), uintptr(len(list)), uintptr(unsafe.Pointer(&list[0])), 0, 0, 0)
	return errno
}
