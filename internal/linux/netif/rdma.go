package netif

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// AddIPoIB creates a child of parent in partition pkey, under a name that the
// kernel picks. It succeeds even if the port lacks the key. The Undo deletes it.
//
// It goes through sysfs, since a child made by netlink has no "mode" file, and
// a change of mode by netlink can lose the kernel's own lock.
func AddIPoIB(parent Link, pkey uint16) (Link, Undo, error) {
	pkey |= 0x8000
	if err := os.WriteFile("/sys/class/net/"+parent.Name+"/create_child", fmt.Appendf(nil, "%#04x", pkey), 0); err != nil {
		return Link{}, nil, fmt.Errorf("creating an interface for partition %#04x: %w", pkey, err)
	}
	links, err := List()
	if err != nil {
		return Link{}, nil, err
	}
	for _, l := range links {
		if l.Parent == parent.Index && l.PKey == pkey {
			// Unlike the "delete_child" file, this waits until the child is gone.
			return l, func() error { return undone("deleting "+l.Name, netlink.LinkDel(l.handle())) }, nil
		}
	}
	return Link{}, nil, fmt.Errorf("the new child of %s for partition %#04x: %w", parent.Name, pkey, unix.ENODEV)
}

// AddSoftRoCE creates the RDMA device named device on an Ethernet interface.
// An interface that has such a device already is left alone.
func AddSoftRoCE(device, ethernet string) (Undo, error) {
	if _, err := Get(ethernet); err != nil {
		return nil, err
	}
	switch err := netlink.RdmaLinkAdd(device, "rxe", ethernet); {
	case errors.Is(err, unix.EEXIST):
		return nothing, nil
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.EPROTONOSUPPORT):
		return nil, fmt.Errorf("creating soft-RoCE device %s on %s (is rdma_rxe loaded?): %w", device, ethernet, err)
	case err != nil:
		return nil, fmt.Errorf("creating soft-RoCE device %s on %s: %w", device, ethernet, err)
	}
	return func() error { return undone("deleting "+device, deleteRDMA(device)) }, nil
}

func deleteRDMA(device string) error {
	devices, err := dump(netlink.RdmaLinkList)
	if err != nil || !slices.ContainsFunc(devices, func(d *netlink.RdmaLink) bool { return d.Attrs.Name == device }) {
		return err
	}
	return netlink.RdmaLinkDel(device)
}
