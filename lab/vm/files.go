package vm

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/u-root/u-root/pkg/cpio"
)

// Files maps paths to contents. In a guest, every file is executable.
type Files map[string]string

// Archive returns the files, and the folders above them, as an uncompressed
// cpio archive.
func Archive(t T, files Files) string {
	t.Helper()
	return must(t, files.archive)
}

func (files Files) archive() (string, error) {
	records := map[string]cpio.Record{}
	for name, content := range files {
		name = strings.TrimPrefix(name, "/")
		records[name] = cpio.StaticFile(name, content, 0o755)
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			records[dir] = cpio.Directory(dir, 0o755)
		}
	}
	var archive strings.Builder
	w := cpio.Newc.Writer(&archive)
	for _, name := range slices.Sorted(maps.Keys(records)) {
		if err := w.WriteRecord(records[name]); err != nil {
			return "", err
		}
	}
	err := cpio.WriteTrailer(w)
	return archive.String(), err
}

// ReadFile returns the content of a file on the host.
func ReadFile(t T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

// TempFile writes a file that lasts as long as the scenario, and returns its path.
func TempFile(t T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// Noise returns size bytes that do not compress, the same ones every time.
func Noise(size int) string {
	r := rand.New(rand.NewPCG(uint64(size), 0))
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(r.Uint32())
	}
	return string(data)
}

// Hash returns the SHA-256 of content in hex.
func Hash(content string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
}
