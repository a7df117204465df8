// Package netif configures network interfaces, and undoes what it did.
package netif

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// dump lists something again if the kernel changed the list while sending it,
// as it does while drivers load.
func dump[T any](list func() ([]T, error)) ([]T, error) {
	for tries := 1; ; tries++ {
		items, err := list()
		if !errors.Is(err, netlink.ErrDumpInterrupted) || tries == 100 {
			return items, err
		}
	}
}

// An Undo reverts a change. It succeeds if what it would remove is gone already,
// as an address is when its interface has been deleted.
type Undo func() error

// Undos revert a series of changes. They are listed in the order of the changes.
type Undos []Undo

// Run reverts every change, the latest first, and empties the list.
func (u *Undos) Run() (err error) {
	for _, undo := range slices.Backward(*u) {
		err = errors.Join(err, undo())
	}
	*u = nil
	return err
}

func nothing() error { return nil }

// undone returns an Undo's error, which is nil if the thing to remove was gone.
func undone(what string, err error) error {
	if err == nil || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EADDRNOTAVAIL) {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}
