// Package writers tells whether any process can still write to a file.
package writers

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
)

// ErrOpen means that a file is open, or mapped, for writing.
var ErrOpen = errors.New("a program has it open for writing")

// Check returns nil if f's file has no writer, and ErrOpen if it has one. Any
// other error means that the kernel will not say. f must be read-only.
//
// It goes by a read lease, which Linux grants only on a file with no writer, and
// only to the file's owner or with CAP_LEASE.
func Check(f *os.File) error {
	return rawfd.Use(f, func(fd int) error {
		var fs unix.Statfs_t
		if err := unix.Fstatfs(fd, &fs); err != nil {
			return os.NewSyscallError("fstatfs", err)
		}
		switch uint32(fs.Type) {
		case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC: // these refuse leases for other reasons too
			return fmt.Errorf("it is on a network file system: %w", errors.ErrUnsupported)
		}
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
		if errors.Is(err, unix.EAGAIN) {
			return ErrOpen
		}
		if err == nil {
			_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
		}
		return os.NewSyscallError("fcntl", err)
	})
}
