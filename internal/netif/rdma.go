package netif

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// From linux/if_link.h and rdma/rdma_netlink.h.
const (
	ipoibPKey = 1
	ipoibMode = 2

	rdmaDevices = 5 << 10
	rdmaGet     = rdmaDevices | 1
	rdmaNewLink = rdmaDevices | 3
	rdmaDelLink = rdmaDevices | 4

	rdmaIndex     = 1
	rdmaName      = 2
	rdmaInterface = 51
	rdmaLinkType  = 65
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
			return l, func() error {
				return undone("deleting "+l.Name, change(unix.RTM_DELLINK, 0, linkHeader(l.Index, 0, 0)))
			}, nil
		}
	}
	return Link{}, nil, fmt.Errorf("the new child of %s for partition %#04x: %w", parent.Name, pkey, unix.ENODEV)
}

// parseIPoIB reads an IPoIB interface's IFLA_LINKINFO.
func parseIPoIB(info []byte) (pkey uint16, connected bool) {
	for kind, data := range attributes(info) {
		if kind != unix.IFLA_INFO_DATA {
			continue
		}
		for kind, v := range attributes(data) {
			switch {
			case kind == ipoibPKey && len(v) == 2:
				pkey = native.Uint16(v)
			case kind == ipoibMode && len(v) == 2:
				connected = native.Uint16(v) != 0
			}
		}
	}
	return pkey, connected
}

// AddSoftRoCE creates the RDMA device named device on an Ethernet interface.
// An interface that has such a device already is left alone.
func AddSoftRoCE(device, ethernet string) (Undo, error) {
	if _, err := Get(ethernet); err != nil {
		return nil, err
	}
	request := message{}.text(rdmaName, device).text(rdmaLinkType, "rxe").text(rdmaInterface, ethernet)
	switch _, err := call(unix.NETLINK_RDMA, rdmaNewLink, 0, request); {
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
	devices, err := call(unix.NETLINK_RDMA, rdmaGet, unix.NLM_F_DUMP, nil)
	if err != nil {
		return err
	}
	for _, d := range devices {
		values := map[uint16][]byte{}
		for kind, v := range attributes(d) {
			values[kind] = v
		}
		if cString(values[rdmaName]) == device {
			_, err := call(unix.NETLINK_RDMA, rdmaDelLink, 0, message{}.bytes(rdmaIndex, values[rdmaIndex]))
			return err
		}
	}
	return nil
}
