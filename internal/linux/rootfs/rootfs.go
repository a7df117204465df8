// Package rootfs finds files in another system's root directory, such as a node
// image. It follows links as that system would, so none leads out of the root.
package rootfs

import (
	"fmt"
	"os"
	"path/filepath"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Root is the absolute path of a root directory. The zero value is this
// machine's, whose links need no help. Every path that a method takes or
// returns is a path on this machine.
type Root string

// Open returns the Root at dir.
func Open(dir string) (Root, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return "", err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory; unpack or mount the image first", dir)
	}
	return Root(dir), nil
}

// Join returns the path of a name in the root, without following links.
func (r Root) Join(name ...string) string {
	return filepath.Join("/", string(r), filepath.Join(name...))
}

// Resolve follows the links in a path below the root. The result need not exist.
func (r Root) Resolve(path string) (string, error) {
	if r == "" {
		return path, nil
	}
	name, err := filepath.Rel(string(r), path)
	if err != nil {
		return "", err
	}
	return securejoin.SecureJoin(string(r), name)
}

// Find resolves the first of the paths that leads to something, or returns "".
func (r Root) Find(paths ...string) string {
	for _, path := range paths {
		if path, err := r.Resolve(path); err == nil {
			if _, err := os.Stat(path); err == nil {
				return path
			}
		}
	}
	return ""
}

// ReadFile returns the content of a file below the root.
func (r Root) ReadFile(path string) ([]byte, error) {
	path, err := r.Resolve(path)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// ReadDir lists a directory below the root, in order.
func (r Root) ReadDir(path string) ([]os.DirEntry, error) {
	path, err := r.Resolve(path)
	if err != nil {
		return nil, err
	}
	return os.ReadDir(path)
}
