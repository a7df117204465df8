package dhcp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/text"
)

// Where a message keeps its server name, its file name and its options.
const nameAt, fileAt, cookieAt, optionsAt = 44, 108, 236, 240

func (version4) decode(t *transaction, b []byte, from netip.Addr) (answer, error) {
	if len(b) < 8 || b[0] != byte(dhcpv4.OpcodeBootReply) || binary.BigEndian.Uint32(b[4:]) != t.xid {
		return answer{}, nil
	}
	m, err := parse4(b)
	if err != nil || !t.Identity.addressedBy(m) {
		return answer{}, err
	}
	a := answer{lease: &Lease{Reply: reply4(m, from)}}
	yours := firstAddr(m.YourIPAddr)
	switch kind := m.Options[dhcpv4.OptionDHCPMessageType.Code()]; {
	case len(kind) == 0: // BOOTP
		a.verdict = granted
	case kind[0] == byte(dhcpv4.MessageTypeOffer):
		a.verdict = offered
	case kind[0] == byte(dhcpv4.MessageTypeAck):
		a.verdict = granted
	case kind[0] == byte(dhcpv4.MessageTypeNak):
		return answer{refused, a.lease, because(m.Options[dhcpv4.OptionMessage.Code()])}, nil
	default:
		return answer{}, fmt.Errorf("it has message type %d", kind[0])
	}
	if yours.IsValid() {
		err = t.configure4(a.lease, yours)
	}
	return a, err
}

// because turns a server's message into the end of a sentence.
func because(message []byte) string {
	if cString(message) == "" {
		return ""
	}
	return fmt.Sprintf(" (%.200s)", text.Escape(cString(message)))
}

// parse4 is the library's parser, but it forgives a missing end option and
// finds the options that overflowed into the name fields.
func parse4(b []byte) (*dhcpv4.DHCPv4, error) {
	if len(b) < optionsAt {
		return nil, fmt.Errorf("it has %d bytes, and the header alone takes %d", len(b), optionsAt)
	}
	m, err := dhcpv4.FromBytes(b[:optionsAt])
	if err != nil {
		return nil, errors.New("it lacks the magic cookie")
	}
	cutOff := errors.New("an option is cut off")
	if m.Options.FromBytes(b[optionsAt:]) != nil {
		return nil, cutOff
	}
	overload := number(m.Options[dhcpv4.OptionOptionOverload.Code()], 1)
	if overload&1 != 0 {
		if m.BootFileName = ""; m.Options.FromBytes(b[fileAt:cookieAt]) != nil {
			return nil, cutOff
		}
	}
	if overload&2 != 0 {
		if m.ServerHostName = ""; m.Options.FromBytes(b[nameAt:fileAt]) != nil {
			return nil, cutOff
		}
	}
	return m, nil
}

// addressedBy guards against another node that drew the same transaction id.
func (id Identity) addressedBy(m *dhcpv4.DHCPv4) bool {
	if echo := m.Options[dhcpv4.OptionClientIdentifier.Code()]; len(echo) > 0 && !bytes.Equal(echo, id.ID) {
		return false
	}
	_, mac := id.header()
	return len(mac) == 0 || len(m.ClientHWAddr) == 0 || bytes.HasPrefix(m.ClientHWAddr, mac)
}

// textOptions are the options that hold text, which a server may end with NULs
// (RFC 2132, section 2).
var textOptions = []uint8{12, 14, 15, 17, 18, 40, 47, 56, 60, 62, 64, 66, 67, 100, 101, 114, 203, 209, 210, 252}

func reply4(m *dhcpv4.DHCPv4, from netip.Addr) Reply {
	server := firstAddr(m.Options[dhcpv4.OptionServerIdentifier.Code()])
	r := Reply{Server: cmp.Or(server, from), File: m.BootFileName, ServerName: m.ServerHostName, Options: map[int][]byte{}}
	for code, value := range m.Options {
		if slices.Contains(textOptions, code) {
			value = []byte(cString(value))
		}
		r.Options[int(code)] = value
	}
	// The field wins, as in iPXE, unless it is the option's text cut short.
	if option := string(r.option4(dhcpv4.OptionBootfileName)); strings.HasPrefix(option, r.File) {
		r.File = option
	}
	spell := func(a netip.Addr) string {
		if !a.IsValid() {
			return ""
		}
		return a.String()
	}
	r.NextServer = cmp.Or(spell(firstAddr(m.ServerIPAddr)), hostName(r.option4(dhcpv4.OptionTFTPServerName)),
		spell(firstAddr(r.option4(dhcpv4.OptionTFTPServerAddress))), hostName([]byte(m.ServerHostName)), spell(r.Server))
	return r
}

func (r *Reply) option4(code dhcpv4.OptionCode) []byte { return r.Options[int(code.Code())] }

// hostName returns a name that is safe as a URL's host, or nothing.
func hostName(b []byte) string {
	name := strings.TrimSpace(cString(b))
	if strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return ""
	}
	return name
}

// number reads a big-endian option of size bytes. Any other size gives 0.
func number(option []byte, size int) (n uint32) {
	if len(option) == size {
		for _, b := range option {
			n = n<<8 | uint32(b)
		}
	}
	return n
}

// configure4 fills in a lease from its options. Only a bad address or mask
// spoils it: a node may well boot without the rest.
func (c *client) configure4(l *Lease, addr netip.Addr) error {
	const leastMTU = 576
	if !usable(addr) {
		return fmt.Errorf("no host can have the address %s", addr)
	}
	mask := net.IPMask(l.option4(dhcpv4.OptionSubnetMask))
	if len(mask) == 0 {
		mask = net.IP(addr.AsSlice()).DefaultMask()
	}
	ones, bits := mask.Size()
	if bits != 32 || ones == 0 {
		return fmt.Errorf("%x is not a subnet mask", []byte(mask))
	}
	l.Addr = netip.PrefixFrom(addr, ones)

	var ok bool
	if l.Routes, ok = routes4(l.option4(dhcpv4.OptionClasslessStaticRoute)); !ok {
		c.problem("ignoring the malformed routes (option 121) from %s", l.Server)
	}
	// RFC 3442 has the routes replace the router, but sites that list a route
	// or two often count on both, and iPXE long knew only the router.
	isDefault := func(r netif.Route) bool { return r.Dest.Bits() == 0 }
	if router := firstAddr(l.option4(dhcpv4.OptionRouter)); usable(router) && !slices.ContainsFunc(l.Routes, isDefault) {
		l.Routes = append(l.Routes, defaultRoute(router))
	}
	if mtu := number(l.option4(dhcpv4.OptionInterfaceMTU), 2); mtu >= leastMTU {
		l.MTU = int(mtu)
	}
	l.DNS, l.NTP = addrs(l.option4(dhcpv4.OptionDomainNameServer), 4), addrs(l.option4(dhcpv4.OptionNTPServers), 4)
	l.Syslog = addrs(l.option4(dhcpv4.OptionLogServer), 4)
	l.HostName, l.Domain = string(l.option4(dhcpv4.OptionHostName)), string(l.option4(dhcpv4.OptionDomainName))
	if l.Search, ok = domains(l.option4(dhcpv4.OptionDNSDomainSearchList)); !ok {
		c.problem("ignoring the malformed end of the search list (option 119) from %s", l.Server)
	}
	if len(l.Search) == 0 {
		l.Search = strings.Fields(l.Domain)
	}
	valid := uint32(math.MaxUint32)
	if len(l.option4(dhcpv4.OptionIPAddressLeaseTime)) == 4 {
		valid = number(l.option4(dhcpv4.OptionIPAddressLeaseTime), 4)
	}
	l.setTimes(valid, number(l.option4(dhcpv4.OptionRenewTimeValue), 4), number(l.option4(dhcpv4.OptionRebindingTimeValue), 4))
	return nil
}

func routes4(option []byte) (routes []netif.Route, ok bool) {
	var parsed dhcpv4.Routes
	if parsed.FromBytes(option) != nil {
		return nil, false
	}
	for _, r := range parsed {
		ones, _ := r.Dest.Mask.Size()
		dest := netip.PrefixFrom(netip.AddrFrom4([4]byte(r.Dest.IP.To4())), ones)
		routes = append(routes, netif.Route{Dest: dest.Masked(), Gateway: firstAddr(r.Router)})
	}
	return routes, true
}
