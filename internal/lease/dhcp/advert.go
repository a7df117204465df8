package dhcp

import (
	"bytes"
	"math"
	"net/netip"
	"slices"

	"github.com/ibboot/ibboot/internal/linux/netif"
)

// From RFC 4861, RFC 4191 and RFC 8106.
const (
	solicitation, advertisement = 133, 134

	raPrefix, raMTU, raRoute, raDNS, raSearch = 3, 5, 24, 25, 31

	raManaged, raOther     = 0x80, 0x40
	raOnLink, raAutonomous = 0x80, 0x40
	raPrefixSize           = 32

	usualSubnet = 64 // and the only one in which a host makes its own address
)

// An advert is what an IPv6 router has said.
type advert struct {
	router    netip.Addr
	flags     byte
	isDefault bool
	options   [][]byte // each has at least eight bytes
}

// parseAdvert returns nil if b is not a sound router advertisement.
func parseAdvert(b []byte, router netip.Addr) *advert {
	const header = 16
	if len(b) < header || b[0] != advertisement || b[1] != 0 || !router.IsLinkLocalUnicast() {
		return nil
	}
	a := &advert{router: router, flags: b[5], isDefault: number(b[6:8], 2) > 0}
	for b = bytes.Clone(b[header:]); len(b) > 0; b = b[8*int(b[1]):] {
		if len(b) < 8 || b[1] == 0 || len(b) < 8*int(b[1]) {
			return nil
		}
		a.options = append(a.options, b[:8*int(b[1])])
	}
	return a
}

// autonomous returns the first prefix in which hosts are to make their own
// addresses. There is none if the router sends them to DHCPv6 for one, or a is nil.
func (a *advert) autonomous() netip.Prefix {
	if a == nil || a.flags&raManaged != 0 {
		return netip.Prefix{}
	}
	for _, option := range a.options {
		if option[0] != raPrefix || len(option) != raPrefixSize || option[3]&raAutonomous == 0 {
			continue
		}
		p, valid, preferred := prefix6(option[16:], option[2]), number(option[4:8], 4), number(option[8:12], 4)
		if p.Bits() == usualSubnet && usable(p.Addr()) && preferred > 0 && preferred <= valid {
			return p
		}
	}
	return netip.Prefix{}
}

// complete gives s its subnet, routes and MTU. The router's name servers and
// search domains go after those that s has from DHCPv6.
func (a *advert) complete(s *netif.Settings) {
	const leastMTU = 1280
	if a.isDefault {
		// Once there is a router, only the prefixes that it names are on the link.
		s.Addr, s.Routes = netip.PrefixFrom(s.Addr.Addr(), 128), []netif.Route{defaultRoute(a.router)}
	}
	for _, option := range a.options {
		value := number(option[4:8], 4) // the MTU, or any other option's lifetime
		switch {
		case value == 0:
		case option[0] == raMTU && value >= leastMTU:
			s.MTU = int(min(value, math.MaxUint16))
		case option[0] == raDNS:
			s.DNS = appendNew(s.DNS, addrs(option[8:], 16))
		case option[0] == raSearch:
			if names, ok := domains(option[8:]); ok {
				s.Search = appendNew(s.Search, names)
			}
		case option[2] > 128: // no prefix is that long
		case option[0] == raRoute && option[2] > 0:
			s.Routes = append(s.Routes, netif.Route{Dest: prefix6(option[8:], option[2]), Gateway: a.router})
		case option[0] == raPrefix && len(option) == raPrefixSize && option[3]&raOnLink != 0:
			if p := prefix6(option[16:], option[2]); p.Contains(s.Addr.Addr()) {
				s.Addr = netip.PrefixFrom(s.Addr.Addr(), p.Bits())
			} else {
				s.Routes = append(s.Routes, netif.Route{Dest: p})
			}
		}
	}
}

func appendNew[T comparable](list, more []T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// prefix6 reads a prefix whose trailing zeros may be left off.
func prefix6(b []byte, bits byte) netip.Prefix {
	var a [16]byte
	copy(a[:], b)
	return netip.PrefixFrom(netip.AddrFrom16(a), int(bits)).Masked()
}
