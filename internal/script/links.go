package script

import (
	"context"
	"errors"

	"github.com/ibboot/ibboot/internal/script/env"
)

// This file is the part of the host that configures links.

// VLANs are further links on a Network's port, which a config may create. The
// Network's other methods are about the link that is in use.
type VLANs interface {
	// AddVLAN is as env.Host's CreateVLAN.
	AddVLAN(ctx context.Context, tag, priority int) (env.Link, error)
	// UseVLAN puts a link in use. Tag zero is the port itself.
	UseVLAN(tag int) error
	// RemoveVLAN and RemoveVLANs put the first link back in use, if need be.
	RemoveVLAN(tag int) error
	RemoveVLANs() error
}

var errOtherPort = errors.New("only net0 is in use; each other port gets a turn of its own if this one fails")

// configure puts a link in use, unless change fails on it.
func (h *host) configure(link env.LinkID, change func() error) error {
	if link.Port != 0 {
		return errOtherPort
	}
	before := h.Network.Describe().VLAN
	if link.VLAN == before {
		return change()
	}
	if err := h.Network.UseVLAN(link.VLAN); err != nil {
		return err
	}
	if err := change(); err != nil {
		return errors.Join(err, h.Network.UseVLAN(before))
	}
	return nil
}

func (h *host) DHCP(ctx context.Context, r env.DHCPRequest) (env.Link, error) {
	err := h.configure(r.Link, func() error { return h.Network.DHCP(ctx, r) })
	return h.Network.Describe(), err
}

func (h *host) SetAddress(link env.LinkID, a env.Address) error {
	return h.configure(link, func() error { return h.Network.SetAddress(a) })
}

// CreateVLAN only describes a VLAN on another port, so that a script which makes
// one on every port gets as far as net0's.
func (h *host) CreateVLAN(ctx context.Context, vlan env.LinkID, priority int) (env.Link, error) {
	if vlan.Port != 0 {
		return h.Node.Links[vlan.Port-1], nil
	}
	return h.Network.AddVLAN(ctx, vlan.VLAN, priority)
}

func (h *host) DestroyVLAN(vlan env.LinkID) error {
	if vlan.Port != 0 {
		return nil
	}
	return h.Network.RemoveVLAN(vlan.VLAN)
}
