package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/ibboot/ibboot/internal/unpack"
)

// readKernel returns a kernel, unpacked so that firmware can start it. It fails
// if the kernel is not the release that the image's modules are for.
func readKernel(file, release string) ([]byte, error) {
	kernel, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	// Some distributions gzip their arm64 kernels and leave the rest to GRUB.
	if bytes.HasPrefix(kernel, []byte(unpack.Gzip.Magic)) {
		if kernel, err = io.ReadAll(unpack.Gzip.Reader(bytes.NewReader(kernel))); err != nil {
			return nil, fmt.Errorf("unpacking %s: %w", file, err)
		}
	}
	if found := releaseOf(kernel); found != "" && found != release {
		return nil, fmt.Errorf("%s is Linux %s, but the modules are for %s", file, found, release)
	}
	return kernel, nil
}

var (
	banner       = regexp.MustCompile(`Linux version (\d\S*) \(`)
	setupVersion = regexp.MustCompile(`^(\d\S*) \(`)
)

// releaseOf returns a kernel's release, or "" if that is only in its compressed part.
func releaseOf(kernel []byte) string {
	const setup, magic, pointer = 0x200, 0x202, 0x20e // in a bzImage
	pattern := banner
	if len(kernel) >= pointer+2 && bytes.HasPrefix(kernel[magic:], []byte("HdrS")) {
		at := setup + int(binary.LittleEndian.Uint16(kernel[pointer:]))
		pattern, kernel = setupVersion, kernel[min(at, len(kernel)):]
	}
	if found := pattern.FindSubmatch(kernel); found != nil {
		return string(found[1])
	}
	return ""
}
