package sniff

import "strings"

// linux reads a kernel's header. It sets FullSize, and leaves it to the caller
// to compare.
func linux(h head) Info {
	pe, isPE := parsePE(h)
	info := Info{Kind: Kernel, FullSize: pe.end, Signed: pe.signatureEnd > 0}
	switch {
	case h.has(0x1fe, "\x55\xaa") && h.has(0x202, "HdrS"):
		return bzImage(h, pe)
	case h.has(0, "MZ") && h.has(4, "zimg"):
		info.Arch = pe.arch()
		info.Packing = Packing{Method: zbootMethod(h.name(24, 32)), Offset: h.number(8, 4), Size: h.number(12, 4)}
		info.FullSize = max(info.FullSize, info.Packing.Offset+info.Packing.Size)
		if !isPE {
			info.Kind = TruncatedKernel
		}
	case h.has(0x38, "ARM\x64"):
		// The kernel would silently cut a longer command line.
		info.Arch, info.Memory, info.MaxCmdline = "arm64", h.number(16, 6), 2047
		if h.has(0, "MZ") && !isPE {
			info.Kind = TruncatedKernel
		}
	case h.has(0x38, "RSC\x05"):
		info.Arch, info.Memory = "riscv64", h.number(16, 6)
	case h.has(0x24, "\x18\x28\x6f\x01"):
		info.Arch = "arm"
	case isPE && h.has(0x38, "\xcd\x23\x82\x81") && pe.arch() == "loong64":
		info.Arch = "loong64"
	default:
		return Info{}
	}
	return info
}

// bzImage reads the x86 boot protocol's setup header.
func bzImage(h head, pe program) Info {
	const (
		headerEnd = 0x264
		// kexec keeps this much of the command line for a crash kernel's
		// elfcorehdr=, and counts the NUL.
		reserved = 30 + 1
		// 64-bit, and may be loaded above 4 GiB.
		neededFlags = 0x3
	)
	version, flags := h.number(0x206, 2), h.number(0x236, 2)
	switch {
	case len(h) < headerEnd:
		return Info{Kind: TruncatedKernel}
	case version < 0x20c || flags&neededFlags != neededFlags:
		return Info{Kind: OtherBzImage}
	}
	setupSectors := h.number(0x1f1, 1)
	if setupSectors == 0 {
		setupSectors = 4
	}
	// The rest is counted in units of 16 bytes, and Linux pads it to that.
	size := (setupSectors+1)*512 + h.number(0x1f4, 4)*16
	return Info{
		Kind:       Kernel,
		Arch:       "amd64",
		FullSize:   max(size, pe.signatureEnd),
		Memory:     h.number(0x260, 4),
		MaxCmdline: int(max(min(h.number(0x238, 4), 1<<20)-reserved, 0)),
		Signed:     pe.signatureEnd > 0,
	}
}

// zbootMethod turns the name of a rule in the kernel's build into a format's.
func zbootMethod(rule string) string {
	for _, method := range []string{"gzip", "zstd", "xz", "lzma", "lz4", "lzo"} {
		if strings.HasPrefix(rule, method) {
			return method
		}
	}
	return "an unknown method"
}
