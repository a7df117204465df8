package dhcp

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const staticForms = "write ADDRESS/LENGTH[,GATEWAY[,DNS]...], or the kernel's ADDRESS:SERVER:GATEWAY:MASK:HOST:DEVICE:none:DNS"

// ParseStatic reads an address that no server gave, into a lease that never
// ends. It takes ADDRESS/LENGTH[,GATEWAY[,DNS]...], where the length may be a
// mask, and the form of the kernel's ip= argument, whose device it ignores.
func ParseStatic(s string) (*Lease, error) {
	const longest = 1024
	if len(s) > longest {
		return nil, fmt.Errorf("a static address has at most %d characters", longest)
	}
	var f staticFields
	if head, _, _ := strings.Cut(s, ","); strings.Contains(head, "/") || !strings.Contains(s, ":") || isAddr(head) {
		parts := append(strings.Split(s, ","), "", "")
		f.addr, f.mask, _ = strings.Cut(parts[0], "/")
		f.gateway, f.dns = parts[1], parts[2:]
	} else if err := f.splitKernelForm(s); err != nil {
		return nil, err
	}
	return f.lease()
}

type staticFields struct {
	addr, mask, gateway, server, host string
	dns, ntp                          []string
}

func (f *staticFields) splitKernelForm(s string) error {
	const fields = 10
	parts, bracketed := []string{""}, false
	for _, r := range s {
		bracketed = r == '[' || bracketed && r != ']'
		if r == ':' && !bracketed {
			parts = append(parts, "")
		} else {
			parts[len(parts)-1] += string(r)
		}
	}
	if len(parts) > fields {
		return fmt.Errorf("%q has more than %d fields; an IPv6 address among them needs brackets", s, fields)
	}
	parts = append(parts, make([]string, fields-len(parts))...)
	if method := strings.ToLower(strings.TrimSpace(parts[6])); !slices.Contains([]string{"", "none", "off", "static"}, method) {
		return fmt.Errorf("%q in a static address should be none; for a lease, write just dhcp or dhcp6", parts[6])
	}
	*f = staticFields{addr: parts[0], server: parts[1], gateway: parts[2], mask: parts[3], host: parts[4], dns: parts[7:9], ntp: parts[9:]}
	return nil
}

func parseAddr(s string) (netip.Addr, error) {
	a, err := netip.ParseAddr(strings.Trim(s, " \t\r\n[]"))
	if err != nil || a.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("%q is not an IP address; %s", s, staticForms)
	}
	return a.Unmap(), nil
}

func isAddr(s string) bool {
	_, err := parseAddr(s)
	return err == nil
}

// parseAddrs reads those of the fields that are filled in.
func parseAddrs(fields ...string) (list []netip.Addr, err error) {
	for _, s := range fields {
		if strings.TrimSpace(s) == "" {
			continue
		}
		a, err := parseAddr(s)
		if err != nil {
			return nil, err
		}
		if !a.IsUnspecified() {
			list = append(list, a)
		}
	}
	return list, nil
}

func (f staticFields) lease() (*Lease, error) {
	addr, err := parseAddr(f.addr)
	if err != nil {
		return nil, err
	}
	if !usable(addr) {
		return nil, fmt.Errorf("no host can have the address %s", addr)
	}
	l := &Lease{HostName: strings.TrimSpace(f.host)}
	if l.Addr, err = withMask(addr, strings.TrimSpace(f.mask)); err != nil {
		return nil, err
	}
	gateways, badGateway := parseAddrs(f.gateway)
	servers, badServer := parseAddrs(f.server)
	var badDNS, badNTP error
	l.DNS, badDNS = parseAddrs(f.dns...)
	l.NTP, badNTP = parseAddrs(f.ntp...)
	if err := cmp.Or(badGateway, badServer, badDNS, badNTP); err != nil {
		return nil, err
	}
	for _, gateway := range gateways {
		if gateway.Is4() != addr.Is4() {
			return nil, fmt.Errorf("the address %s and the gateway %s are of different IP versions", addr, gateway)
		}
		l.Routes = append(l.Routes, defaultRoute(gateway))
	}
	for _, server := range servers {
		l.NextServer = server.String()
	}
	return l, nil
}

// withMask joins an address and its subnet's length or mask. A guess from the
// address's class would be wrong on most clusters, so there is none.
func withMask(addr netip.Addr, mask string) (netip.Prefix, error) {
	if mask == "" {
		return netip.Prefix{}, fmt.Errorf("%s lacks its subnet's length; %s", addr, staticForms)
	}
	ones, err := strconv.Atoi(mask)
	if dotted, bad := netip.ParseAddr(mask); bad == nil && dotted.BitLen() == addr.BitLen() {
		ones, _ = net.IPMask(dotted.AsSlice()).Size()
		err = nil
	}
	if err != nil || ones < 1 || ones > addr.BitLen() {
		return netip.Prefix{}, fmt.Errorf("%q is neither a length from 1 to %d nor a subnet mask", mask, addr.BitLen())
	}
	return netip.PrefixFrom(addr, ones), nil
}
