// Package public opens only what every user of this machine may read, whatever
// rights this process has.
package public

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
)

// ErrPrivate means that some user may not read a file, or reach it.
var ErrPrivate = errors.New("not everyone may read")

// Rights, as in one digit of a mode.
const (
	read   = 0o4
	search = 0o1
)

const maxLinks = 40 // as in Linux

// Open opens the regular file or the folder that has a name in a folder. The
// folder's path is absolute and may hold links. The name may hold none.
//
// Everyone must be able to pass each folder on the way from the root. From the
// given folder down they must be able to list them too, since a name that only
// some users know may be what guards a file.
func Open(folder, name string) (_ *os.File, err error) {
	w := walk{fd: unix.AT_FDCWD}
	defer func() { err = errors.Join(err, w.close()) }()
	if err := w.follow(folder); err != nil {
		return nil, err
	}
	for part := range strings.SplitSeq(name, "/") {
		if err := w.require(read | search); err != nil {
			return nil, err
		}
		if err := w.enter(part); err != nil {
			return nil, err
		}
	}
	switch w.mode & unix.S_IFMT {
	case unix.S_IFREG:
		err = w.require(read)
	case unix.S_IFDIR:
		err = w.require(read | search)
	default:
		err = fmt.Errorf("%s is neither a file nor a folder", w.path)
	}
	if err != nil {
		return nil, err
	}
	// O_NONBLOCK keeps this from waiting for another program's lease.
	fd, err := unix.Open(w.handle(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: w.path, Err: err}
	}
	return os.NewFile(uintptr(fd), w.path), nil
}

// A walk goes down a path by descriptors, so that what it has checked cannot be
// swapped for something else.
type walk struct {
	fd    int
	mode  uint32
	path  string
	links int
}

// follow goes along a path, as the kernel would for any user.
func (w *walk) follow(path string) error {
	if filepath.IsAbs(path) {
		if err := w.enter("/"); err != nil {
			return err
		}
	}
	for part := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if err := w.require(search); err != nil {
			return err
		}
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(w.fd, part, target)
		if err != nil { // it is no link, or enter will meet the same error
			err = w.enter(part)
		} else if w.links++; w.links > maxLinks {
			err = &fs.PathError{Op: "open", Path: filepath.Join(w.path, part), Err: unix.ELOOP}
		} else {
			err = w.follow(string(target[:n]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// enter takes one step, and follows no link.
func (w *walk) enter(name string) error {
	path := name
	if name != "/" {
		path = filepath.Join(w.path, name)
	}
	// Without O_DIRECTORY, the kernel would not mount an automounter's folder.
	const flags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Openat(w.fd, name, flags|unix.O_DIRECTORY, 0)
	if errors.Is(err, unix.ENOTDIR) {
		fd, err = unix.Openat(w.fd, name, flags, 0)
	}
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	var stat unix.Stat_t
	err = errors.Join(unix.Fstat(fd, &stat), w.close())
	w.fd, w.mode, w.path = fd, stat.Mode, path
	return err
}

// require fails unless everyone has the rights to where the walk stands. The bits
// for others are not enough: a mode of 0604 shuts a group out.
func (w *walk) require(rights uint32) error {
	if all := rights * 0o111; w.mode&all != all {
		return fmt.Errorf("%w %s, whose mode is %04o", ErrPrivate, w.path, w.mode&0o7777)
	}
	for _, acl := range acls {
		value, err := attribute(w.handle(), acl.attribute)
		if err != nil {
			return fmt.Errorf("reading the ACL of %s: %w", w.path, err)
		}
		if len(value) > 0 && !acl.allows(value, rights) {
			return fmt.Errorf("%w %s, because of its ACL", ErrPrivate, w.path)
		}
	}
	return nil
}

// handle is a path that leads to the descriptor's file, for calls that refuse O_PATH.
func (w *walk) handle() string { return rawfd.Path(w.fd) }

func (w *walk) close() error {
	if w.fd == unix.AT_FDCWD {
		return nil
	}
	return unix.Close(w.fd)
}
