package netif

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
)

// An Interface stays the same interface when udev renames it. Without an Index
// it is found by its Name alone.
type Interface struct {
	Index int
	Name  string // as it was when the interface was found
}

// String returns the name that the interface has now.
func (i Interface) String() string {
	if link, err := ByIndex(i.Index); err == nil {
		return link.Name
	}
	return i.Name
}

// Bind keeps a socket's traffic to the interface, for net.Dialer.Control. The
// zero Interface leaves the choice to the routes.
func (i Interface) Bind(_, _ string, raw syscall.RawConn) error {
	if i == (Interface{}) {
		return nil
	}
	if err := rawfd.Control(raw, func(fd int) error { return unix.BindToDevice(fd, i.String()) }); err != nil {
		return fmt.Errorf("binding to %v: %w", i, err)
	}
	return nil
}
