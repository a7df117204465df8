package handoff

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
)

// An ipArg is the value of an ip= argument, which has three forms:
//
//	METHOD
//	DEVICE:METHOD[:MTU[:MAC]]
//	ADDRESS:PEER:GATEWAY:MASK:HOST:DEVICE:METHOD[:MTU[:MAC] or :DNS...]
//
// Only dracut reads the second. Fields keep their spelling.
type ipArg struct {
	address, peer, gateway, mask, host, device, method string
	rest                                               []string
	// short marks the second form.
	short bool
	// unknown marks a value in none of the forms, which is left as it is.
	unknown bool
}

var (
	method   = regexp.MustCompile(`^(dhcp6?|on|any|auto6?|either6|link6|single-dhcp|bootp|both|none|off|ibft)(,|$)`)
	hexByte  = regexp.MustCompile(`^[[:xdigit:]]{2}$`)
	hostName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)
)

func parseIP(value string) ipArg {
	f := joinAddress(cmdline.Fields(value), 0)
	switch {
	case len(f) == 1 && method.MatchString(value):
		return ipArg{method: value}
	case len(f) == 1:
		return ipArg{unknown: true}
	case method.MatchString(f[1]):
		return ipArg{device: f[0], method: f[1], rest: f[2:], short: true}
	}
	f = joinAddress(f, 5)
	f = append(f, make([]string, max(7-len(f), 0))...)
	if _, err := netip.ParseAddr(strings.Trim(strings.Split(f[0], "/")[0], "[]")); err != nil && f[0] != "" {
		return ipArg{unknown: true}
	}
	return ipArg{address: f[0], peer: f[1], gateway: f[2], mask: f[3], host: f[4], device: f[5], method: f[6], rest: f[7:]}
}

// joinAddress puts a hardware address that starts at fields[at] together again,
// since its own colons split it.
func joinAddress(fields []string, at int) []string {
	end := at
	for end < len(fields) && hexByte.MatchString(fields[end]) {
		end++
	}
	if end-at < 6 {
		return fields
	}
	return slices.Replace(fields, at, end, strings.Join(fields[at:end], ":"))
}

// String spells the long form, which every initramfs reads, unless the script
// chose the short one.
func (ip ipArg) String() string {
	fields := []string{ip.device, ip.method}
	if !ip.short {
		fields = append([]string{ip.address, ip.peer, ip.gateway, ip.mask, ip.host}, fields...)
	}
	if ip.method == "" && len(ip.rest) == 0 {
		fields = fields[:len(fields)-1]
	}
	return strings.Join(append(fields, ip.rest...), ":")
}

func (ip ipArg) lacksDevice() bool { return ip.device == "" && !ip.unknown && ip.method != "ibft" }

func (e *editor) hasIPWithoutDevice() bool {
	return slices.ContainsFunc(e.values("ip"), func(value string) bool { return parseIP(value).lacksDevice() })
}

// newMAC returns the address that dracut is to give the interface, if any.
func (ip ipArg) newMAC() string { return strings.Join(ip.rest[min(len(ip.rest), 1):], ":") }

// asksForLease reports whether ip leaves an address of a's family to a server.
func (ip ipArg) asksForLease(a netip.Addr) bool {
	if ip.address != "" {
		return false
	}
	return slices.ContainsFunc(strings.Split(ip.method, ","), func(method string) bool {
		switch method {
		case "dhcp", "single-dhcp", "bootp", "both":
			return !a.Is6() // a plan may have no address
		case "dhcp6", "auto6", "either6":
			return a.Is6()
		}
		return method == "" || method == "on" || method == "any" || method == "auto"
	})
}

// withAddress makes ip static, with the link's settings in its empty fields.
func (e *editor) withAddress(ip ipArg, link Link) ipArg {
	mask := fmt.Sprint(link.Address.Bits())
	if link.Address.Addr().Is4() {
		mask = net.IP(net.CIDRMask(link.Address.Bits(), 32)).String()
	}
	if link.HostName != "" && !hostName.MatchString(link.HostName) {
		e.note("left out %.80q, which is not a host name", link.HostName)
		link.HostName = ""
	}
	ip.address, ip.method, ip.short = addressField(link.Address.Addr()), "none", false
	ip.gateway = cmp.Or(ip.gateway, addressField(link.Gateway))
	ip.mask = cmp.Or(ip.mask, mask)
	ip.host = cmp.Or(ip.host, link.HostName)
	if strings.Join(ip.rest, "") == "" {
		ip.rest = nil
		for _, server := range link.nameServers() {
			ip.rest = append(ip.rest, addressField(server))
		}
	} else if _, err := strconv.Atoi(ip.rest[0]); err == nil || ip.rest[0] == "" { // an MTU or a MAC has their place
		e.passNameServers(link)
	}
	return ip
}

// nameServers returns as many as ip= has room for.
func (l Link) nameServers() []netip.Addr { return l.DNS[:min(len(l.DNS), 2)] }

func (e *editor) passNameServers(link Link) {
	for _, server := range link.nameServers() {
		e.insert("nameserver=" + server.WithZone("").String())
	}
}

// addressField spells an address for ip=.
func addressField(a netip.Addr) string {
	switch {
	case a.Is4():
		return a.String()
	case a.Is6():
		return "[" + a.WithZone("").String() + "]"
	}
	return ""
}
