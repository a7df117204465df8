package kexec

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A span is a range of physical addresses. The end is not part of it.
type span struct{ start, end uint64 }

func (s span) size() uint64 { return s.end - s.start }

func (s span) has(address uint64) bool { return s.start <= address && address < s.end }

// ramRanges is the memory that a new kernel may be put in, in rising order.
type ramRanges []span

func readRAM() (ramRanges, error) {
	ram, err := readIOMem()
	if log := tpmLog(); log.size() > 0 {
		ram = ram.without(log)
	}
	return ram, err
}

func readIOMem() (ramRanges, error) {
	iomem, err := os.ReadFile("/proc/iomem")
	if err != nil {
		return nil, err
	}
	return parseIOMem(string(iomem))
}

// parseIOMem returns the System RAM of /proc/iomem, less what is marked as
// reserved inside it: on arm64, tables that devices go on using. The running
// kernel's own code is no obstacle, since the new one is moved into place last.
func parseIOMem(iomem string) (ram ramRanges, err error) {
	for line := range strings.Lines(iomem) {
		addresses, name, _ := strings.Cut(strings.TrimRight(line, "\n"), " : ")
		var s span
		if _, err := fmt.Sscanf(addresses, "%x-%x", &s.start, &s.end); err != nil {
			return nil, fmt.Errorf("/proc/iomem has the line %q", line)
		}
		if s.end++; s.end <= s.start || s.end == 1 {
			continue
		}
		// Nested RAM, and RAM with a driver's name, is not there when a kernel starts.
		if name == "System RAM" && !strings.HasPrefix(line, " ") {
			ram = ram.with(s)
		} else if strings.EqualFold(name, "reserved") {
			ram = ram.without(s)
		}
	}
	if len(ram) == 0 {
		return nil, errors.New("/proc/iomem shows no memory, as it does to anyone but root")
	}
	return ram, nil
}

// with adds a span that lies above all others.
func (ram ramRanges) with(s span) ramRanges {
	switch last := len(ram) - 1; {
	case last < 0 || ram[last].end < s.start:
		return append(ram, s)
	case ram[last].end == s.start:
		ram[last].end = s.end
	}
	return ram
}

func (ram ramRanges) without(hole span) (rest ramRanges) {
	for _, s := range ram {
		for _, side := range []span{{s.start, min(s.end, hole.start)}, {max(s.start, hole.end), s.end}} {
			if side.start < side.end {
				rest = append(rest, side)
			}
		}
	}
	return rest
}

func (ram ramRanges) longest() (size int64) {
	for _, s := range ram {
		size = max(size, int64(s.size()))
	}
	return size
}

// bases returns the lowest and the highest address in s at which l may start.
func (s span) bases(l layout) (lowest, highest uint64, ok bool) {
	if s.size() < l.size {
		return 0, 0, false
	}
	from, highest := max(s.start, l.lowest), (s.end-l.size)&^(l.align-1)
	return roundUp(from, l.align), highest, from <= highest
}

// place returns where l goes: as low as it fits if it asks for that, and otherwise as high.
func (ram ramRanges) place(l layout) (base uint64, ok bool) {
	if !l.fromBottom {
		return ram.highest(l)
	}
	for _, s := range ram {
		if base, _, ok := s.bases(l); ok {
			return base, true
		}
	}
	return 0, false
}

// highest returns the highest place for l. Linux hands its free memory out from
// the bottom, so this is the last that it would stage the new kernel in.
func (ram ramRanges) highest(l layout) (base uint64, ok bool) {
	for _, s := range slices.Backward(ram) {
		if _, base, ok := s.bases(l); ok {
			return base, true
		}
	}
	return 0, false
}

// isCrowded reports whether the download and the staged pages might reach up to
// a layout at base. Both may be in its NUMA node. With the layout they take three
// times its size, and a fourth allows for pages that are handed out of order.
func (ram ramRanges) isCrowded(base, size uint64, numaNodes int) bool {
	return slices.ContainsFunc(ram, func(s span) bool { return s.has(base) && s.size()/uint64(numaNodes) < 4*size })
}

func numaNodes() int {
	nodes, err := filepath.Glob("/sys/devices/system/node/node[0-9]*")
	if err != nil {
		return 1
	}
	return max(len(nodes), 1)
}

// covering returns the place for l that covers the most of the addresses, which
// are sorted. If none covers any, it returns fallback.
func (ram ramRanges) covering(l layout, addresses []uint64, fallback uint64) uint64 {
	best, most := fallback, 0
	for _, s := range ram {
		lowest, highest, ok := s.bases(l)
		for _, address := range addresses {
			if !ok || !s.has(address) {
				continue
			}
			base := min(max(address&^(l.align-1), lowest), highest)
			first, _ := slices.BinarySearch(addresses, base)
			end, _ := slices.BinarySearch(addresses, base+l.size)
			if end-first > most {
				best, most = base, end-first
			}
		}
	}
	return best
}
