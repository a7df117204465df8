package tty

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	screen = "tty0"
	digits = "0123456789"
)

// A port is a terminal to open.
type port struct {
	name    string // in /dev
	options string // such as 115200n8r, if the kernel has not applied them
}

// listPorts returns the active consoles, then the others that the kernel's
// arguments name, then the screen. A driver has only one console, so after
// "console=ttyS0 console=ttyS1" the kernel neither lists nor sets up ttyS1.
func listPorts(active string, kernelArgs []string) (ports []port) {
	add := func(p port) {
		if !slices.ContainsFunc(ports, func(other port) bool { return other.name == p.name }) {
			ports = append(ports, p)
		}
	}
	for name := range strings.FieldsSeq(active) {
		add(port{name: name})
	}
	for _, arg := range kernelArgs {
		if arg == "--" { // the rest is for init
			break
		}
		name, options, _ := strings.Cut(arg, ",")
		if strings.HasPrefix(name, "console=tty") && !strings.Contains(name, "/") && strings.ContainsAny(name, digits) {
			add(port{strings.TrimPrefix(name, "console="), options})
		}
	}
	add(port{name: screen})
	return ports
}

// configure applies the port's options. It fails if fd is no working terminal.
func (p port) configure(fd int) error {
	settings, err := unix.IoctlGetTermios(fd, unix.TCGETS2)
	if err != nil || !applyOptions(settings, p.options) {
		return err
	}
	return unix.IoctlSetTermios(fd, unix.TCSETS2, settings)
}

// applyOptions reads the kernel's form: a speed, and then perhaps the parity
// (n, o or e), the data bits and r for RTS/CTS. It reports false for no speed.
func applyOptions(settings *unix.Termios, options string) bool {
	rest := strings.TrimLeft(options, digits)
	speed, err := strconv.ParseUint(strings.TrimSuffix(options, rest), 10, 32)
	if err != nil || speed == 0 { // a speed of 0 would hang up
		return false
	}
	flags := uint32(unix.BOTHER | unix.CREAD | unix.CLOCAL | unix.HUPCL | unix.CS8)
	for _, option := range strings.ToLower(rest) {
		switch option {
		case 'o':
			flags |= unix.PARENB | unix.PARODD
		case 'e':
			flags |= unix.PARENB
		case '7':
			flags = flags&^unix.CSIZE | unix.CS7
		case 'r':
			flags |= unix.CRTSCTS
		}
	}
	settings.Cflag, settings.Ispeed, settings.Ospeed = flags, uint32(speed), uint32(speed)
	return true
}
