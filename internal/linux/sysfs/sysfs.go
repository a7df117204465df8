// Package sysfs reads the kernel's attributes. Which ones can be read depends on
// the driver and on the device's state, so the methods that return no error
// return zero for unknown.
package sysfs

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A Dir is a directory in sysfs.
type Dir string

const (
	// Root is where sysfs is mounted.
	Root Dir = "/sys"
	// Kernel holds the kernel's own sysctls, which have the same form.
	Kernel Dir = "/proc/sys/kernel"
)

// In returns a directory under d.
func (d Dir) In(names ...string) Dir { return Dir(filepath.Join(string(d), filepath.Join(names...))) }

// Read returns an attribute without its line end.
func (d Dir) Read(name string) (string, error) {
	content, err := os.ReadFile(string(d.In(name)))
	return strings.TrimSpace(string(content)), err
}

// List returns the names in d, in order.
func (d Dir) List() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Has reports whether d has an entry of that name.
func (d Dir) Has(name string) bool {
	_, err := os.Stat(string(d.In(name)))
	return err == nil
}

// Text is Read for an attribute that may be absent.
func (d Dir) Text(name string) string {
	s, err := d.Read(name)
	if err != nil {
		return ""
	}
	return s
}

// Number reads an attribute such as "3", "0x1f" or "4: ACTIVE".
func (d Dir) Number(name string) int {
	digits, _, _ := strings.Cut(d.Text(name), ":")
	n, err := strconv.ParseUint(digits, 0, 32)
	if err != nil {
		return 0
	}
	return int(n)
}

// Link returns the name of what a symbolic link points to.
func (d Dir) Link(name string) string {
	target, err := os.Readlink(string(d.In(name)))
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}
