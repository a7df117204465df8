package kmod

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/rootfs"
	"github.com/ibboot/ibboot/internal/unpack"
)

// Plain returns a file's name without the ending that compression added.
func Plain(file string) string {
	format, _ := unpack.ByEnding(file)
	return strings.TrimSuffix(file, format.Ending)
}

// ReadFile returns a module's or a firmware file's content, unpacked.
func ReadFile(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	format, packed := unpack.ByEnding(file)
	if err != nil || !packed {
		return data, err
	}
	if data, err = io.ReadAll(format.Reader(bytes.NewReader(data))); err != nil {
		return nil, fmt.Errorf("unpacking %s: %w", file, err)
	}
	return data, nil
}

// FindFirmware looks under dir, a lib/firmware directory in root, where the given
// kernel release would. It returns "" if there is no such file.
func FindFirmware(root rootfs.Root, dir, release, name string) string {
	if !fs.ValidPath(name) {
		return ""
	}
	endings := []string{""}
	for _, format := range unpack.Formats {
		if format.Ending != "" {
			endings = append(endings, format.Ending)
		}
	}
	for _, ending := range endings {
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
