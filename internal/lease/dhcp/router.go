package dhcp

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/netif"
)

// From RFC 4861 and RFC 4191.
const (
	solicitation, advertisement = 133, 134

	raPrefix, raMTU, raRoute = 3, 5, 24
	raOnLink                 = 0x80
	raLongestDelay           = 600 * time.Millisecond // a router may hold its answer for 500
)

// findRouter completes a DHCPv6 lease, which tells neither the subnet nor any
// route. Should no router answer in time, the subnet is taken to be a /64; the
// kernel still heeds any advertisement that comes later.
func (c *client) findRouter(ctx context.Context, l *Lease) (err error) {
	const tries, usualSubnet = 3, 64
	l.Addr = netip.PrefixFrom(l.Addr.Addr(), usualSubnet)
	s, err := c.listen(endpoint{device: c.Interface.String(), ipv6: true, router: true})
	if err != nil {
		c.logf("cannot ask for an IPv6 router; assuming %s is on the link: %v", l.Addr.Masked(), err)
		return nil
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	allRouters := netip.AddrPortFrom(netip.IPv6LinkLocalAllRouters(), 0)
	buffer := make([]byte, 2048)
	for range tries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := s.send([]byte{solicitation, 7: 0}, allRouters); err != nil {
			c.problem("cannot ask for an IPv6 router: %v", err)
		}
		if err := s.SetReadDeadline(time.Now().Add(raLongestDelay)); err != nil {
			return err
		}
		for {
			n, from, err := s.receive(buffer)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				break
			}
			if err != nil || l.readAdvertisement(buffer[:n], from) {
				return err
			}
		}
	}
	c.logf("no IPv6 router answers; assuming %s is on the link", l.Addr.Masked())
	return nil
}

// listenForRouters opens an ICMPv6 socket for router discovery.
func listenForRouters(device string) (socket, error) {
	const hopLimit = 255 // routers ignore any other
	return openSocket(device, unix.AF_INET6, unix.SOCK_RAW, unix.IPPROTO_ICMPV6, func(fd int) error {
		return errors.Join(
			unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, hopLimit),
			unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MINHOPCOUNT, hopLimit))
	})
}

// readAdvertisement takes the subnet, routes and MTU from a router
// advertisement. It reports false, and takes nothing, if b is not a sound one.
func (l *Lease) readAdvertisement(b []byte, router netip.Addr) bool {
	const header, leastMTU = 16, 1280
	if len(b) < header || b[0] != advertisement || !router.IsLinkLocalUnicast() {
		return false
	}
	s := l.Settings
	if lifetime := number(b[6:8], 2); lifetime > 0 {
		// Once there is a router, only the prefixes that it names are on the link.
		s.Addr, s.Routes = netip.PrefixFrom(s.Addr.Addr(), 128), []netif.Route{defaultRoute(router)}
	}
	for b = b[header:]; len(b) > 0; {
		if len(b) < 8 || b[1] == 0 || len(b) < 8*int(b[1]) {
			return false
		}
		option := b[:8*int(b[1])]
		b = b[len(option):]
		live := number(option[4:8], 4) > 0 && option[2] <= 128
		switch {
		case option[0] == raMTU && number(option[4:8], 4) >= leastMTU:
			s.MTU = int(min(number(option[4:8], 4), math.MaxUint16))
		case option[0] == raRoute && live && option[2] > 0:
			s.Routes = append(s.Routes, netif.Route{Dest: prefix6(option[8:], option[2]), Gateway: router})
		case option[0] == raPrefix && live && len(option) == 32 && option[3]&raOnLink != 0:
			if p := prefix6(option[16:], option[2]); p.Contains(s.Addr.Addr()) {
				s.Addr = netip.PrefixFrom(s.Addr.Addr(), p.Bits())
			} else {
				s.Routes = append(s.Routes, netif.Route{Dest: p})
			}
		}
	}
	l.Settings = s
	return true
}

// prefix6 reads a prefix whose trailing zeros may be left off.
func prefix6(b []byte, bits byte) netip.Prefix {
	var a [16]byte
	copy(a[:], b)
	return netip.PrefixFrom(netip.AddrFrom16(a), int(bits)).Masked()
}
