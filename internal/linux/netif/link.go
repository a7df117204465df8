package netif

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/retry"
)

// A Link is an interface as it was at one moment.
type Link struct {
	Interface
	Type      uint16           // unix.ARPHRD_ETHER, unix.ARPHRD_INFINIBAND, or 0 for any other
	Addr      net.HardwareAddr // 20 bytes on IPoIB
	MTU       int
	Up        bool
	Carrier   bool
	Parent    int    // the index of a child's parent; otherwise 0
	PKey      uint16 // on IPoIB, the partition with bit 15 set
	Connected bool   // on IPoIB, the mode
	VLAN      int    // the tag, if this is an 802.1Q VLAN on Parent
	Temporary bool   // AddVLAN has made it
	Counters  Counters
}

// Counters tell an interface's traffic since it appeared.
type Counters struct {
	RxPackets uint64 `json:"rx_packets"`
	TxPackets uint64 `json:"tx_packets"`
	RxBytes   uint64 `json:"rx_bytes"`
	TxBytes   uint64 `json:"tx_bytes"`
	RxErrors  uint64 `json:"rx_errors"`
	TxErrors  uint64 `json:"tx_errors"`
	RxDropped uint64 `json:"rx_dropped"`
	TxDropped uint64 `json:"tx_dropped"`
}

var linkTypes = map[string]uint16{"ether": unix.ARPHRD_ETHER, "infiniband": unix.ARPHRD_INFINIBAND}

func linkOf(found netlink.Link) Link {
	a := found.Attrs()
	l := Link{
		Interface: Interface{a.Index, a.Name}, Type: linkTypes[a.EncapType], Addr: a.HardwareAddr, MTU: a.MTU,
		Up: a.RawFlags&unix.IFF_UP != 0, Carrier: a.RawFlags&unix.IFF_LOWER_UP != 0,
	}
	if a.ParentIndex != a.Index {
		l.Parent = a.ParentIndex
	}
	if ipoib, ok := found.(*netlink.IPoIB); ok {
		l.PKey, l.Connected = ipoib.Pkey, ipoib.Mode == netlink.IPOIB_MODE_CONNECTED
	}
	// The index of a parent in another namespace means nothing here.
	if vlan, ok := found.(*netlink.Vlan); ok && vlan.VlanProtocol == netlink.VLAN_PROTOCOL_8021Q && a.NetNsID < 0 {
		l.VLAN, l.Temporary = vlan.VlanId, a.Group == ownGroup
	}
	if s := a.Statistics; s != nil {
		l.Counters = Counters{s.RxPackets, s.TxPackets, s.RxBytes, s.TxBytes, s.RxErrors, s.TxErrors, s.RxDropped, s.TxDropped}
	}
	return l
}

// handle names l to the library by its index, which a rename does not change.
func (l Link) handle() netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: l.Index}}
}

// List returns every interface.
func List() ([]Link, error) {
	found, err := dump(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("listing interfaces: %w", err)
	}
	links := make([]Link, len(found))
	for i := range found {
		links[i] = linkOf(found[i])
	}
	return links, nil
}

// Get returns one interface. If there is none, the error wraps unix.ENODEV.
func Get(name string) (Link, error) {
	if name == "" || len(name) >= unix.IFNAMSIZ {
		return Link{}, fmt.Errorf("interface %s: %w", name, unix.ENODEV)
	}
	found, err := netlink.LinkByName(name)
	return lookedUp(name, found, err)
}

// ByIndex is Get for an interface that may have been renamed.
func ByIndex(index int) (Link, error) {
	if index == 0 {
		return Link{}, unix.ENODEV
	}
	found, err := netlink.LinkByIndex(index)
	return lookedUp(index, found, err)
}

func lookedUp(key any, found netlink.Link, err error) (Link, error) {
	if errs.Has[netlink.LinkNotFoundError](err) {
		err = unix.ENODEV
	}
	if err != nil {
		return Link{}, fmt.Errorf("interface %v: %w", key, err)
	}
	return linkOf(found), nil
}

// Up raises an interface. Its Undo lowers it, unless it was up already.
func Up(name string) (Undo, error) {
	l, err := Get(name)
	if err != nil {
		return nil, err
	}
	if l.Up {
		return nothing, nil
	}
	if err := netlink.LinkSetUp(l.handle()); err != nil {
		return nil, fmt.Errorf("raising %s: %w", name, err)
	}
	return func() error { return undone("lowering "+name, netlink.LinkSetDown(l.handle())) }, nil
}

// SetMTU asks for an MTU and returns the one in force, since IPoIB silently
// clamps it to its broadcast group's.
func SetMTU(name string, mtu int) (int, error) {
	l, err := Get(name)
	if err != nil {
		return 0, err
	}
	if err := netlink.LinkSetMTU(l.handle(), mtu); err != nil {
		return 0, fmt.Errorf("%s refuses MTU %d: %w", name, mtu, err)
	}
	l, err = ByIndex(l.Index)
	return l.MTU, err
}

// WaitCarrier returns once the interface has carrier, is gone, or ctx ends.
func WaitCarrier(ctx context.Context, name string) error {
	// Polling is quicker than the kernel's events, which it holds back for up
	// to a second when they follow one another closely.
	l, err := Get(name)
	for pause := time.Millisecond; err == nil && !l.Carrier; pause = min(pause+time.Millisecond, 20*time.Millisecond) {
		if retry.Sleep(ctx, pause) != nil {
			return fmt.Errorf("waiting for carrier on %s: %w", l.Name, context.Cause(ctx))
		}
		l, err = ByIndex(l.Index)
	}
	return err
}
