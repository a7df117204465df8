package dhcp

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/linux/netif"
)

// A Reply is what one server said. Its text is raw: escape it before printing.
type Reply struct {
	Server     netip.Addr // who said it
	NextServer string     // where File is: an address, or now and then a name
	File       string     // settings such as ${mac} are still unexpanded
	ServerName string     // the sname field
	// Options holds every option by number, in DHCPv6's numbering if that is
	// the protocol.
	Options map[int][]byte
}

// A Lease is an address and all that came with it. It is never changed once
// returned.
type Lease struct {
	netif.Settings
	HostName, Domain string
	NTP, Syslog      []netip.Addr
	BootParams       []string // DHCPv6's arguments for the boot file

	Arch uint16 // that the client gave
	// Autoconfigured means that the kernel has made the address from a router's
	// prefix, and keeps it. The Reply is the router's if no server answered.
	Autoconfigured bool

	Reply        // the address server's; empty for a static address
	Proxy *Reply // the ProxyDHCP or PXE boot server's, if one answered

	// Duration is the time for which the address was given. Zero is for ever.
	Duration      time.Duration
	renew, rebind time.Duration
	start         time.Time
}

// Boot returns the file to boot and the server that has it. The file is empty
// if no server named one.
func (l *Lease) Boot() (file, server string) {
	if l.Proxy != nil && l.Proxy.File != "" && (l.File == "" || l.Proxy.answersMenu()) {
		return l.Proxy.File, l.Proxy.NextServer
	}
	return l.File, l.NextServer
}

// Leased returns the address to ask a server for again, which is none if the
// kernel has made it.
func (l *Lease) Leased() netip.Addr {
	if l.Autoconfigured {
		return netip.Addr{}
	}
	return l.Addr.Addr()
}

// Gateway returns the default route's gateway, or the zero Addr.
func (l *Lease) Gateway() netip.Addr {
	for _, r := range l.Routes {
		if r.Dest.Bits() == 0 {
			return r.Gateway
		}
	}
	return netip.Addr{}
}

// String says it in a clause that is fit to print.
func (l *Lease) String() string {
	s := l.Addr.String()
	if l.Autoconfigured {
		s += " from a router's prefix, with settings"
	}
	if l.Server.IsValid() {
		s += " from " + l.Server.String()
	}
	if l.Duration > 0 {
		s += " for " + l.Duration.String()
	}
	if gateway := l.Gateway(); gateway.IsValid() {
		s += ", gateway " + gateway.String()
	}
	return s
}

// setTimes takes a reply's times in seconds, and mends those that are absent,
// out of order, or so short that renewing would flood the server.
func (l *Lease) setTimes(valid, renew, rebind uint32) {
	const forever, shortest = 0xffffffff, 4
	if valid == forever {
		return
	}
	l.Duration = time.Duration(max(valid, shortest)) * time.Second
	l.renew, l.rebind = time.Duration(renew)*time.Second, time.Duration(rebind)*time.Second
	if l.rebind == 0 || l.rebind >= l.Duration {
		l.rebind = l.Duration / 8 * 7
	}
	if l.renew == 0 || l.renew > l.rebind {
		l.renew = min(l.Duration/2, l.rebind)
	}
}

// WithTimesOf returns l as a renewal has extended it. A renewal's reply may lack
// the boot file and other options, so those stay l's.
func (l *Lease) WithTimesOf(renewal *Lease) *Lease {
	extended := *l
	extended.Duration, extended.renew, extended.rebind, extended.start = renewal.Duration, renewal.renew, renewal.rebind, renewal.start
	return &extended
}

// sameNetwork reports whether an interface set up for l suits other too.
func (l *Lease) sameNetwork(other *Lease) bool {
	return l.Addr == other.Addr && slices.Equal(l.Routes, other.Routes)
}

func defaultRoute(gateway netip.Addr) netif.Route {
	return netif.Route{Dest: netip.PrefixFrom(gateway, 0).Masked(), Gateway: gateway}
}

// usable reports whether a host can have the address.
func usable(a netip.Addr) bool {
	return a.IsGlobalUnicast() && !a.Is4In6() || a.Is4() && a.IsLinkLocalUnicast()
}

// addrs splits an option into addresses of size bytes, leaving out empty ones.
func addrs(option []byte, size int) (list []netip.Addr) {
	for b := range slices.Chunk(option, size) {
		if a, ok := netip.AddrFromSlice(b); ok && len(b) == size && !a.IsUnspecified() {
			list = append(list, a)
		}
	}
	return list
}

// firstAddr returns an option's first IPv4 address, or the zero Addr.
func firstAddr(option []byte) netip.Addr {
	if list := addrs(option, 4); len(list) > 0 {
		return list[0]
	}
	return netip.Addr{}
}

// cString reads text that a server may have ended with a NUL.
func cString(b []byte) string {
	s, _, _ := strings.Cut(string(b), "\x00")
	return s
}
