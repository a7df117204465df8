package netif

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// From linux/if_link.h and rdma/rdma_netlink.h.
const (
	ipoibPKey = 1

	rdmaDevices = 5 << 10
	rdmaGet     = rdmaDevices | 1
	rdmaNewLink = rdmaDevices | 3
	rdmaDelLink = rdmaDevices | 4

	rdmaIndex     = 1
	rdmaName      = 2
	rdmaInterface = 51
	rdmaLinkType  = 65
)

// AddIPoIB creates the child interface name of parent, in partition pkey. It
// succeeds even if the port lacks the key. If the name is taken, the error
// wraps unix.EEXIST. The Undo deletes the child.
func AddIPoIB(parent, name string, pkey uint16) (Undo, error) {
	p, err := Get(parent)
	if err != nil {
		return nil, err
	}
	data := message{}.bytes(ipoibPKey, native.AppendUint16(nil, pkey|0x8000))
	info := message{}.text(unix.IFLA_INFO_KIND, "ipoib").bytes(unix.IFLA_INFO_DATA, data)
	request := linkHeader(0, 0, 0).text(unix.IFLA_IFNAME, name).number(unix.IFLA_LINK, p.Index).bytes(unix.IFLA_LINKINFO, info)
	if err := change(unix.RTM_NEWLINK, unix.NLM_F_CREATE|unix.NLM_F_EXCL, request); err != nil {
		return nil, fmt.Errorf("creating %s for partition %#04x on %s: %w", name, pkey, parent, err)
	}
	return func() error {
		return undone("deleting "+name, change(unix.RTM_DELLINK, 0, linkHeader(0, 0, 0).text(unix.IFLA_IFNAME, name)))
	}, nil
}

// parsePKey finds the partition in an IPoIB interface's IFLA_LINKINFO.
func parsePKey(info []byte) uint16 {
	for kind, data := range attributes(info) {
		if kind != unix.IFLA_INFO_DATA {
			continue
		}
		for kind, v := range attributes(data) {
			if kind == ipoibPKey && len(v) == 2 {
				return native.Uint16(v)
			}
		}
	}
	return 0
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
