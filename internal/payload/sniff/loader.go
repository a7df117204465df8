package sniff

import (
	"cmp"
	"io"
	"slices"
)

// biosLoader knows the network boot programs for BIOS. They are compressed,
// all but a prefix that holds their first messages.
func biosLoader(h head) Kind {
	const farJump = "\xea"
	switch {
	case h.has(0, farJump) && h.contains("PXELINUX "):
		return PXELINUX
	case h.has(0, farJump) && h.contains("PXE->EB:"),
		h.has(0x202, "HdrS") && h.contains("Installation failed - cannot continue"):
		return IPXE
	case h.has(0, "\xb2\x7f"+farJump+"\x00\x82\x00\x00"):
		return GRUB
	}
	return Unknown
}

func efiProgram(f *io.SectionReader, pe program) Kind {
	switch {
	case slices.Contains(pe.sections, ".linux"):
		return UnifiedKernel
	case slices.Contains(pe.sections, "mods"):
		return GRUB
	}
	// The others have to be searched, and none of them is large.
	const largest = 4 << 20
	if f.Size() > largest {
		return EFI
	}
	switch body := readHead(io.NewSectionReader(f, 0, f.Size()), int(f.Size())); {
	case body.contains("UEFI SHIM") && startsIPXE(body):
		return IPXEShim
	case body.contains("UEFI SHIM"):
		return Shim
	case body.contains("#!ipxe"), body.contains("#!gpxe"), body.contains("ipxe.org"):
		return IPXE
	case body.contains("pxelinux.cfg"), body.contains("syslinux"):
		return PXELINUX
	}
	return EFI
}

// A program is what the PE headers of a UEFI program say.
type program struct {
	machine  int64
	sections []string
	table    head  // of the sections
	end      int64 // of the sections and the signature
	// These two are 0 if it is not signed.
	signatureStart, signatureEnd int64
	// A signature covers the headers, but for two fields.
	checksumAt, signatureEntryAt, headersEnd int64
}

const sectionHeader = 40

func parsePE(file head) (pe program, ok bool) {
	const (
		fileHeader     = 24
		magic64        = 0x20b
		signatureEntry = 4
	)
	h := file.from(file.number(0x3c, 4))
	if !file.has(0, "MZ") || !h.has(0, "PE\x00\x00") || len(h) < fileHeader {
		return pe, false
	}
	pe.machine = h.number(4, 2)

	optional := h.from(fileHeader)
	directory := optional.from(92) // a count, then entries of offset and size
	if optional.number(0, 2) == magic64 {
		directory = optional.from(108)
	}
	if entry := directory.from(4 + 8*signatureEntry); directory.number(0, 4) > signatureEntry && entry.number(4, 4) > 0 {
		pe.signatureStart, pe.signatureEnd = entry.number(0, 4), entry.number(0, 4)+entry.number(4, 4)
		pe.signatureEntryAt = int64(len(file) - len(entry))
	}
	pe.checksumAt, pe.headersEnd = int64(len(file)-len(optional.from(64))), optional.number(60, 4)

	pe.end = pe.signatureEnd
	section, count := optional.from(h.number(20, 2)), h.number(6, 2)
	if count*sectionHeader > int64(len(section)) {
		return program{}, false
	}
	pe.table = section[:count*sectionHeader]
	for range count {
		pe.sections = append(pe.sections, section.name(0, 8))
		if size := section.number(16, 4); size > 0 {
			pe.end = max(pe.end, section.number(20, 4)+size)
		}
		section = section.from(sectionHeader)
	}
	return pe, true
}

// architectures spells the PE machine types as GOARCH does.
var architectures = map[int64]string{0x8664: "amd64", 0xaa64: "arm64", 0x5064: "riscv64", 0x6264: "loong64"}

func (pe program) arch() string { return cmp.Or(architectures[pe.machine], "an unknown architecture") }
