package rawfd

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

// MountDetached mounts a file system nowhere, and returns a descriptor of its
// root. Each option is NAME or NAME=VALUE.
func MountDetached(fsType string, options ...string) (int, error) {
	fs, err := unix.Fsopen(fsType, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	for _, option := range options {
		if name, value, ok := strings.Cut(option, "="); ok {
			err = errors.Join(err, unix.FsconfigSetString(fs, name, value))
		} else {
			err = errors.Join(err, unix.FsconfigSetFlag(fs, name))
		}
	}
	mount := -1
	if err = errors.Join(err, unix.FsconfigCreate(fs)); err == nil {
		mount, err = unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, 0)
	}
	return mount, errors.Join(err, unix.Close(fs))
}
