package ipoib

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/smc"
)

const defaultGroupMTU = 2044

// A fakeKernel behaves as ib_ipoib does.
type fakeKernel struct {
	links      []*netif.Link
	addressed  string   // the interface that has an address
	noRC       bool     // as on mlx5
	groupMTU   int      // if not the default
	noIPv6     []string // the interfaces that have it off
	cannotOpen string   // the interface that refuses to come up
}

func (k *fakeKernel) add(name string, guid smc.GUID, parent int, pkey uint16) *netif.Link {
	l := &netif.Link{
		Interface: netif.Interface{Index: len(k.links) + 1, Name: name}, Type: unix.ARPHRD_INFINIBAND, MTU: defaultGroupMTU, Parent: parent, PKey: pkey,
		Addr: binary.BigEndian.AppendUint64(make([]byte, 12), uint64(guid)),
	}
	k.links = append(k.links, l)
	return l
}

// String describes every interface, as in "ib0 up connected 65520; ib1 2044".
func (k *fakeKernel) String() string {
	var links []string
	for _, l := range k.links {
		text := l.Name
		if l.Up {
			text += " up"
		}
		if l.Connected {
			text += " connected"
		}
		links = append(links, fmt.Sprint(text, " ", l.MTU))
	}
	return strings.Join(links, "; ")
}

func (k *fakeKernel) named(name string) *netif.Link {
	return k.links[slices.IndexFunc(k.links, func(l *netif.Link) bool { return l.Name == name })]
}

func (k *fakeKernel) setUp(parent *netif.Link, up bool) {
	for _, l := range k.links {
		if l == parent || l.Parent == parent.Index {
			l.Up = up
		}
	}
}

func (k *fakeKernel) up(name string) (netif.Undo, error) {
	l := k.named(name)
	if name == k.cannotOpen {
		return nil, unix.EIO
	}
	if l.Up {
		return func() error { return nil }, nil
	}
	k.setUp(l, true)
	return func() error { k.setUp(l, false); return nil }, nil
}

func (k *fakeKernel) addChild(parent netif.Link, pkey uint16) (netif.Link, netif.Undo, error) {
	pkey |= 0x8000
	child := k.add(fmt.Sprintf("%s.%04x", parent.Name, pkey), smc.GUID(binary.BigEndian.Uint64(parent.Addr[12:])), parent.Index, pkey)
	return *child, func() error {
		k.links = slices.DeleteFunc(k.links, func(l *netif.Link) bool { return l == child })
		return nil
	}, nil
}

func (k *fakeKernel) setMode(name string, connected bool) error {
	if k.noRC {
		return unix.EINVAL
	}
	l := k.named(name)
	l.Connected, l.MTU = connected, min(l.MTU, defaultGroupMTU)
	if connected {
		l.MTU = 65520
	}
	return nil
}

func (k *fakeKernel) setMTU(name string, mtu int) (int, error) {
	switch l := k.named(name); {
	case l.Connected && mtu <= 65520:
		l.MTU = mtu
	case mtu <= 4092:
		l.MTU = min(mtu, cmp.Or(k.groupMTU, defaultGroupMTU))
	default:
		return 0, fmt.Errorf("%s refuses MTU %d", name, mtu)
	}
	return k.named(name).MTU, nil
}

func (k *fakeKernel) setIPv6(name string, on bool) (netif.Undo, error) {
	if on || k.named(name).Up {
		return nil, fmt.Errorf("%s has joined IPv6's groups already", name)
	}
	k.noIPv6 = append(k.noIPv6, name)
	return func() error {
		k.noIPv6 = slices.DeleteFunc(k.noIPv6, func(other string) bool { return other == name })
		return nil
	}, nil
}

func (k *fakeKernel) kernel() kernel {
	return kernel{
		up: k.up, addChild: k.addChild, setMode: k.setMode, setMTU: k.setMTU, setIPv6: k.setIPv6,
		get:         func(index int) (netif.Link, error) { return *k.links[index-1], nil },
		waitCarrier: func(context.Context, string) error { return nil },
		list: func() (links []netif.Link, _ error) {
			for _, l := range k.links {
				links = append(links, *l)
			}
			return links, nil
		},
		addrs: func(name string) ([]netip.Prefix, error) {
			if name != k.addressed {
				return nil, nil
			}
			return []netip.Prefix{netip.MustParsePrefix("192.0.2.7/24")}, nil
		},
	}
}
