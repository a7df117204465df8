package sniff

import (
	"io"
	"strings"
)

// KernelVersion returns what uname -r and uname -v say under a kernel. Both are
// empty unless it is a bzImage: no other header has them.
func KernelVersion(r io.ReaderAt) (release, version string) {
	const setup, magic, pointer, longest = 0x200, 0x202, 0x20e, 256
	h := readHead(io.NewSectionReader(r, 0, HeadSize), HeadSize)
	if !h.has(magic, "HdrS") || h.number(pointer, 2) == 0 {
		return "", ""
	}
	// The text is "RELEASE (USER@HOST) VERSION".
	h = readHead(io.NewSectionReader(r, setup+h.number(pointer, 2), longest), longest)
	release, rest, ok := strings.Cut(h.name(0, longest), " (")
	if _, version, _ = strings.Cut(rest, ") "); !ok {
		return "", ""
	}
	return release, version
}
