package tty

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A Keyboard reads keys from any of several terminals. Only one goroutine may
// use it at a time.
type Keyboard struct {
	fds   []int
	saved map[int]*unix.Termios // the settings to go back to, while in raw mode
	last  atomic.Int32          // 1 + the index of the terminal last typed on
}

// StandardInput returns the keyboard on standard input, or nil if that is not a
// terminal.
func StandardInput() *Keyboard {
	if _, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS); err != nil {
		return nil
	}
	return &Keyboard{fds: []int{unix.Stdin}}
}

// Raw has the terminals pass on each key at once, without echo. With signals,
// Ctrl-C still interrupts the process. Raw fails only if every terminal does.
func (k *Keyboard) Raw(signals bool) error {
	if k.saved != nil {
		return nil
	}
	saved := map[int]*unix.Termios{}
	var errs []error
	for _, fd := range k.fds {
		settings, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err == nil {
			raw := *settings
			raw.Lflag &^= unix.ICANON | unix.ECHO
			if !signals {
				raw.Lflag &^= unix.ISIG
			}
			raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 1, 0
			err = unix.IoctlSetTermios(fd, unix.TCSETS, &raw)
		}
		if errs = append(errs, err); err == nil {
			saved[fd] = settings
		}
	}
	if len(saved) == 0 {
		return fmt.Errorf("reading the keyboard: %w", errors.Join(errs...))
	}
	k.saved = saved
	return nil
}

// Restore undoes Raw.
func (k *Keyboard) Restore() error {
	var errs []error
	for fd, settings := range k.saved {
		// EIO is from a terminal that has hung up, and has no settings left.
		if err := unix.IoctlSetTermios(fd, unix.TCSETS, settings); err != nil && !errors.Is(err, unix.EIO) {
			errs = append(errs, fmt.Errorf("restoring a terminal's settings: %w", err))
		}
	}
	k.saved = nil
	return errors.Join(errs...)
}

// ReadKey returns the next byte typed on any terminal. It fails when ctx ends,
// or when every terminal has failed.
func (k *Keyboard) ReadKey(ctx context.Context) (byte, error) {
	const pollMilliseconds = 50 // between checks of ctx
	polled := make([]unix.PollFd, len(k.fds))
	for i, fd := range k.fds {
		polled[i] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	}
	for working := len(polled); ctx.Err() == nil; {
		if _, err := unix.Poll(polled, pollMilliseconds); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return 0, fmt.Errorf("waiting for a key: %w", err)
		}
		for i, p := range polled {
			if p.Revents == 0 {
				continue
			}
			var key [1]byte
			switch n, err := unix.Read(int(p.Fd), key[:]); {
			case n == 1:
				k.last.Store(int32(i + 1))
				return key[0], nil
			case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
			case working > 1:
				polled[i].Fd = -1 // poll ignores it from now on
				working--
			case err == nil:
				return 0, io.EOF
			default:
				return 0, fmt.Errorf("reading a key: %w", err)
			}
		}
	}
	return 0, context.Cause(ctx)
}
