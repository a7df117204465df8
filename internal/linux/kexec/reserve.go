package kexec

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/payload"
)

// A reservation keeps kexec_load's staged pages out of their own destination.
//
// The call copies each page of a segment into a page that it allocates. If that
// one lies in the destination, it searches all the pages so far, and keeps it on
// a list that every later page searches too. The time then grows with the square
// of the size. So where memory is short, the destination is where the download
// lies, which is in use. The reservation holds whatever else is free there.
type reservation struct{ memory []byte }

// reserveStep is how much memory is taken between looks at what is left.
const reserveStep = 8 * payload.HugePage

// take returns a base for l, and holds its range until release. With no initrd to
// cover, or on a kernel that does not tell where pages lie, it returns fallback.
func (r *reservation) take(ctx context.Context, ram ramRanges, l layout, fallback uint64, initrd []byte) (base uint64, err error) {
	file, err := os.Open("/proc/self/pagemap")
	if errors.Is(err, fs.ErrNotExist) {
		return fallback, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	var inUse []uint64
	for piece := range slices.Chunk(initrd, payload.HugePage) {
		addresses, err := physical(file, piece[:1])
		if err != nil {
			return 0, err
		}
		inUse = append(inUse, addresses[0])
	}
	slices.Sort(inUse)
	base = ram.covering(l, inUse, fallback)
	return base, r.hold(ctx, file, span{base, base + l.size})
}

// hold takes memory as kexec_load would, until it has enough outside the
// destination, and gives that back. Linux hands out first what was freed last.
func (r *reservation) hold(ctx context.Context, pagemap *os.File, destination span) (err error) {
	page := os.Getpagesize()
	need := int(destination.size()) + 2*reserveStep
	r.memory, err = unix.Mmap(-1, 0, 2*need, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	// Without huge pages this is only slower.
	if err := unix.Madvise(r.memory, unix.MADV_HUGEPAGE); err != nil && !errors.Is(err, unix.EINVAL) {
		return os.NewSyscallError("madvise", err)
	}
	var inside []bool // for each page taken
	outside := 0
	for piece := range slices.Chunk(r.memory, reserveStep) {
		if outside*page >= need || payload.Available() < reserveStep {
			break
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		for at := 0; at < len(piece); at += page {
			piece[at] = 1
		}
		addresses, err := physical(pagemap, piece)
		if err != nil {
			return err
		}
		for _, address := range addresses {
			if inside = append(inside, destination.has(address)); !destination.has(address) {
				outside++
			}
		}
	}
	for _, run := range surplus(inside, need/page-outside) {
		if err := unix.Madvise(r.memory[run[0]*page:run[1]*page], unix.MADV_DONTNEED); err != nil {
			return os.NewSyscallError("madvise", err)
		}
	}
	return nil
}

// surplus returns the runs of pages to give back, each as a start and an end:
// all that are outside the destination, and as many inside as are lacking. A slow
// load is better than none.
func surplus(inside []bool, lacking int) (runs [][2]int) {
	for i, keep := range inside {
		if keep {
			if lacking--; lacking < 0 {
				continue
			}
		}
		if last := len(runs) - 1; last >= 0 && runs[last][1] == i {
			runs[last][1]++
		} else {
			runs = append(runs, [2]int{i, i + 1})
		}
	}
	return runs
}

func (r *reservation) release() error {
	if r.memory == nil {
		return nil
	}
	return unix.Munmap(r.memory)
}

// physical returns the physical address of each page of b, or zero for a page
// that is not in memory.
func physical(pagemap *os.File, b []byte) ([]uint64, error) {
	const entrySize, present, frameMask = 8, 1 << 63, 1<<55 - 1
	page := uint64(os.Getpagesize())
	entries := make([]byte, roundUp(length(b), page)/page*entrySize)
	if _, err := pagemap.ReadAt(entries, int64(uint64(uintptr(unsafe.Pointer(&b[0])))/page*entrySize)); err != nil {
		return nil, err
	}
	addresses := make([]uint64, len(entries)/entrySize)
	for i := range addresses {
		if entry := le.Uint64(entries[i*entrySize:]); entry&present != 0 {
			addresses[i] = (entry & frameMask) * page
		}
	}
	return addresses, nil
}
