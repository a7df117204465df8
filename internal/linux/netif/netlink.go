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

// An Undo takes back a change. What has vanished since, with its interface for
// instance, counts as taken back.
type Undo func() error

// Undos are the ways to take back a series of changes, in the order of making.
type Undos []Undo

// Run takes back every change, the latest first, and empties the list.
func (u *Undos) Run() (err error) {
	for _, undo := range slices.Backward(*u) {
		err = errors.Join(err, undo())
	}
	*u = nil
	return err
}

func nothing() error { return nil }

// undone turns the outcome of a removal into that of an Undo.
func undone(what string, err error) error {
	if err == nil || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EADDRNOTAVAIL) {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}
