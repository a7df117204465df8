package dhcp

import (
	"net/netip"
	"slices"
	"time"
)

// This file is for the network whose addresses come from router advertisements
// (RFC 4862), and whose DHCPv6 server only gives information. The kernel makes the
// address, checks that it is unique and keeps it alive. Each solicit is then
// followed by a request for information, whose reply counts as an offer of that
// address. An offer of a lease is still preferred.

const (
	// addressWait is how long the kernel may take to check an address: a random
	// second, and a second's wait for an objection.
	addressWait = 3 * time.Second
	// informWait is how long a server that the router has announced may be silent.
	informWait = 3 * time.Second
)

// autoconfigure finds the address that the kernel has made, if a router gives one.
func (t *transaction) autoconfigure(settles func(answer) bool) (bool, error) {
	r := t.routers
	if !t.listenToRouters() {
		return false, nil
	}
	t.hearRouters(0)
	if r.heard == nil && (r.asked < solicitations || time.Since(r.askedAt) >= solicitEvery) {
		t.solicitRouters()
	}
	prefix := r.heard.autonomous()
	if !prefix.IsValid() {
		t.own = netip.Addr{}
		return false, nil
	}
	for !t.findOwnAddress(prefix) {
		if time.Since(r.heardAt) >= addressWait {
			t.problem("the router %s gives addresses in %s, but %s has made none: another node has that address, or the sysctl accept_ra or autoconf is off",
				r.heard.router, prefix, t.Interface)
			return false, nil
		}
		if settled, err := t.await(time.Now().Add(dadPoll), settles); settled || err != nil || !t.giveUp.IsZero() {
			return settled, err
		}
	}
	switch silent := time.Since(t.ownSince) >= informWait; {
	case t.AnyOffer && (silent || r.heard.flags&raOther == 0):
		l := &Lease{Reply: Reply{Server: r.heard.router}}
		t.giveOwnAddress(l)
		return settles(answer{verdict: granted, lease: l}), nil
	case silent && (t.status.Problem == "" || t.status.RouterOnly):
		t.status.Problem, t.status.RouterOnly = "the router "+r.heard.router.String()+" gives addresses, but no DHCPv6 server answers", true
	}
	return false, nil
}

// findOwnAddress reports whether the interface can use an address in the prefix.
func (c *client) findOwnAddress(prefix netip.Prefix) bool {
	held, err := c.addrs(c.Interface.String())
	if err != nil {
		c.note("%v", err)
	}
	i := slices.IndexFunc(held, func(p netip.Prefix) bool { return p.Masked() == prefix })
	if i < 0 {
		c.own = netip.Addr{}
	} else if held[i].Addr() != c.own {
		c.own, c.ownSince, c.status.Problem = held[i].Addr(), time.Now(), ""
	}
	return i >= 0
}

func (c *client) giveOwnAddress(l *Lease) {
	l.Addr, l.Autoconfigured = netip.PrefixFrom(c.own, usualSubnet), true
}

// mayAutoconfigure reports whether the node may yet do without a lease, so that a
// server which has none to give is not at fault.
func (t *transaction) mayAutoconfigure() bool {
	r := t.routers
	if !t.IPv6 || t.Prefer.Is6() || r.socket == nil {
		return false
	}
	return r.heard.autonomous().IsValid() || r.heard == nil && r.asked < solicitations
}

// sendInform follows a discover with a request for information, if the node has
// an address of its own.
func (t *transaction) sendInform() {
	if !t.own.IsValid() || !t.giveUp.IsZero() {
		return
	}
	if err := t.socket.send(t.encode(t, inform, nil)); err != nil {
		t.cannotSend(err)
	}
}
