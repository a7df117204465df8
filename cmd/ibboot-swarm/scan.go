package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
)

// A scan is one look through the folders. It goes level by level, since images lie
// near the top, and the trees that they were made from go deep.
type scan struct {
	folders []string
	budget  int                   // how many more entries it may read
	found   func(location)        // is called for each large file
	warn    func(location, error) // is called for what has to be left out

	queue   []location // the folders that it has yet to read
	visited map[inode]bool
	listed  map[string]bool // the paths of the folders that it has read to their end
}

// run reports whether it has seen everything.
func (s *scan) run(ctx context.Context) (complete bool) {
	s.visited, s.listed = map[inode]bool{}, map[string]bool{}
	for _, folder := range s.folders {
		s.queue = append(s.queue, location{folder, "."})
	}
	for ; len(s.queue) > 0 && s.budget > 0 && ctx.Err() == nil; s.queue = s.queue[1:] {
		dir := s.queue[0]
		entries, err := s.list(ctx, dir)
		if err != nil && (dir.name == "." || !errors.Is(err, fs.ErrNotExist)) { // a subfolder may have just gone
			s.warn(dir, unreadable(err))
		}
		for _, entry := range entries {
			switch l := (location{dir.folder, filepath.Join(dir.name, entry.Name())}); {
			case entry.IsDir():
				s.queue = append(s.queue, l)
			case entry.Type() == fs.ModeSymlink:
				s.checkLink(l)
			default:
				s.found(l)
			}
		}
	}
	return s.budget > 0 && ctx.Err() == nil
}

// reached reports whether a scan that was cut short has still dealt with a name.
func (s *scan) reached(l location) bool {
	return s.listed[l.parent().path()] && !slices.Contains(s.queue, l)
}

// list returns a folder's subfolders, links and large files, in order of name.
func (s *scan) list(ctx context.Context, l location) (entries []fs.DirEntry, err error) {
	dir, err := os.OpenFile(l.path(), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	info, err := dir.Stat()
	if err != nil || s.visited[stampOf(info).inode] { // it is named twice, or mounted twice
		return nil, err
	}
	s.visited[stampOf(info).inode] = true
	for err == nil && s.budget > 0 && ctx.Err() == nil {
		var batch []fs.FileInfo
		batch, err = dir.Readdir(256)
		s.budget -= len(batch)
		for _, info := range batch {
			if info.IsDir() || info.Mode().Type() == fs.ModeSymlink || isLarge(info) {
				entries = append(entries, fs.FileInfoToDirEntry(info))
			}
		}
	}
	if errors.Is(err, io.EOF) {
		s.listed[l.path()], err = true, nil
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

func isLarge(info fs.FileInfo) bool { return info.Mode().IsRegular() && info.Size() >= swarm.MinSize }

// checkLink warns of a link to a folder or a large file that the scan will not reach.
func (s *scan) checkLink(link location) {
	if info, err := os.Stat(link.path()); err != nil || !info.IsDir() && !isLarge(info) {
		return
	}
	target, err := filepath.EvalSymlinks(link.path())
	if err != nil || slices.ContainsFunc(s.folders, func(folder string) bool {
		folder, err := filepath.EvalSymlinks(folder)
		return err == nil && strings.HasPrefix(target+"/", strings.TrimSuffix(folder, "/")+"/")
	}) {
		return
	}
	// Even that the target exists is a secret, unless everyone can see it.
	if _, err := (location{filepath.Dir(target), filepath.Base(target)}).stat(); err != nil {
		s.warn(link, fmt.Errorf("it is a link out of the folders, and %w", err))
		return
	}
	s.warn(link, errors.New("it is a link out of the folders; add the folder that it leads to"))
}

// unreadable words an error without its path, which the caller gives.
func unreadable(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("it cannot be read: %w", failure.Err)
	}
	return err
}
