package restage

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
	"github.com/ibboot/ibboot/internal/report"
)

// filePrefix starts the name of each staged file. No other file is ever removed.
const filePrefix = "staged-"

// A folder is private to this user. It is held open, since others may be able to
// rename the folders above it.
type folder struct{ *os.File }

func openFolder(path string) (folder, error) {
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return folder{}, err
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return folder{}, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(int(dir.Fd()), &stat); err == nil && int(stat.Uid) != os.Geteuid() {
		err = report.NewFault(report.SystemError, path+" belongs to another user", "remove it")
	} else if err == nil {
		err = dir.Chmod(0o700)
	}
	if err != nil {
		return folder{}, errors.Join(err, dir.Close())
	}
	return folder{dir}, nil
}

// mountMemory gives path a tmpfs of its own, unless it has one. An image would
// fill /run, which takes only a tenth or a fifth of the memory.
func mountMemory(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil || isMounted(path) {
		return err
	}
	if err := unix.Mount("ibboot", path, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=0700,size=100%"); err != nil {
		return &os.PathError{Op: "mounting a tmpfs on", Path: path, Err: err}
	}
	return nil
}

func unmountMemory(path string) error {
	if !isMounted(path) {
		return nil
	}
	if err := unix.Unmount(path, unix.MNT_DETACH); err != nil {
		return &os.PathError{Op: "unmounting", Path: path, Err: err}
	}
	return os.Remove(path)
}

func isMounted(path string) bool {
	var dir, parent unix.Stat_t
	return unix.Stat(path, &dir) == nil && unix.Stat(filepath.Dir(path), &parent) == nil && dir.Dev != parent.Dev
}

// space returns what is free in the folder, and whether that takes memory. An
// overlay on a diskless node does.
func (f folder) space() (free int64, inMemory bool, _ error) {
	var stat unix.Statfs_t
	if err := unix.Fstatfs(int(f.Fd()), &stat); err != nil {
		return 0, false, &os.PathError{Op: "statfs", Path: f.Name(), Err: err}
	}
	inMemory = slices.Contains([]int64{unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC}, stat.Type)
	return int64(stat.Bavail) * stat.Bsize, inMemory, nil
}

func (f folder) open(name string, flags int) (*os.File, error) {
	path := filepath.Join(f.Name(), name)
	fd, err := unix.Openat(int(f.Fd()), name, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// create returns a file with no name, so that a run which is killed leaves nothing.
func (f folder) create() (*os.File, error) {
	file, err := f.open(".", unix.O_RDWR|unix.O_TMPFILE)
	return file, report.Advise(err, report.SystemError, "name a folder that root can write to, on a local disk, with -dir")
}

// link gives an open file a new name.
func (f folder) link(file *os.File) (name string, _ error) {
	name = filePrefix + rand.Text()
	if err := unix.Linkat(unix.AT_FDCWD, rawfd.Path(file.Fd()), int(f.Fd()), name, unix.AT_SYMLINK_FOLLOW); err != nil {
		return "", &os.PathError{Op: "keeping a file in", Path: f.Name(), Err: err}
	}
	return name, nil
}

// removeBut removes every staged file but those of a list.
func (f folder) removeBut(files []listed) error {
	dir, err := f.open(".", unix.O_RDONLY)
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		if strings.HasPrefix(name, filePrefix) && !slices.ContainsFunc(files, func(l listed) bool { return l.Name == name }) {
			err = errors.Join(err, os.NewSyscallError("removing "+filepath.Join(f.Name(), name), unix.Unlinkat(int(f.Fd()), name, 0)))
		}
	}
	return errors.Join(err, dir.Close())
}
