package netif

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// resolvConf spells the resolver's file. Search domains come from the network,
// so only those made of host name characters get in.
func resolvConf(name string, s Settings) string {
	var file strings.Builder
	for _, server := range s.DNS {
		if server.Is6() && server.IsLinkLocalUnicast() {
			server = server.WithZone(name)
		}
		file.WriteString("nameserver " + server.String() + "\n")
	}
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789-_."
	search := slices.DeleteFunc(slices.Clone(s.Search), func(domain string) bool {
		return domain == "" || strings.Trim(strings.ToLower(domain), allowed) != ""
	})
	if len(search) > 0 {
		file.WriteString("search " + strings.Join(search, " ") + "\n")
	}
	return file.String()
}

// setResolver replaces the file at path in one step. The earlier one, which may
// be a symbolic link that must not be written through, is put back by the Undo.
func setResolver(path, content string) (Undo, error) {
	path = cmp.Or(path, "/etc/resolv.conf")
	undo, err := remember(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if err := replace(path, func(next string) error { return os.WriteFile(next, []byte(content), 0o644) }); err != nil {
		return nil, err
	}
	return func() error { return undone("restoring "+path, undo()) }, nil
}

// remember returns an Undo that makes path what it is now.
func remember(path string) (Undo, error) {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return func() error { return os.RemoveAll(path) }, nil
	case err != nil:
		return nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		return func() error { return replace(path, func(next string) error { return os.Symlink(target, next) }) }, err
	}
	content, err := os.ReadFile(path)
	return func() error {
		return replace(path, func(next string) error { return os.WriteFile(next, content, info.Mode().Perm()) })
	}, err
}

// replace has create make a file beside path, and renames it to path.
func replace(path string, create func(next string) error) error {
	next := fmt.Sprintf("%s.ibboot%d", path, os.Getpid())
	err := create(next)
	if err == nil {
		err = os.Rename(next, path)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(next))
	}
	return nil
}
