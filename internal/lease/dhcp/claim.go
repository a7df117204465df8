package dhcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv6"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/retry"
)

// A Claim is all that another process needs to go on renewing a lease.
type Claim struct {
	Addr   netip.Prefix
	Server netip.Addr
	// ServerID is what a DHCPv6 server calls itself.
	ServerID []byte

	// Servers choose a pool by all of these, so a renewal repeats them.
	Identity               Identity
	UserClass, VendorClass string
	Arch                   uint16
	UUID                   [16]byte
}

// Claim returns the claim to a lease that cfg has asked for.
func (l *Lease) Claim(cfg Config) Claim {
	c := Claim{Addr: l.Addr, Server: l.Server, Identity: cfg.Identity, UserClass: cfg.UserClass, VendorClass: cfg.VendorClass, Arch: cfg.Arch, UUID: cfg.UUID}
	if cfg.IPv6 {
		c.ServerID = l.option6(dhcpv6.OptionServerID)
	}
	return c
}

// Hold renews the lease whenever an interface has its address, which someone
// else configures. It returns when ctx ends, or the lease turns out to last for ever.
// Of cfg it uses only Logf and Renewed.
func (c Claim) Hold(ctx context.Context, cfg Config, find func(netip.Addr) (netif.Interface, error)) error {
	cfg.Identity, cfg.UserClass, cfg.VendorClass, cfg.Arch, cfg.UUID = c.Identity, c.UserClass, c.VendorClass, c.Arch, c.UUID
	cfg.IPv6, cfg.AnyOffer, cfg.Prefer = c.Addr.Addr().Is6(), true, c.Addr.Addr()
	backoff := retry.New(c.Identity.seed(), time.Second, time.Minute)
	for told := ""; ; {
		var lease *Lease
		var err error
		if cfg.Interface, err = find(c.Addr.Addr()); err == nil {
			lease, err = c.renew(ctx, cfg)
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil && lease.Duration == 0:
			return nil
		case err == nil:
			c.Server, c.ServerID, told = lease.Server, lease.Claim(cfg).ServerID, ""
			backoff.Reset()
			if cfg.Renewed != nil {
				cfg.Renewed(lease)
			}
			err = WaitForRenewal(ctx, cfg, lease)
		default:
			if !errors.Is(err, ErrNotInUse) && err.Error() != told {
				told = err.Error()
				cfg.Logf("%s", told)
			}
			err = backoff.Wait(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// ErrNotInUse tells Hold that no interface has the address just now.
var ErrNotInUse = errors.New("no interface has the address")

// InterfaceWith returns the interface that has an address, or else ErrNotInUse.
// That may be a bond or a bridge above the one that took the lease.
func InterfaceWith(address netip.Addr) (netif.Interface, error) {
	links, err := net.Interfaces()
	if err != nil {
		return netif.Interface{}, err
	}
	for _, link := range links {
		held, err := link.Addrs()
		if err != nil {
			return netif.Interface{}, err
		}
		for _, a := range held {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr() == address {
				return netif.Interface{Name: link.Name, Index: link.Index}, nil
			}
		}
	}
	return netif.Interface{}, ErrNotInUse
}

// renew asks the lease's server, then any server, and then starts afresh.
func (c Claim) renew(ctx context.Context, cfg Config) (lease *Lease, err error) {
	quiet := cfg
	quiet.Logf = nil
	old := &Lease{Settings: netif.Settings{Addr: c.Addr}, Reply: Reply{Server: c.Server, Options: map[int][]byte{int(dhcpv6.OptionServerID): c.ServerID}},
		start: time.Now(), rebind: requestFor, Duration: 2 * requestFor}
	err = newClient(quiet).transact(ctx, func(t *transaction) (err error) {
		lease, err = t.extend(old)
		return err
	})
	if errors.Is(err, ErrLost) {
		asking, cancel := context.WithTimeout(ctx, 2*requestFor)
		defer cancel()
		lost := err
		if lease, err = Acquire(asking, quiet); err != nil {
			return nil, c.unrenewed(lost, err)
		}
	}
	if err == nil && lease.Addr.Addr() != c.Addr.Addr() {
		err = fmt.Errorf("%s now gives this node %s, and may give %s to another; reboot the node", lease.Server, lease.Addr.Addr(), c.Addr.Addr())
		return nil, errors.Join(err, Release(quiet, lease))
	}
	return lease, err
}

// unrenewed explains why neither a renewal nor asking afresh has brought a lease.
// It leaves out counts and times, so that a failure which lasts is told once.
func (c Claim) unrenewed(renewing, asking error) error {
	why, next := asking.Error(), "check this node's interface, and that no other DHCP client holds it"
	if silence, ok := errors.AsType[*NoLeaseError](asking); ok {
		why, next = cmp.Or(silence.Problem, "none answers"), "check that the DHCP server runs, and knows "+c.Identity.Describe(c.Addr.Addr().Is6())
		if refused, ok := errors.AsType[refusal](renewing); ok {
			why = refused.Error()
		}
	}
	return fmt.Errorf("no server renews the lease on %s, which may run out: %s; %s", c.Addr.Addr(), why, next)
}
