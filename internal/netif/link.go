package netif

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Link is an interface as it was at one moment.
type Link struct {
	Index     int
	Name      string
	Type      uint16           // unix.ARPHRD_ETHER, unix.ARPHRD_INFINIBAND, ...
	Addr      net.HardwareAddr // 20 bytes on IPoIB
	MTU       int
	Up        bool
	Carrier   bool
	Parent    int    // the index of a child's parent; otherwise 0
	PKey      uint16 // on IPoIB, the partition with bit 15 set
	Connected bool   // on IPoIB, the mode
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

// linkHeader is struct ifinfomsg, which sets the flags in mask to flags.
func linkHeader(index int, flags, mask uint32) message {
	m := make(message, unix.SizeofIfInfomsg)
	native.PutUint32(m[4:], uint32(index))
	native.PutUint32(m[8:], flags)
	native.PutUint32(m[12:], mask)
	return m
}

func parseLink(b []byte) Link {
	if len(b) < unix.SizeofIfInfomsg {
		return Link{}
	}
	flags := native.Uint32(b[8:])
	l := Link{
		Type:    native.Uint16(b[2:]),
		Index:   int(native.Uint32(b[4:])),
		Up:      flags&unix.IFF_UP != 0,
		Carrier: flags&unix.IFF_LOWER_UP != 0,
	}
	for kind, v := range attributes(b[unix.SizeofIfInfomsg:]) {
		switch {
		case kind == unix.IFLA_IFNAME:
			l.Name = cString(v)
		case kind == unix.IFLA_ADDRESS:
			l.Addr = v
		case kind == unix.IFLA_MTU && len(v) == 4:
			l.MTU = int(native.Uint32(v))
		case kind == unix.IFLA_LINK && len(v) == 4 && int(native.Uint32(v)) != l.Index:
			l.Parent = int(native.Uint32(v))
		case kind == unix.IFLA_LINKINFO && l.Type == unix.ARPHRD_INFINIBAND:
			l.PKey, l.Connected = parseIPoIB(v)
		case kind == unix.IFLA_STATS64 && len(v) >= 64:
			at := func(i int) uint64 { return native.Uint64(v[8*i:]) }
			l.Counters = Counters{at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)}
		}
	}
	return l
}

// List returns every interface.
func List() ([]Link, error) {
	replies, err := call(unix.NETLINK_ROUTE, unix.RTM_GETLINK, unix.NLM_F_DUMP, linkHeader(0, 0, 0))
	if err != nil {
		return nil, fmt.Errorf("listing interfaces: %w", err)
	}
	links := make([]Link, len(replies))
	for i, reply := range replies {
		links[i] = parseLink(reply)
	}
	return links, nil
}

// Get returns one interface. If there is none, the error wraps unix.ENODEV.
func Get(name string) (Link, error) {
	if len(name) >= unix.IFNAMSIZ {
		return Link{}, fmt.Errorf("interface %s: %w", name, unix.ENODEV)
	}
	replies, err := call(unix.NETLINK_ROUTE, unix.RTM_GETLINK, 0, linkHeader(0, 0, 0).text(unix.IFLA_IFNAME, name))
	if err == nil && len(replies) == 0 {
		err = unix.ENODEV
	}
	if err != nil {
		return Link{}, fmt.Errorf("interface %s: %w", name, err)
	}
	return parseLink(replies[0]), nil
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
	if err := change(unix.RTM_SETLINK, 0, linkHeader(l.Index, unix.IFF_UP, unix.IFF_UP)); err != nil {
		return nil, fmt.Errorf("raising %s: %w", name, err)
	}
	return func() error {
		return undone("lowering "+name, change(unix.RTM_SETLINK, 0, linkHeader(l.Index, 0, unix.IFF_UP)))
	}, nil
}

// SetMTU asks for an MTU and returns the one in force, since IPoIB silently
// clamps it to its broadcast group's.
func SetMTU(name string, mtu int) (int, error) {
	if err := change(unix.RTM_SETLINK, 0, linkHeader(0, 0, 0).text(unix.IFLA_IFNAME, name).number(unix.IFLA_MTU, mtu)); err != nil {
		return 0, fmt.Errorf("%s refuses MTU %d: %w", name, mtu, err)
	}
	l, err := Get(name)
	return l.MTU, err
}

// WaitCarrier returns once the interface has carrier, is gone, or ctx ends.
func WaitCarrier(ctx context.Context, name string) (err error) {
	// The kernel holds carrier events back for up to a second when they
	// follow one another closely, though the flag itself is current.
	const lookAgain = 100 * time.Millisecond

	events, err := open(unix.NETLINK_ROUTE, unix.RTMGRP_LINK)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, events.Close()) }()
	for {
		if l, err := Get(name); err != nil || l.Carrier {
			return err
		}
		if ctx.Err() != nil {
			return fmt.Errorf("waiting for carrier on %s: %w", name, context.Cause(ctx))
		}
		if err := events.SetReadDeadline(time.Now().Add(lookAgain)); err != nil {
			return err
		}
		// Any event will do as a reason to look, and so will lost ones.
		var event [unix.SizeofNlMsghdr]byte
		if _, err := events.Read(event[:]); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, unix.ENOBUFS) {
			return fmt.Errorf("waiting for carrier on %s: %w", name, err)
		}
	}
}
