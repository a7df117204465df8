package netif

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A Route leads to Dest through Gateway or, without one, directly.
type Route struct {
	Dest    netip.Prefix
	Gateway netip.Addr
}

// Settings are what an interface needs to reach a network.
type Settings struct {
	Addr   netip.Prefix // the address, with its subnet's length
	Routes []Route
	MTU    int // 0 leaves it alone
	DNS    []netip.Addr
	Search []string
}

// Options adjust Apply.
type Options struct {
	// InService is for a machine in service. The resolver is left alone, and so
	// is an interface that has an address; new routes yield to existing ones.
	InService bool
	// ResolvConf is the resolver's file, /etc/resolv.conf if empty.
	ResolvConf string
	Log        Logger // required
}

const (
	// An IPoIB interface with an MTU above this is in connected mode.
	largestDatagramMTU = 4092
	// yieldingMetric loses to any route that a network manager makes.
	yieldingMetric = 1 << 20
)

// A Logger is told of steps and warnings.
type Logger interface {
	Printf(format string, args ...any)
	Warnf(format string, args ...any)
}

// Apply configures an interface that is up. A refused MTU or route only warns,
// since the server may be in reach without it. After an error nothing is left
// to undo.
func Apply(name string, s Settings, o Options) (Undo, error) {
	link, err := Get(name)
	if err != nil {
		return nil, err
	}
	if !s.Addr.IsValid() {
		return nil, fmt.Errorf("no address to give %s", name)
	}
	e := editor{link: link, log: o.Log}
	routes := reachable(s)
	if o.InService {
		held, err := Addrs(name)
		if err != nil {
			return nil, err
		}
		for _, p := range held {
			if p.Addr().Is4() == s.Addr.Addr().Is4() && !p.Addr().IsLinkLocalUnicast() {
				e.log.Printf("%s already has %s, and is left as it is", name, p)
				return nothing, nil
			}
		}
		// The kernel's route to the subnet would have metric 0, so ours replaces it.
		e.metric = yieldingMetric
		routes = slices.Insert(routes, 0, Route{Dest: s.Addr})
	}
	// A VLAN's MTU cannot exceed its parent's, which a system in service may be using.
	if link.VLAN != 0 && !o.InService {
		parent, err := ByIndex(link.Parent)
		if err != nil {
			return nil, err
		}
		e.setMTU(parent, max(s.MTU, parent.MTU))
	}
	e.setMTU(link, s.MTU)
	if err := e.addAddr(s.Addr); err != nil {
		return nil, errors.Join(err, e.undos.Run())
	}
	for _, r := range routes {
		if err := e.addRoute(r); err != nil {
			e.log.Warnf("%v", err)
		}
	}
	if !o.InService && len(s.DNS) > 0 {
		undo, err := setResolver(o.ResolvConf, resolvConf(name, s))
		if err != nil {
			e.log.Warnf("host names may not resolve: %v", err)
		} else {
			e.undos = append(e.undos, undo)
		}
	}
	return e.undos.Run, nil
}

// reachable orders the routes so that each gateway is reachable before it is used.
// Direct routes come first, with an extra one for each gateway off the subnet.
func reachable(s Settings) []Route {
	var direct, indirect []Route
	for _, r := range s.Routes {
		if r.Gateway.IsValid() && !r.Gateway.IsUnspecified() && r.Gateway != s.Addr.Addr() {
			indirect = append(indirect, r)
		} else {
			direct = append(direct, Route{Dest: r.Dest})
		}
	}
	for _, r := range indirect {
		leadsThere := func(d Route) bool { return d.Dest.Contains(r.Gateway) }
		onLink := s.Addr.Contains(r.Gateway) || r.Gateway.Is6() && r.Gateway.IsLinkLocalUnicast()
		if !onLink && !slices.ContainsFunc(direct, leadsThere) {
			direct = append(direct, Route{Dest: netip.PrefixFrom(r.Gateway, r.Gateway.BitLen())})
		}
	}
	return append(direct, indirect...)
}

// An editor changes one interface, and remembers how to undo that.
type editor struct {
	link   Link
	metric int
	log    Logger
	undos  Undos
}

func (e *editor) setMTU(link Link, mtu int) {
	name, was := link.Name, link.MTU
	connected := link.Type == unix.ARPHRD_INFINIBAND && was > largestDatagramMTU
	if mtu == 0 || mtu == was || connected {
		return
	}
	got, err := SetMTU(name, mtu)
	if err != nil {
		e.log.Warnf("%v; keeping %d", err, was)
		return
	}
	if got != mtu {
		e.log.Warnf("%s took MTU %d in place of %d", name, got, mtu)
	}
	e.undos = append(e.undos, func() error {
		_, err := SetMTU(link.String(), was)
		return undone("restoring the MTU", err)
	})
}

// add creates an address or a route. If it exists already, no undo removes it.
func (e *editor) add(what string, create, remove func() error) error {
	what += " on " + e.link.Name
	switch err := create(); {
	case errors.Is(err, unix.EEXIST):
	case err != nil:
		return fmt.Errorf("adding %s: %w", what, err)
	default:
		e.undos = append(e.undos, func() error { return undone("removing "+what, remove()) })
	}
	return nil
}

func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

func (e *editor) addAddr(p netip.Prefix) error {
	// The server vouches for the address, so duplicate detection would only
	// cost a second or two.
	link, addr := e.link.handle(), &netlink.Addr{IPNet: ipNet(p), Flags: unix.IFA_F_NODAD}
	if e.metric != 0 {
		addr.Flags |= unix.IFA_F_NOPREFIXROUTE
	}
	return e.add("address "+p.String(),
		func() error { return netlink.AddrAdd(link, addr) },
		func() error { return netlink.AddrDel(link, addr) })
}

func (e *editor) addRoute(r Route) error {
	what := "the route to " + r.Dest.String()
	route := &netlink.Route{
		LinkIndex: e.link.Index, Dst: ipNet(r.Dest.Masked()), Priority: e.metric,
		Protocol: unix.RTPROT_DHCP, Scope: netlink.SCOPE_LINK,
	}
	if r.Gateway.IsValid() {
		what += " via " + r.Gateway.String()
		route.Gw, route.Scope = r.Gateway.AsSlice(), netlink.SCOPE_UNIVERSE
	}
	// RouteAdd would refuse a route to where another interface already leads.
	return e.add(what,
		func() error { return netlink.RouteAddEcmp(route) },
		func() error { return netlink.RouteDel(route) })
}

// Addrs returns an interface's addresses, but for those still under duplicate
// detection.
func Addrs(name string) ([]netip.Prefix, error) {
	link, err := Get(name)
	if err != nil {
		return nil, err
	}
	addrs, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(link.handle(), netlink.FAMILY_ALL) })
	if err != nil {
		return nil, fmt.Errorf("listing the addresses of %s: %w", name, err)
	}
	var held []netip.Prefix
	for _, a := range addrs {
		if ip, ok := netip.AddrFromSlice(a.IP); ok && a.Flags&unix.IFA_F_TENTATIVE == 0 {
			bits, _ := a.Mask.Size()
			held = append(held, netip.PrefixFrom(ip, bits))
		}
	}
	return held, nil
}
