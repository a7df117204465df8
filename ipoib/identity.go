package ipoib

import (
	"encoding/binary"
	"encoding/json"
	"net"
	"slices"

	"github.com/ibboot/ibboot/smc"
)

// MAC returns the six-byte address that stands for a port wherever an Ethernet
// address is expected: its GUID without the two middle bytes. The zero GUID
// identifies nothing, and gives nil.
func MAC(guid smc.GUID) net.HardwareAddr {
	if guid == 0 {
		return nil
	}
	return slices.Delete(binary.BigEndian.AppendUint64(nil, uint64(guid)), 3, 5)
}

// An Identity is a way for a port to present itself to a DHCP server. Each is
// made from the port GUID alone, because the rest of an IPoIB address (the queue
// pair and the subnet prefix) can change from one boot to the next.
type Identity struct {
	Name         string           // mellanox, guid, mac or rfc4390
	HardwareType uint8            // htype: 1 for Ethernet, 32 for InfiniBand
	HardwareAddr net.HardwareAddr // chaddr; empty under RFC 4390
	ClientID     []byte           // option 61
}

// Identities returns the identities under which sites reserve addresses, or nil
// for the zero GUID. The first is the best default, since it matches both a
// reservation by MAC and one by the client id that Mellanox's firmware sends.
func Identities(guid smc.GUID) []Identity {
	if guid == 0 {
		return nil
	}
	const ethernet, infiniBand = 1, 32
	withGUID := func(prefix ...byte) []byte { return binary.BigEndian.AppendUint64(prefix, uint64(guid)) }
	// An id in RFC 4361's form: IAID 0, and a DUID under Mellanox's number.
	mellanox := func() []byte { return withGUID(0xff, 0, 0, 0, 0, 0, 2, 0, 0, 0x02, 0xc9, 0) }
	return []Identity{
		{"mellanox", ethernet, MAC(guid), mellanox()},
		{"guid", ethernet, MAC(guid), withGUID(infiniBand)},
		{"mac", ethernet, MAC(guid), append([]byte{ethernet}, MAC(guid)...)},
		{"rfc4390", infiniBand, nil, mellanox()},
	}
}

// String returns the client id in hex with colons, as DHCP servers take it.
func (i Identity) String() string { return net.HardwareAddr(i.ClientID).String() }

// MarshalJSON writes name, hardware_type, mac and client_id, the last two in hex
// with colons.
func (i Identity) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Name         string `json:"name"`
		HardwareType uint8  `json:"hardware_type"`
		MAC          string `json:"mac,omitempty"`
		ClientID     string `json:"client_id"`
	}{i.Name, i.HardwareType, i.HardwareAddr.String(), i.String()})
}
