package sniff

import (
	"io"
	"regexp"
)

// An Autoexec says where an iPXE binary looks for autoexec.ipxe.
type Autoexec int

// The places, in the order in which iPXE has had them.
const (
	// AutoexecNone is for BIOS builds, and for UEFI builds from before 2022.
	AutoexecNone Autoexec = iota
	// AutoexecBeside is the binary's folder, by TFTP only. It held until March 2024.
	AutoexecBeside
	// AutoexecRoot is the root by TFTP, and the binary's folder by HTTP.
	AutoexecRoot
	// AutoexecBoth is the binary's folder and then the root, from iPXE 2.0 on.
	AutoexecBoth
)

// ipxe1 matches the version of a build from before 2.0, with the date that
// distributions add. A build made outside git calls itself 1.0.0+.
var ipxe1 = regexp.MustCompile(`(?:1\.21\.1|1\.0\.0\+)(?:\+?git.?(20\d{6}))?`)

// ReadAutoexec returns where an iPXE binary looks for autoexec.ipxe.
func ReadAutoexec(r io.ReaderAt, size int64) Autoexec {
	const firstByTFTP = "20220117" // earlier builds read it only from a disk
	image := readLoader(r, size)
	if !IsUEFI(r) || !image.contains("autoexec.ipxe\x00") {
		return AutoexecNone
	}
	switch version := ipxe1.FindSubmatch(image); {
	case version == nil:
		return AutoexecBoth
	case image.contains("file:autoexec.ipxe\x00"):
		return AutoexecRoot
	case version[1] != nil && string(version[1]) < firstByTFTP:
		return AutoexecNone
	}
	return AutoexecBeside
}

// startsIPXE reports whether a shim is iPXE's, by the name of its default loader.
func startsIPXE(shim head) bool {
	return shim.contains("\\\x00i\x00p\x00x\x00e\x00.\x00e\x00f\x00i\x00") || shim.contains("\nshim.ipxe,")
}
