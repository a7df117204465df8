package dhcp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/fnv"
	"net"
	"strings"

	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// A Scheme is a way to name a port to a server: one of the constants, or a
// client id in hex as ParseScheme spells it. The zero value is Mellanox.
type Scheme string

// All schemes but RFC4390 pose as Ethernet, with a MAC made from the GUID.
const (
	Mellanox Scheme = "mellanox" // id ff:00:00:00:00:00:02:00:00:02:c9:00 and the GUID, as FlexBoot sends
	GUID     Scheme = "guid"     // id 20 and the GUID, as NetworkManager sends
	MAC      Scheme = "mac"      // id 01 and the MAC, as iPXE sends
	RFC4390  Scheme = "rfc4390"  // Mellanox's id, hardware type 32 and no MAC
)

// Schemes lists the named schemes, the default first.
var Schemes = []Scheme{Mellanox, GUID, MAC, RFC4390}

const (
	typeEthernet   = 1
	typeInfiniBand = 32
	typeDUID       = 0xff // RFC 4361: an IAID and a DUID follow
)

// ParseScheme reads a scheme's name, or a client id of 2 to 255 bytes in hex.
func ParseScheme(s string) (Scheme, error) {
	s = strings.ToLower(strings.TrimSpace(s))
	var names []string
	for _, scheme := range Schemes {
		if s == string(scheme) {
			return scheme, nil
		}
		names = append(names, string(scheme))
	}
	id, ok := parseHex(strings.TrimPrefix(s, "id:")) // as dnsmasq spells it
	if !ok {
		return "", fmt.Errorf("%.64q is not %s, or bytes in hex; did you mean %s?", s, strings.Join(names, ", "), text.Nearest(s, names))
	}
	if len(id) < 2 || len(id) > 255 {
		return "", fmt.Errorf("a client id has 2 to 255 bytes, not %d", len(id))
	}
	return Scheme(colons(id)), nil
}

// ParseMAC reads six bytes in hex, with any of the usual separators or none.
func ParseMAC(s string) (net.HardwareAddr, error) {
	mac, ok := parseHex(strings.ToLower(strings.TrimSpace(s)))
	if !ok || len(mac) != 6 {
		return nil, fmt.Errorf("%.64q is not a MAC address of six bytes, such as 00:02:c9:aa:00:11", s)
	}
	return mac, nil
}

func parseHex(s string) ([]byte, bool) {
	groups := strings.Split(strings.NewReplacer("-", ":", ".", ":", " ", ":").Replace(strings.TrimPrefix(s, "0x")), ":")
	var all []byte
	for _, group := range groups {
		if len(group) == 1 && len(groups) > 1 { // dhcpd drops leading zeros
			group = "0" + group
		}
		b, err := hex.DecodeString(group)
		if err != nil || len(b) == 0 {
			return nil, false
		}
		all = append(all, b...)
	}
	return all, true
}

func colons(b []byte) string { return net.HardwareAddr(b).String() }

// An Identity is all that a server can know a port by. It holds nothing that
// changes between boots, such as the queue pair number or the subnet prefix.
type Identity struct {
	Scheme Scheme
	MAC    net.HardwareAddr // under RFC4390 not sent, but still a name for the node
	ID     []byte           // option 61
}

// InfiniBand returns a port's identity. A nil mac is made from the GUID's
// first and last three bytes.
func InfiniBand(guid uint64, scheme Scheme, mac net.HardwareAddr) Identity {
	g := binary.BigEndian.AppendUint64(nil, guid)
	if mac == nil {
		mac = net.HardwareAddr{g[0], g[1], g[2], g[5], g[6], g[7]}
	}
	switch scheme = cmp.Or(scheme, Mellanox); scheme {
	case Mellanox, RFC4390:
		return Identity{scheme, mac, append([]byte{typeDUID, 0, 0, 0, 0, 0, 2, 0, 0, 0x02, 0xc9, 0}, g...)}
	case GUID:
		return Identity{scheme, mac, append([]byte{typeInfiniBand}, g...)}
	}
	return Ethernet(mac, scheme)
}

// Ethernet returns the identity of a RoCE port's interface. Of the schemes,
// only an id in hex has a bearing on it.
func Ethernet(mac net.HardwareAddr, scheme Scheme) Identity {
	if id, ok := parseHex(string(scheme)); ok {
		return Identity{scheme, mac, id}
	}
	return Identity{MAC, mac, append([]byte{typeEthernet}, mac...)}
}

// header returns the hardware type and address of a message.
func (id Identity) header() (byte, net.HardwareAddr) {
	if id.Scheme == RFC4390 {
		return typeInfiniBand, nil
	}
	return typeEthernet, id.MAC
}

// String says what a DHCP server sees.
func (id Identity) String() string {
	if id.Scheme == RFC4390 {
		return "hardware type 32 with no MAC, client id " + colons(id.ID)
	}
	return fmt.Sprintf("MAC %s, client id %s", id.MAC, colons(id.ID))
}

// DUID is what a DHCPv6 server knows the port by: the one inside the client
// id if there is one, and otherwise the client id as a link-layer DUID.
func (id Identity) DUID() []byte {
	if id.holdsDUID() {
		return id.ID[5:]
	}
	return append([]byte{0, 3, 0}, id.ID...)
}

func (id Identity) iaid() []byte {
	if id.holdsDUID() {
		return id.ID[1:5]
	}
	return make([]byte, 4)
}

func (id Identity) holdsDUID() bool { return len(id.ID) > 7 && id.ID[0] == typeDUID }

// Describe says what a server of either protocol sees.
func (id Identity) Describe(ipv6 bool) string {
	if ipv6 {
		return "DUID " + colons(id.DUID())
	}
	return id.String()
}

// Reservations returns a line each for dnsmasq and ISC dhcpd that gives this
// identity an address, which is left as the word ADDRESS.
func (id Identity) Reservations(ipv6 bool) (dnsmasq, dhcpd string) {
	host := func(body string) string { return fmt.Sprintf("host node-%x { %s }", []byte(id.MAC), body) }
	switch duid, clientID := colons(id.DUID()), colons(id.ID); {
	case ipv6:
		return "dhcp-host=id:" + duid + ",[ADDRESS]", host("host-identifier option dhcp6.client-id " + duid + "; fixed-address6 ADDRESS;")
	case id.Scheme == MAC:
		return "dhcp-host=" + id.MAC.String() + ",ADDRESS", host("hardware ethernet " + id.MAC.String() + "; fixed-address ADDRESS;")
	default:
		return "dhcp-host=id:" + clientID + ",ADDRESS", host("option dhcp-client-identifier " + clientID + "; fixed-address ADDRESS;")
	}
}

// seed differs between ports even where nothing else does.
func (id Identity) seed() retry.Seed {
	h := fnv.New64a()
	h.Write(bytes.Join([][]byte{id.MAC, id.ID}, nil))
	return retry.Seed(h.Sum64())
}
