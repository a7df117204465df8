package kmod

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/ibboot/ibboot/internal/linux/rootfs"
)

// packedEndings are what distributions add to modules and firmware.
var packedEndings = []string{".xz", ".zst", ".gz"}

// Plain returns a file's name without the ending that compression added.
func Plain(file string) string {
	if ending := path.Ext(file); slices.Contains(packedEndings, ending) {
		return strings.TrimSuffix(file, ending)
	}
	return file
}

// ReadFile returns a module's or a firmware file's content, unpacked.
func ReadFile(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil || Plain(file) == file {
		return data, err
	}
	if data, err = unpack(path.Ext(file), bytes.NewReader(data)); err != nil {
		return nil, fmt.Errorf("unpacking %s: %w", file, err)
	}
	return data, nil
}

func unpack(ending string, packed io.Reader) (data []byte, err error) {
	var plain io.Reader
	switch ending {
	case ".xz":
		plain, err = xz.NewReader(packed)
	case ".gz":
		plain, err = gzip.NewReader(packed)
	default:
		// Without concurrency the decoder holds nothing that needs closing.
		plain, err = zstd.NewReader(packed, zstd.WithDecoderConcurrency(1))
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(plain)
}

// FindFirmware looks under dir, a lib/firmware directory in root, where the given
// kernel release would. It returns "" if there is no such file.
func FindFirmware(root rootfs.Root, dir, release, name string) string {
	if !fs.ValidPath(name) {
		return ""
	}
	for _, ending := range append([]string{""}, packedEndings...) {
		for _, sub := range []string{"updates/" + release, "updates", release, ""} {
			if file := root.Find(filepath.Join(dir, sub, name+ending)); file != "" {
				return file
			}
		}
	}
	return ""
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}
