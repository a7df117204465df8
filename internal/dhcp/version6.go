package dhcp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv6"
)

const (
	clientPort6, serverPort6 = 546, 547

	xidMask6 = 0xffffff
	// xidFlip6 is the bit by which a message's id differs from that of the
	// message that it follows. The socket's filter lets both through.
	xidFlip6 = 1
)

// DHCPv6's options.
const (
	opt6ClientID    = 1
	opt6ServerID    = 2
	opt6Association = 3
	opt6Addr        = 5
	opt6Wanted      = 6
	opt6Elapsed     = 8
	opt6Status      = 13
	opt6RapidCommit = 14
	opt6UserClass   = 15
	opt6VendorClass = 16
	opt6DNS         = 23
	opt6Search      = 24
	opt6SNTP        = 31
	opt6FQDN        = 39
	opt6NTP         = 56
	opt6BootURL     = 59
	opt6BootParams  = 60
	opt6Arch        = 61
	opt6UNDI        = 62
	opt6SolMaxRT    = 82
)

var allServers = netip.AddrPortFrom(netip.AddrFrom16([16]byte{0xff, 2, 13: 1, 15: 2}), serverPort6)

// version6 handles options as bytes, which is how scripts want them, and which
// keeps the library's many typed options out of the image.
type version6 struct{}

func option6(code dhcpv6.OptionCode, parts ...[]byte) dhcpv6.Option {
	return &dhcpv6.OptionGeneric{OptionCode: code, OptionData: slices.Concat(parts...)}
}

func shorts(values ...uint16) (b []byte) {
	for _, v := range values {
		b = binary.BigEndian.AppendUint16(b, v)
	}
	return b
}

func counted(s string) []byte { return append(shorts(uint16(len(s))), s...) }

func (version6) encode(t *transaction, s step, l *Lease) ([]byte, netip.AddrPort) {
	const pxeEnterprise = 343
	major, minor := t.undi()
	options := dhcpv6.Options{
		option6(opt6ClientID, t.Identity.DUID()),
		option6(opt6Elapsed, shorts(uint16(min(time.Since(t.firstSent)/(10*time.Millisecond), math.MaxUint16)))),
		option6(opt6Wanted, shorts(opt6DNS, opt6Search, opt6SNTP, opt6FQDN, opt6NTP, opt6BootURL, opt6BootParams, opt6SolMaxRT)),
		option6(opt6UserClass, counted(t.userClass())),
		option6(opt6VendorClass, shorts(0, pxeEnterprise), counted(t.vendorClass())),
		option6(opt6Arch, shorts(t.Arch)),
		option6(opt6UNDI, []byte{1, major, minor}),
	}
	kind, addr := dhcpv6.MessageTypeSolicit, t.Prefer
	switch s {
	case discover:
		options = append(options, option6(opt6RapidCommit))
	case request:
		kind, options = dhcpv6.MessageTypeRequest, append(options, option6(opt6ServerID, l.Options[opt6ServerID]))
	case renew:
		kind, options = dhcpv6.MessageTypeRenew, append(options, option6(opt6ServerID, l.Options[opt6ServerID]))
	case rebind:
		kind = dhcpv6.MessageTypeRebind
	}
	if l != nil {
		addr = l.Addr.Addr()
	}
	var held dhcpv6.Options
	noTimes := make([]byte, 8)
	if addr.Is6() {
		held = append(held, option6(opt6Addr, addr.AsSlice(), noTimes))
	}
	options = append(options, option6(opt6Association, t.Identity.iaid(), noTimes, held.ToBytes()))
	return append(binary.BigEndian.AppendUint32(nil, uint32(kind)<<24|t.xid&xidMask6), options.ToBytes()...), allServers
}

// parse6 splits options, and returns every value of each.
func parse6(b []byte) (map[int][][]byte, error) {
	values := map[int][][]byte{}
	err := new(dhcpv6.Options).FromBytesWithParser(b, func(code dhcpv6.OptionCode, value []byte) (dhcpv6.Option, error) {
		values[int(code)] = append(values[int(code)], bytes.Clone(value))
		return nil, nil
	})
	if err != nil {
		return nil, errors.New("an option is cut off")
	}
	return values, nil
}

func (version6) decode(t *transaction, b []byte, from netip.Addr) (answer, error) {
	if len(b) < 4 || (binary.BigEndian.Uint32(b)^t.xid)&xidMask6 != 0 {
		return answer{}, nil
	}
	a := answer{verdict: offered, lease: &Lease{Reply: Reply{Server: from, Options: map[int][]byte{}}}}
	switch dhcpv6.MessageType(b[0]) {
	case dhcpv6.MessageTypeAdvertise:
	case dhcpv6.MessageTypeReply:
		a.verdict = granted
	default:
		return answer{}, fmt.Errorf("it has message type %d", b[0])
	}
	all, err := parse6(b[4:])
	if err != nil {
		return answer{}, err
	}
	l := a.lease
	for code, values := range all {
		l.Options[code] = values[0]
	}
	if !bytes.Equal(l.Options[opt6ClientID], t.Identity.DUID()) {
		return answer{}, nil
	}
	if len(l.Options[opt6ServerID]) == 0 {
		return answer{}, errors.New("it has no server id")
	}
	status, err := l.readAssociation(l.Options[opt6Association])
	if err != nil {
		return answer{}, err
	}
	if !l.Addr.IsValid() {
		if len(status) == 0 {
			status = l.Options[opt6Status]
		}
		return answer{refused, l, because(status[min(2, len(status)):])}, nil
	}
	l.configure6()
	return a, nil
}

// readAssociation takes the first live address of an IA_NA, and returns the
// status that came with it, if any.
func (l *Lease) readAssociation(b []byte) (status []byte, err error) {
	const header, addrHeader = 12, 24
	if len(b) == 0 {
		return nil, nil
	}
	if len(b) < header {
		return nil, errors.New("its address option is cut off")
	}
	inner, err := parse6(b[header:])
	if err != nil {
		return nil, err
	}
	for _, entry := range inner[opt6Addr] {
		if len(entry) < addrHeader {
			return nil, errors.New("its address option is cut off")
		}
		addr, valid := netip.AddrFrom16([16]byte(entry)), number(entry[20:24], 4)
		if !usable(addr) {
			return nil, fmt.Errorf("no host can have the address %s", addr)
		}
		if valid > 0 {
			l.Addr = netip.PrefixFrom(addr, addr.BitLen())
			l.setTimes(valid, number(b[4:8], 4), number(b[8:12], 4))
			break
		}
	}
	return slices.Concat(inner[opt6Status]...), nil
}

func (l *Lease) configure6() {
	const ntpAddr = 1
	o := l.Options
	l.File = cString(o[opt6BootURL])
	for b := o[opt6BootParams]; len(b) >= 2 && len(b) >= 2+int(number(b[:2], 2)); {
		end := 2 + number(b[:2], 2)
		l.BootParams, b = append(l.BootParams, string(b[2:end])), b[end:]
	}
	l.DNS, l.Search, l.NTP = addrs(o[opt6DNS], 16), domains(o[opt6Search]), addrs(o[opt6SNTP], 16)
	if ntp, err := parse6(o[opt6NTP]); err == nil {
		l.NTP = append(addrs(slices.Concat(ntp[ntpAddr]...), 16), l.NTP...)
	}
	if fqdn := o[opt6FQDN]; len(fqdn) > 1 { // flags, then the name
		if names := domains(fqdn[1:]); len(names) > 0 {
			l.HostName, l.Domain, _ = strings.Cut(names[0], ".")
		}
	}
}

// sameServer reports whether two replies are from one server. DHCPv6 servers
// behind a relay share an address, and differ in their id.
func (r *Reply) sameServer(other *Reply) bool {
	if r.Server.Is6() {
		return bytes.Equal(r.Options[opt6ServerID], other.Options[opt6ServerID])
	}
	return r.Server == other.Server || r.Options[optServerID] == nil
}
