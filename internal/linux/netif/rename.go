package netif

import (
	"fmt"

	"github.com/vishvananda/netlink"
)

// Rename renames an interface that is down. If the name is taken, the error
// wraps unix.EEXIST.
func Rename(from, to string) error {
	l, err := Get(from)
	if err == nil {
		err = netlink.LinkSetName(l.handle(), to)
	}
	return renamed(from, to, err)
}

// RenameRDMA is Rename for an RDMA device.
func RenameRDMA(from, to string) error {
	device, err := netlink.RdmaLinkByName(from)
	if err == nil {
		err = netlink.RdmaLinkSetName(device, to)
	}
	return renamed(from, to, err)
}

func renamed(from, to string, err error) error {
	if err != nil {
		return fmt.Errorf("renaming %s to %s: %w", from, to, err)
	}
	return nil
}
