package initramfs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/text"
)

func (b *builder) addFiles() error {
	b.begin("files")
	for _, f := range b.Files {
		if err := b.addTree(f); err != nil {
			return fmt.Errorf("adding %s: %w", f.Source, err)
		}
	}
	return nil
}

// addTree follows a link that f names, and keeps the links below it.
func (b *builder) addTree(f File) error {
	top, err := filepath.EvalSymlinks(f.Source)
	if err != nil {
		return err
	}
	if strings.HasSuffix(f.Path, "/") && !isDir(top) {
		f.Path += filepath.Base(f.Source)
	}
	return filepath.WalkDir(top, func(source string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		below, err := filepath.Rel(top, source)
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return b.addEntry(source, path.Clean(path.Join("/", f.Path, below)[1:]), info)
	})
}

func (b *builder) addEntry(source, name string, info fs.FileInfo) error {
	switch {
	case name == image.Path, name == "TRAILER!!!":
		return fmt.Errorf("/%s is reserved", name)
	case info.IsDir():
		return b.mkdir(name)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return b.link(name, target)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file, folder or link", source)
	case info.Size() > maxFileSize:
		return fmt.Errorf("%s has %s; an image's files must be under 4 GiB", source, text.Size(info.Size()))
	}
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	// Only the owner's execute bit is kept: the rest depends on a umask.
	if info.Mode()&0o100 != 0 {
		return b.file(name, content, 0o755)
	}
	return b.file(name, content, 0o644)
}
