package lease

import (
	"context"
	"errors"
	"net/netip"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/port"
	"github.com/ibboot/ibboot/internal/script/env"
)

// This file lists all that a lease acts through, so that tests can replace it.

// A link is a *port.Link.
type link interface {
	Facts() port.Facts
	Describe() env.Link
	Handoff() handoff.Link
	MTUFor(offered int) int
	EnableIPv6()
	SetPriority(priority int) error
	WhileAlive(ctx context.Context, work func(context.Context) error) error
	Close() error
}

// A system is the DHCP client and the kernel.
type system struct {
	acquire, take  func(context.Context, dhcp.Config) (*dhcp.Lease, error)
	askProxy, keep func(context.Context, dhcp.Config, *dhcp.Lease) (*dhcp.Lease, error)
	firstOffer     func(context.Context, dhcp.Config) (netip.Addr, error)
	waitForRenewal func(context.Context, dhcp.Config, *dhcp.Lease) error
	release        func(dhcp.Config, *dhcp.Lease) error

	apply         func(name string, s netif.Settings, o netif.Options) (netif.Undo, error)
	interfaceWith func(netip.Addr) (netif.Interface, error)
}

var linux = system{
	acquire: dhcp.Acquire, askProxy: dhcp.AskProxy, keep: dhcp.Keep, waitForRenewal: dhcp.WaitForRenewal, release: dhcp.Release,
	firstOffer: dhcp.FirstOffer, apply: netif.Apply, interfaceWith: dhcp.InterfaceWith,
}

// mayHold reports whether any interface has an address, or might have.
func (s system) mayHold(address netip.Addr) bool {
	_, err := s.interfaceWith(address)
	return !errors.Is(err, dhcp.ErrNotInUse)
}
