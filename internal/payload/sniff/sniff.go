// Package sniff tells by its content what a boot file is. Names say little:
// servers hand out scripts called pxelinux.0 and error pages called vmlinuz.
package sniff

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/ibboot/ibboot/internal/text"
)

// A Kind is a sort of file.
type Kind int

// The kinds. A kernel is one for any architecture, packed or not.
const (
	Unknown Kind = iota
	Empty
	Kernel
	TruncatedKernel
	OtherBzImage // has the x86 boot header, but is no 64-bit Linux of the last decade
	ELF          // a vmlinux, for one
	IPXEScript
	PXELINUX // for BIOS or UEFI
	IPXE     // any build, xNBA too
	GRUB
	Shim
	IPXEShim
	UnifiedKernel
	EFI // any other UEFI program
	Archive
	Compressed
	HTML
	Text
)

var names = [...]string{
	Unknown:         "data of no known format",
	Empty:           "an empty file",
	Kernel:          "a Linux kernel",
	TruncatedKernel: "a truncated Linux kernel",
	OtherBzImage:    "a bzImage that kexec cannot start (32-bit, older than Linux 3.8, or not Linux)",
	ELF:             "an ELF file (a vmlinux, perhaps, which kexec cannot start)",
	IPXEScript:      "an iPXE script",
	PXELINUX:        "the PXELINUX boot loader",
	IPXE:            "the iPXE boot loader",
	GRUB:            "the GRUB boot loader",
	Shim:            "the shim boot loader, which starts GRUB",
	IPXEShim:        "the shim boot loader, which starts iPXE",
	UnifiedKernel:   "a unified kernel image",
	EFI:             "a UEFI program",
	Archive:         "a cpio archive (an initrd, perhaps)",
	Compressed:      "compressed data (an initrd, perhaps)",
	HTML:            "an HTML page",
	Text:            "text",
}

// String names the kind, to follow "the file is".
func (k Kind) String() string { return names[k] }

// IsLoader reports whether the file is another network boot loader.
func (k Kind) IsLoader() bool {
	return k == PXELINUX || k == IPXE || k == GRUB || k == Shim || k == IPXEShim
}

// IsText reports whether the file could be a script or a config.
func (k Kind) IsText() bool { return k == IPXEScript || k == Text || k == HTML || k == Empty }

// Info is what a file's content says about it.
type Info struct {
	Kind Kind
	Size int64
	// Quote is a page's title or a text's first line, fit to print.
	Quote string

	// The rest is for kernels. What a header does not say is zero.

	Arch       string // as GOARCH spells it
	FullSize   int64  // what a truncated kernel should have had
	Packing    Packing
	Memory     int64 // what it takes up once loaded
	MaxCmdline int   // the longest command line that kexec can pass to it
	Signed     bool
}

// Packing says where a packed kernel lies in its file. Method is empty for a
// kernel that kexec takes as it is, such as a bzImage.
type Packing struct {
	Method       string // "gzip", "zstd", or another that a zboot header names
	Offset, Size int64
}

// String describes the file, to follow "the file is".
func (i Info) String() string {
	switch {
	case i.Kind == Kernel:
		return fmt.Sprintf("%s for %s", i.Kind, i.Arch)
	case i.Kind == TruncatedKernel && i.FullSize > 0:
		return fmt.Sprintf("%s (%d of %d bytes)", i.Kind, i.Size, i.FullSize)
	case i.Quote != "":
		return fmt.Sprintf(`%s ("%s")`, i.Kind, i.Quote)
	case i.Kind == Unknown:
		return fmt.Sprintf("%s of %s", text.Size(i.Size), i.Kind)
	}
	return i.Kind.String()
}

// HeadSize covers every header, and the plain text in the BIOS loaders.
const HeadSize = 16 << 10

// Inspect tells what the size bytes in r are. It treats a read error as the end of the file.
func Inspect(r io.ReaderAt, size int64) Info {
	f := io.NewSectionReader(r, 0, size)
	info := inspect(f, readHead(f, HeadSize))
	info.Size = size
	return info
}

func inspect(f *io.SectionReader, h head) Info {
	if f.Size() == 0 {
		return Info{Kind: Empty}
	}
	// ipxe.lkrn has a kernel's header, and a kernel has a UEFI program's.
	if kind := biosLoader(h); kind != Unknown {
		return Info{Kind: kind}
	}
	if info := linux(h); info.Kind != Unknown {
		if info.Kind == Kernel && f.Size() < info.FullSize {
			info.Kind = TruncatedKernel
		}
		return info
	}
	if pe, ok := parsePE(h); ok {
		return Info{Kind: efiProgram(f, pe)}
	}
	switch {
	case h.has(0, "\x1f\x8b"):
		return gzipped(f)
	case h.has(0, "\x7fELF"):
		return Info{Kind: ELF}
	case isArchive(h):
		return Info{Kind: Archive}
	case h.has(0, "\xfd7zXZ\x00"), h.has(0, "\x28\xb5\x2f\xfd"), h.has(0, "\x02\x21\x4c\x18"), h.has(0, "\x89LZO"),
		h.has(0, "BZh") && h.has(4, "1AY&SY"):
		return Info{Kind: Compressed}
	}
	return textKind(h)
}

func isArchive(h head) bool { return h.has(0, "070701") || h.has(0, "070702") }

// gzipped looks at the start of what f holds. Whether the rest is there shows
// only when it is unpacked.
func gzipped(f *io.SectionReader) Info {
	r, err := gzip.NewReader(io.NewSectionReader(f, 0, min(f.Size(), 1<<20)))
	if err != nil {
		return Info{Kind: Compressed}
	}
	h := readHead(r, HeadSize)
	switch inner := linux(h); {
	case inner.Kind == Kernel && inner.Packing.Method == "":
		inner.Packing = Packing{Method: "gzip", Size: f.Size()}
		return inner
	case isArchive(h):
		return Info{Kind: Archive}
	}
	return Info{Kind: Compressed}
}

// textKind tells the kinds of text apart, however an editor has saved them.
func textKind(h head) Info {
	s := strings.TrimSpace(text.Clean(h))
	line, _, _ := strings.Cut(s, "\n")
	lower := lowerASCII(s)
	if words := strings.Fields(lowerASCII(line)); len(words) > 0 && (words[0] == "#!ipxe" || words[0] == "#!gpxe") {
		return Info{Kind: IPXEScript}
	}
	if strings.ContainsFunc(s, isBinary) {
		return Info{}
	}
	for _, tag := range []string{"<!doctype html", "<html", "<head", "<body", "<title", "<h1"} {
		if strings.HasPrefix(s, "<") && strings.Contains(lower, tag) {
			return Info{Kind: HTML, Quote: quote(title(s, lower))}
		}
	}
	return Info{Kind: Text, Quote: quote(line)}
}

// isBinary allows most control codes, because PXELINUX files set colours with them.
func isBinary(r rune) bool { return r == 0 || r == unicode.MaxASCII }

// lowerASCII keeps every byte at its offset, which strings.ToLower does not.
func lowerASCII(s string) string {
	b := []byte(s)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] += 'a' - 'A'
		}
	}
	return string(b)
}

func title(page, lower string) string {
	_, rest, _ := strings.Cut(lower, "<title>")
	name, _, _ := strings.Cut(page[len(page)-len(rest):], "<")
	return name
}

func quote(s string) string {
	const longest = 60
	runes := []rune(strings.Join(strings.Fields(s), " "))
	if len(runes) > longest {
		runes = append(runes[:longest], '.', '.', '.')
	}
	return text.Escape(string(runes))
}

// A head is the start of a file. Past its end, it reads as zeros.
type head []byte

func readHead(r io.Reader, size int) head {
	h := make(head, size)
	n, err := io.ReadFull(r, h)
	if err != nil {
		return h[:n]
	}
	return h
}

func (h head) from(offset int64) head { return h[min(offset, int64(len(h))):] }

func (h head) has(offset int64, magic string) bool {
	return bytes.HasPrefix(h.from(offset), []byte(magic))
}

func (h head) contains(s string) bool { return bytes.Contains(h, []byte(s)) }

// number reads a little-endian field of up to seven bytes.
func (h head) number(offset int64, width int) (n int64) {
	field := h.from(offset)
	for i := range min(width, len(field)) {
		n |= int64(field[i]) << (8 * i)
	}
	return n
}

// name reads a field that NULs end or pad.
func (h head) name(offset int64, width int) string {
	field := h.from(offset)
	name, _, _ := bytes.Cut(field[:min(width, len(field))], []byte{0})
	return string(name)
}
