package dhcp

import (
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
)

const clientPort4, serverPort4, proxyPort = 68, 67, 4011

// DHCP's options.
const (
	optMask        = 1
	optRouter      = 3
	optDNS         = 6
	optSyslog      = 7
	optHostName    = 12
	optDomain      = 15
	optRootPath    = 17
	optMTU         = 26
	optNTP         = 42
	optVendor      = 43
	optWantedAddr  = 50
	optLeaseTime   = 51
	optOverload    = 52
	optType        = 53
	optServerID    = 54
	optWanted      = 55
	optMessage     = 56
	optMaxSize     = 57
	optRenewTime   = 58
	optRebindTime  = 59
	optVendorClass = 60
	optClientID    = 61
	optTFTPName    = 66
	optBootFile    = 67
	optUserClass   = 77
	optArch        = 93
	optUNDI        = 94
	optUUID        = 97
	optSearch      = 119
	optRoutes      = 121
	optTFTPAddr    = 150
	optIPXE        = 175
	optInitiator   = 203
	optConfigFile  = 209 // pxelinux
	optPathPrefix  = 210 // pxelinux
)

// wanted4 is what to ask for. RFC 3442 wants the routes before the router.
// 128 to 135 are PXE's, and sites use them for settings of their own.
var wanted4 = []byte{
	optMask, optRoutes, optRouter, optDNS, optSyslog, optHostName, optDomain, optRootPath, optMTU, optNTP,
	optVendor, optVendorClass, optTFTPName, optBootFile, optSearch, 128, 129, 130, 131, 132, 133, 134, 135,
	optTFTPAddr, optIPXE, optInitiator, optConfigFile, optPathPrefix,
}

// features tells servers, in iPXE's numbering, what this loader can do.
var features = []byte{
	19, 1, 1, // HTTP
	20, 1, 1, // HTTPS
	21, 1, 1, // TFTP
	23, 1, 1, // DNS
	24, 1, 1, // Linux kernels
	39, 1, 1, // menus
	177, 5, 1, 0, 0, 0, 0, // a bus id, whose mere presence older configs test
}

var broadcast = netip.AddrFrom4([4]byte{255, 255, 255, 255})

type version4 struct{}

func (version4) encode(t *transaction, s step, l *Lease) ([]byte, netip.AddrPort) {
	m, to := t.message4(), broadcast
	switch s {
	case discover:
		m.SetBroadcast()
		m.Options[optType] = []byte{byte(dhcpv4.MessageTypeDiscover)}
		if t.Prefer.Is4() {
			m.Options[optWantedAddr] = t.Prefer.AsSlice()
		}
	case request:
		m.SetBroadcast()
		m.Options[optWantedAddr], m.Options[optServerID] = l.Addr.Addr().AsSlice(), l.Server.AsSlice()
	case renew:
		m.ClientIPAddr, to = l.Addr.Addr().AsSlice(), l.Server
	case rebind:
		m.ClientIPAddr = l.Addr.Addr().AsSlice()
	}
	return m.ToBytes(), netip.AddrPortFrom(to, serverPort4)
}

// message4 returns a request with all that every message repeats, since
// servers classify each message afresh.
func (t *transaction) message4() *dhcpv4.DHCPv4 {
	const largestMessage = 1472
	kind, mac := t.Identity.header()
	major, minor := t.undi()
	m := &dhcpv4.DHCPv4{
		OpCode:       dhcpv4.OpcodeBootRequest,
		HWType:       iana.HWType(kind),
		ClientHWAddr: mac,
		NumSeconds:   uint16(min(time.Since(t.began)/time.Second, math.MaxUint16)),
		Options: dhcpv4.Options{
			optType:        {byte(dhcpv4.MessageTypeRequest)},
			optWanted:      wanted4,
			optMaxSize:     binary.BigEndian.AppendUint16(nil, largestMessage),
			optVendorClass: []byte(t.vendorClass()),
			optClientID:    t.Identity.ID,
			optUserClass:   []byte(t.userClass()), // servers expect no length byte, despite RFC 3004
			optArch:        binary.BigEndian.AppendUint16(nil, t.Arch),
			optUNDI:        {1, major, minor},
			optUUID:        t.uuidOption(),
			optIPXE:        features,
		},
	}
	binary.BigEndian.PutUint32(m.TransactionID[:], t.xid)
	return m
}

// uuidOption is a zero and the UUID, its first three fields little-endian.
func (c Config) uuidOption() []byte {
	u := c.UUID
	if u == [16]byte{} {
		copy(u[10:], c.Identity.MAC)
	}
	slices.Reverse(u[0:4])
	slices.Reverse(u[4:6])
	slices.Reverse(u[6:8])
	return append([]byte{0}, u[:]...)
}
