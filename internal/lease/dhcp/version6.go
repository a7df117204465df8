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

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv6"
)

const (
	clientPort6, serverPort6 = 546, 547

	xidMask6 = 0xffffff
	// xidFlip6 is the bit by which a message's id differs from that of the
	// message that it follows. The socket's filter lets both through.
	xidFlip6 = 1
	// xidInform is the like bit of a request for information.
	xidInform = 4
)

var allServers = netip.AddrPortFrom(netip.AddrFrom16([16]byte{0xff, 2, 13: 1, 15: 2}), serverPort6)

// version6 handles options as bytes, which is how scripts want them, and which
// keeps the library's many typed options out of the image.
type version6 struct{}

func option6(code dhcpv6.OptionCode, parts ...[]byte) dhcpv6.Option {
	return &dhcpv6.OptionGeneric{OptionCode: code, OptionData: slices.Concat(parts...)}
}

func shorts[T ~uint16 | int](values ...T) (b []byte) {
	for _, v := range values {
		b = binary.BigEndian.AppendUint16(b, uint16(v))
	}
	return b
}

func counted(s string) []byte { return append(shorts(len(s)), s...) }

func (version6) encode(t *transaction, s step, l *Lease) ([]byte, netip.AddrPort) {
	const pxeEnterprise = 343
	major, minor := t.undi()
	timers := shorts(dhcpv6.OptionSolMaxRT) // which the RFC has every client ask for
	if s == inform {
		timers = shorts(dhcpv6.OptionInformationRefreshTime, dhcpv6.OptionInfMaxRT)
	}
	options := dhcpv6.Options{
		option6(dhcpv6.OptionClientID, t.Identity.DUID()),
		option6(dhcpv6.OptionElapsedTime, shorts(uint16(min(time.Since(t.firstSent)/(10*time.Millisecond), math.MaxUint16)))),
		option6(dhcpv6.OptionORO, shorts(dhcpv6.OptionDNSRecursiveNameServer, dhcpv6.OptionDomainSearchList, dhcpv6.OptionSNTPServerList,
			dhcpv6.OptionFQDN, dhcpv6.OptionNTPServer, dhcpv6.OptionBootfileURL, dhcpv6.OptionBootfileParam), timers),
		option6(dhcpv6.OptionUserClass, counted(t.userClass())),
		option6(dhcpv6.OptionVendorClass, shorts(0, pxeEnterprise), counted(t.vendorClass())),
		option6(dhcpv6.OptionClientArchType, shorts(t.Arch)),
		option6(dhcpv6.OptionNII, []byte{1, major, minor}),
	}
	kind, addr := dhcpv6.MessageTypeSolicit, t.Prefer
	switch s {
	case discover:
		if !t.OfferOnly {
			options = append(options, option6(dhcpv6.OptionRapidCommit))
		}
	case request:
		kind, options = dhcpv6.MessageTypeRequest, append(options, option6(dhcpv6.OptionServerID, l.option6(dhcpv6.OptionServerID)))
	case renew:
		kind, options = dhcpv6.MessageTypeRenew, append(options, option6(dhcpv6.OptionServerID, l.option6(dhcpv6.OptionServerID)))
	case inform:
		return pack6(dhcpv6.MessageTypeInformationRequest, t.xid^xidInform, options), allServers
	case rebind:
		kind = dhcpv6.MessageTypeRebind
	case release:
		kind, options = dhcpv6.MessageTypeRelease, append(options, option6(dhcpv6.OptionServerID, l.option6(dhcpv6.OptionServerID)))
	}
	if l != nil {
		addr = l.Addr.Addr()
	}
	var held dhcpv6.Options
	noTimes := make([]byte, 8)
	if addr.Is6() {
		held = append(held, option6(dhcpv6.OptionIAAddr, addr.AsSlice(), noTimes))
	}
	options = append(options, option6(dhcpv6.OptionIANA, t.Identity.iaid(), noTimes, held.ToBytes()))
	return pack6(kind, t.xid, options), allServers
}

func pack6(kind dhcpv6.MessageType, xid uint32, options dhcpv6.Options) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(kind)<<24|xid&xidMask6), options.ToBytes()...)
}

func (r *Reply) option6(code dhcpv6.OptionCode) []byte { return r.Options[int(code)] }

// parse6 splits options, and returns every value of each.
func parse6(b []byte) (map[dhcpv6.OptionCode][][]byte, error) {
	values := map[dhcpv6.OptionCode][][]byte{}
	err := new(dhcpv6.Options).FromBytesWithParser(b, func(code dhcpv6.OptionCode, value []byte) (dhcpv6.Option, error) {
		values[code] = append(values[code], bytes.Clone(value))
		return nil, nil
	})
	if err != nil {
		return nil, errors.New("an option is cut off")
	}
	return values, nil
}

func (version6) decode(t *transaction, b []byte, from netip.Addr) (answer, error) {
	if len(b) < 4 {
		return answer{}, nil
	}
	differs := (binary.BigEndian.Uint32(b) ^ t.xid) & xidMask6
	informs := differs == xidInform && t.own.IsValid() && dhcpv6.MessageType(b[0]) == dhcpv6.MessageTypeReply
	if differs != 0 && !informs {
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
		l.Options[int(code)] = values[0]
	}
	if !bytes.Equal(l.option6(dhcpv6.OptionClientID), t.Identity.DUID()) {
		return answer{}, nil
	}
	if len(l.option6(dhcpv6.OptionServerID)) == 0 {
		return answer{}, errors.New("it has no server id")
	}
	if informs {
		if status := l.option6(dhcpv6.OptionStatusCode); len(status) >= 2 && number(status[:2], 2) != 0 {
			t.problem("%s has no settings for this node%s", from, because(status[2:]))
			return answer{}, nil
		}
		t.giveOwnAddress(l)
		l.configure6(t.problem)
		return a, nil
	}
	status, err := l.readAssociation(l.option6(dhcpv6.OptionIANA))
	if err != nil {
		return answer{}, err
	}
	if !l.Addr.IsValid() {
		if len(status) == 0 {
			status = l.option6(dhcpv6.OptionStatusCode)
		}
		return answer{refused, l, because(status[min(2, len(status)):])}, nil
	}
	l.configure6(t.problem)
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
	for _, entry := range inner[dhcpv6.OptionIAAddr] {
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
	return slices.Concat(inner[dhcpv6.OptionStatusCode]...), nil
}

func (l *Lease) configure6(problem func(format string, args ...any)) {
	const ntpAddr = 1
	l.File = cString(l.option6(dhcpv6.OptionBootfileURL))
	for b := l.option6(dhcpv6.OptionBootfileParam); len(b) >= 2 && len(b) >= 2+int(number(b[:2], 2)); {
		end := 2 + number(b[:2], 2)
		l.BootParams, b = append(l.BootParams, cString(b[2:end])), b[end:]
	}
	l.DNS, l.NTP = addrs(l.option6(dhcpv6.OptionDNSRecursiveNameServer), 16), addrs(l.option6(dhcpv6.OptionSNTPServerList), 16)
	var ok bool
	if l.Search, ok = domains(l.option6(dhcpv6.OptionDomainSearchList)); !ok {
		problem("ignoring the malformed end of the search list (option 24) from %s", l.Server)
	}
	if ntp, err := parse6(l.option6(dhcpv6.OptionNTPServer)); err == nil {
		l.NTP = append(addrs(slices.Concat(ntp[ntpAddr]...), 16), l.NTP...)
	}
	if fqdn := l.option6(dhcpv6.OptionFQDN); len(fqdn) > 1 { // flags, then the name
		if name, _, ok := domainAt(fqdn[1:], 0); ok {
			l.HostName, l.Domain, _ = strings.Cut(name, ".")
		} else {
			problem("ignoring the malformed host name (option 39) from %s", l.Server)
		}
	}
}

// sameServer reports whether two replies are from one server.
func (r *Reply) sameServer(other *Reply) bool {
	return r.serverKey() == other.serverKey() || !r.Server.Is6() && r.option4(dhcpv4.OptionServerIdentifier) == nil
}
