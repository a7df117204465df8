package kmod

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Copy is one file that holds a module. A kernel with vendor drivers has several.
type Copy struct {
	Path string // within the module directory
	// Source is where Path leads on this machine, or "" for a link to nothing.
	Source string
}

// scan records the modules in dir, whose path within the module directory is
// prefix. Like depmod it follows links to directories, but not back to parents.
func (x *Index) scan(dir, prefix string, parents []fs.FileInfo) error {
	info, err := os.Stat(dir)
	if err != nil || slices.ContainsFunc(parents, func(p fs.FileInfo) bool { return os.SameFile(p, info) }) {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		file := Copy{path.Join(prefix, entry.Name()), filepath.Join(dir, entry.Name())}
		if file.Path == "build" || file.Path == "source" {
			continue
		}
		isDir := entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			file.Source = x.root.Find(file.Source)
			target, err := os.Stat(file.Source)
			isDir = err == nil && target.IsDir()
		}
		if isDir {
			err = errors.Join(err, x.scan(file.Source, file.Path, append(parents, info)))
		} else if name, ok := nameOf(file.Path); ok {
			x.copies[name] = append(x.copies[name], file)
		}
	}
	return err
}

// sortCopies puts first the copy of each module that is to be used.
func (x *Index) sortCopies(compare func(a, b string) int) error {
	list, err := x.list("modules.dep")
	listed := map[string]bool{}
	for line := range strings.Lines(list) {
		file, _, _ := strings.Cut(line, ":")
		listed[file] = true
	}
	standing := func(c Copy) int {
		return slices.Index([]bool{listed[c.Path], c.Source != "", true}, true)
	}
	for _, copies := range x.copies {
		slices.SortStableFunc(copies, func(a, b Copy) int { return cmp.Or(standing(a)-standing(b), compare(a.Path, b.Path)) })
	}
	return err
}

// Copies returns every file that holds a module, the one in use first.
func (x *Index) Copies(name string) []Copy { return x.copies[canonical(name)] }

// brokenLink explains a Copy without a Source.
func (x *Index) brokenLink(file Copy) error {
	err := fmt.Errorf("%s is a link to nothing", filepath.Join(x.dir, file.Path))
	if x.root == "" {
		return fmt.Errorf("%w; if it is in a node image, name the image's root with mkibboot -root", err)
	}
	return fmt.Errorf("%w in %s", err, x.root)
}
