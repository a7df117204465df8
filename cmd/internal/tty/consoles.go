// Package tty writes to all of a machine's consoles and reads keys from them.
// The kernel's /dev/console is only one of them, and nothing says at which one
// the operator sits.
package tty

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Consoles are open terminals that all show the same output. They stay open
// until the process ends, because closing a stalled serial port blocks.
type Consoles struct {
	// Keyboard reads from all of them.
	Keyboard *Keyboard

	queues []*queue // in the order of the Keyboard's terminals
}

// Open opens the kernel's active consoles, the terminals that its console=
// arguments name, and the screen. It leaves out those that the machine lacks.
// The error is about any others, and the result is nil only if none opened.
func Open(kernelArgs []string) (*Consoles, error) { return open("/", kernelArgs) }

func open(root string, kernelArgs []string) (*Consoles, error) {
	active, err := os.ReadFile(filepath.Join(root, "sys/class/tty/console/active"))
	errs := []error{err}
	c := &Consoles{Keyboard: &Keyboard{}}
	var devices []uint32
	for _, p := range listPorts(string(active), kernelArgs) {
		// Without O_NONBLOCK, opening a serial port may wait for a carrier.
		fd, err := unix.Open(filepath.Join(root, "dev", p.name), unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			errs = append(errs, unlessAbsent(p, err))
			continue
		}
		// One terminal can have two names: tty0 is whichever is on the screen.
		device, err := unix.IoctlGetUint32(fd, unix.TIOCGDEV)
		duplicate := slices.Contains(devices, device)
		if err == nil && !duplicate {
			err = p.configure(fd)
		}
		if err != nil || duplicate {
			errs = append(errs, unlessAbsent(p, err), unix.Close(fd))
			continue
		}
		devices = append(devices, device)
		c.queues = append(c.queues, &queue{device: terminal{os.NewFile(uintptr(fd), p.name), fd}})
		c.Keyboard.fds = append(c.Keyboard.fds, fd)
	}
	if len(c.queues) == 0 {
		return nil, errors.Join(errs...)
	}
	return c, errors.Join(errs...)
}

// unlessAbsent returns nil for the errors of a port that does not exist. A
// serial port with no UART behind it opens, and then answers EIO.
func unlessAbsent(p port, err error) error {
	if err == nil || slices.Contains([]error{unix.ENOENT, unix.ENODEV, unix.ENXIO, unix.EIO}, err) {
		return nil
	}
	return fmt.Errorf("opening the console %s: %w", p.name, err)
}

// Write queues p for every console. It never blocks or fails.
func (c *Consoles) Write(p []byte) (int, error) {
	for _, q := range c.queues {
		q.add(p)
	}
	return len(p), nil
}

// Drain gives the consoles up to three seconds to show what they hold. It gives
// up sooner on one that has stalled.
func (c *Consoles) Drain() {
	var all sync.WaitGroup
	for _, q := range c.queues {
		all.Go(q.drain)
	}
	all.Wait()
}

// OperatorBehind reports whether output is still queued for the console on
// which the last key was typed.
func (c *Consoles) OperatorBehind() bool {
	last := c.Keyboard.last.Load()
	return last > 0 && c.queues[last-1].queued() > 0
}

// A terminal is the device behind a queue.
type terminal struct {
	*os.File
	fd int
}

func (t terminal) unsent() int {
	n, err := unix.IoctlGetUint32(t.fd, unix.TIOCOUTQ)
	if err != nil {
		return 0 // a terminal that has hung up holds nothing
	}
	return int(n)
}

// DrainFile is Drain for a terminal that was written to directly.
func DrainFile(f *os.File) { (&queue{device: terminal{f, int(f.Fd())}}).drain() }

// IsSystemConsole reports whether fd was opened as /dev/console.
func IsSystemConsole(fd int) bool {
	var info unix.Stat_t
	return unix.Fstat(fd, &info) == nil && info.Mode&unix.S_IFMT == unix.S_IFCHR && info.Rdev == unix.Mkdev(5, 1)
}
