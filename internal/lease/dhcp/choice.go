package dhcp

import (
	"cmp"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv6"
)

// betterOfferWait is the longest that an offer is held for a better one. A
// server may spend 3 s checking that its address is free.
const betterOfferWait = 4 * time.Second

// Failures counts, for each server, the offers that it has gone back on since it
// last gave a lease.
type Failures map[string]int

// serverKey tells servers apart. DHCPv6 servers behind a relay share an address.
func (r *Reply) serverKey() string {
	if r.Server.Is6() {
		return string(r.option6(dhcpv6.OptionServerID))
	}
	return r.Server.String()
}

// A choice is the best that has been offered so far.
type choice struct {
	failures Failures
	anyOffer bool

	address *Lease
	proxy   *Reply
}

func (c *choice) consider(l *Lease) {
	switch {
	case l.Addr.IsValid():
		if c.address == nil || cmp.Or(c.doubt(l)-c.doubt(c.address), c.address.rank()-l.rank()) < 0 {
			c.address = l
		}
	case l.rank() > 0 && (c.proxy == nil || l.rank() > c.proxy.rank()):
		c.proxy = &l.Reply
	}
}

// doubt is zero for an offer that can be taken at once. An offer with nothing to
// boot weighs as much as several failures, so that one slip of the site's own
// server does not send a node to a stray pool.
func (c *choice) doubt(l *Lease) int {
	const nothingToBoot = 4
	doubt := c.failures[l.serverKey()]
	if l.Autoconfigured { // a server that has a lease for this node may have missed the solicit
		doubt++
	}
	if !c.anyOffer && l.rank() == 0 && c.proxy == nil {
		doubt += nothingToBoot
	}
	return doubt
}

// hold returns how long the best offer should wait for a better one. It is short
// at first, since most sites have no second server to wait for.
func (c *choice) hold() time.Duration {
	return min(time.Duration(c.doubt(c.address))*time.Second, betterOfferWait)
}

// rank orders replies by how near they bring a boot.
func (r *Reply) rank() int {
	switch {
	case r.File != "":
		return 2
	case r.speaksPXE():
		return 1
	}
	return 0
}
