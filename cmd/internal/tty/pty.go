package tty

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// OpenPTY returns the two ends of a new pseudo-terminal, whose output is left
// for the consoles to process. /dev/pts must be mounted.
func OpenPTY() (master, slave *os.File, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("opening /dev/ptmx: %w", err)
	}
	master = os.NewFile(uintptr(fd), "/dev/ptmx")
	number, err := preparePTY(fd)
	if err == nil {
		slave, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), flags, 0)
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("opening a pseudo-terminal: %w", err), master.Close())
	}
	return master, slave, nil
}

// preparePTY sets up and unlocks a master's slave, and returns its number.
func preparePTY(master int) (uint32, error) {
	settings, err := unix.IoctlGetTermios(master, unix.TCGETS)
	if err != nil {
		return 0, err
	}
	settings.Oflag &^= unix.OPOST
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	return number, errors.Join(err,
		unix.IoctlSetTermios(master, unix.TCSETS, settings),
		unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
}
