package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/script/env"
)

// A Network is a port's links: the one that Acquire was given, and the VLANs that
// a config has added. It is a script.Network.
type Network struct {
	// Held is the link in use, which the booted system is handed.
	*Held
	links []*Held // oldest first
	open  func(ctx context.Context, tag int) (*Held, error)
}

func (h *Held) tag() int { return h.link.Describe().VLAN }

func (h *Held) hasAddress() bool { return h.Lease().Addr.IsValid() }

func (n *Network) find(tag int) int {
	return slices.IndexFunc(n.links, func(h *Held) bool { return h.tag() == tag })
}

// AddVLAN makes a link that has no lease yet, unless the port has that VLAN already.
func (n *Network) AddVLAN(ctx context.Context, tag, priority int) (env.Link, error) {
	if n.find(tag) < 0 {
		h, err := n.open(ctx, tag)
		if err != nil {
			return env.Link{}, err
		}
		// The operator's static address is for the first link.
		h.cfg.static, h.lease, h.stopRenewal, h.request.Arch = nil, &dhcp.Lease{}, func() {}, n.request.Arch
		if h.cfg.ipv6 {
			h.EnableIPv6()
		}
		n.links = append(n.links, h)
	}
	h := n.links[n.find(tag)]
	return h.Describe(), h.SetPriority(priority)
}

// UseVLAN chooses the link that the other methods are about.
func (n *Network) UseVLAN(tag int) error {
	i := n.find(tag)
	if i < 0 {
		return fmt.Errorf("the port has no VLAN %d", tag)
	}
	n.Held = n.links[i]
	return nil
}

// RemoveVLAN undoes AddVLAN. The first link stays, also if it is that VLAN.
func (n *Network) RemoveVLAN(tag int) error {
	if i := n.find(tag); i > 0 {
		return n.remove(i, false)
	}
	return nil
}

// RemoveVLANs leaves only the first link.
func (n *Network) RemoveVLANs() error { return n.removeAll(false) }

func (n *Network) removeAll(used bool) (err error) {
	for len(n.links) > 1 {
		err = errors.Join(err, n.remove(len(n.links)-1, used))
	}
	return err
}

func (n *Network) remove(i int, used bool) error {
	h := n.links[i]
	if n.links = slices.Delete(n.links, i, i+1); n.Held == h {
		for _, other := range n.links {
			if other == n.links[0] || other.hasAddress() {
				n.Held = other
			}
		}
	}
	return h.Close(used)
}

// Route is that of the link in use. If other links have an address too, the routes
// choose between them, as in iPXE, and their leases supply what this one lacks.
func (n *Network) Route() fetch.Route {
	route := n.Held.Route()
	for _, h := range n.links {
		if h == n.Held || !h.hasAddress() {
			continue
		}
		other := h.Route()
		route.Interface, route.BootServer = netif.Interface{}, cmp.Or(route.BootServer, other.BootServer)
		if len(route.DNS) == 0 {
			route.DNS, route.Search = other.DNS, other.Search
		}
	}
	return route
}

// Close closes every link, as Held.Close does.
func (n *Network) Close(used bool) error {
	return errors.Join(n.removeAll(used), n.links[0].Close(used))
}
