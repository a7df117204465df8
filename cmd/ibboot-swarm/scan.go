package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
)

// A listing is what one look at the folders has found.
type listing struct {
	files    map[string]*file // the large ones, by path
	warnings []string
	seen     map[inode]bool
}

// findFiles lists each large file once, under the first of its names. A link
// counts only if it leads out: it is not offered, but may be another file's twin.
func findFiles(folders []string) listing {
	l := listing{files: map[string]*file{}, seen: map[inode]bool{}}
	var links [][2]string
	for _, folder := range folders {
		l.note(folder, ".", fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				l.note(folder, name, err) // the rest of the folder is still of use
			case entry.Type() == fs.ModeSymlink:
				links = append(links, [2]string{folder, name})
			default:
				l.add(folder, name, errUnhashed)
			}
			return nil
		}))
	}
	for _, link := range links { // last, when all that is inside has been seen
		l.add(link[0], link[1], errLink)
	}
	return l
}

func (l *listing) add(folder, name string, obstacle error) {
	path, isLink := filepath.Join(folder, name), errors.Is(obstacle, errLink)
	info, err := os.Stat(path)
	if err != nil {
		if !isLink {
			l.note(folder, name, err)
		}
		return
	}
	isLarge := info.Mode().IsRegular() && info.Size() >= swarm.MinSize
	if !isLarge && !info.IsDir() || l.seen[stampOf(info).inode] {
		return
	}
	l.seen[stampOf(info).inode] = true
	if isLarge {
		l.files[path] = &file{folder: folder, name: name, stamp: stampOf(info), found: time.Now(), obstacle: obstacle}
	} else if isLink {
		l.warnings = append(l.warnings, path+" is a link out of the folders, and is not followed; add the folder that it leads to")
	}
}

// note makes a warning of an error, unless that is of a file that has just gone.
func (l *listing) note(folder, name string, err error) {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil && (name == "." || !errors.Is(err, fs.ErrNotExist)) {
		l.warnings = append(l.warnings, fmt.Sprintf("%s cannot be read: %v", filepath.Join(folder, name), err))
	}
}
