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

// iPXE's own options, which the library has no names for.
const optIPXE, optInitiator dhcpv4.GenericOptionCode = 175, 203

// wanted4 is what to ask for. RFC 3442 wants the routes before the router.
// 128 to 135 are PXE's, and sites use them for settings of their own.
var wanted4 = slices.Concat(
	dhcpv4.OptionCodeList{
		dhcpv4.OptionSubnetMask, dhcpv4.OptionClasslessStaticRoute, dhcpv4.OptionRouter, dhcpv4.OptionDomainNameServer,
		dhcpv4.OptionLogServer, dhcpv4.OptionHostName, dhcpv4.OptionDomainName, dhcpv4.OptionRootPath,
		dhcpv4.OptionInterfaceMTU, dhcpv4.OptionNTPServers, dhcpv4.OptionVendorSpecificInformation,
		dhcpv4.OptionClassIdentifier, dhcpv4.OptionTFTPServerName, dhcpv4.OptionBootfileName, dhcpv4.OptionDNSDomainSearchList,
	}.ToBytes(),
	[]byte{128, 129, 130, 131, 132, 133, 134, 135},
	dhcpv4.OptionCodeList{
		dhcpv4.OptionTFTPServerAddress, optIPXE, optInitiator, dhcpv4.OptionPXELinuxConfigFile, dhcpv4.OptionPXELinuxPathPrefix,
	}.ToBytes(),
)

// features is option 175, in iPXE's numbering. It lists what a full iPXE has,
// which is more than ibboot can do: servers hand an iPXE that lacks any of it a
// fuller build in place of the script, whatever that script needs.
func (c Config) features() (option []byte) {
	const (
		pxeAPI, iSCSI, aoe, http, https, tftp, dns, bzImage, multiboot = 16, 17, 18, 19, 20, 21, 23, 24, 25
		pxe, elf, comboot, efi, vlan, menu, nfs                        = 33, 34, 35, 36, 38, 39, 41
		busID, version                                                 = 177, 235
	)
	formats := []byte{efi}
	if c.Arch == ArchBIOS {
		formats = []byte{pxeAPI, multiboot, pxe, elf, comboot}
	}
	for _, feature := range append(formats, iSCSI, aoe, http, https, tftp, dns, bzImage, vlan, menu, nfs) {
		option = append(option, feature, 1, 1)
	}
	// Older configs test for the mere presence of these two.
	return append(option, busID, 5, 1, 0, 0, 0, 0, version, 3, 1, 21, 1)
}

var broadcast = netip.AddrFrom4([4]byte{255, 255, 255, 255})

type version4 struct{}

func (version4) encode(t *transaction, s step, l *Lease) ([]byte, netip.AddrPort) {
	m, to := t.message4(), broadcast
	switch s {
	case discover:
		m.SetBroadcast()
		m.Options[dhcpv4.OptionDHCPMessageType.Code()] = []byte{byte(dhcpv4.MessageTypeDiscover)}
		if t.Prefer.Is4() {
			m.Options[dhcpv4.OptionRequestedIPAddress.Code()] = t.Prefer.AsSlice()
		}
	case request:
		m.SetBroadcast()
		m.Options[dhcpv4.OptionRequestedIPAddress.Code()] = l.Addr.Addr().AsSlice()
		m.Options[dhcpv4.OptionServerIdentifier.Code()] = l.Server.AsSlice()
	case renew:
		m.ClientIPAddr, to = l.Addr.Addr().AsSlice(), l.Server
	case release: // by broadcast, since the interface may never have had the address
		m.ClientIPAddr, m.Options = l.Addr.Addr().AsSlice(), dhcpv4.OptionsFromList(
			dhcpv4.OptMessageType(dhcpv4.MessageTypeRelease), dhcpv4.OptServerIdentifier(l.Server.AsSlice()), dhcpv4.OptClientIdentifier(t.Identity.ID))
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
			dhcpv4.OptionDHCPMessageType.Code():                  {byte(dhcpv4.MessageTypeRequest)},
			dhcpv4.OptionParameterRequestList.Code():             wanted4,
			dhcpv4.OptionMaximumDHCPMessageSize.Code():           binary.BigEndian.AppendUint16(nil, largestMessage),
			dhcpv4.OptionClassIdentifier.Code():                  []byte(t.vendorClass()),
			dhcpv4.OptionClientIdentifier.Code():                 t.Identity.ID,
			dhcpv4.OptionUserClassInformation.Code():             []byte(t.userClass()), // servers expect no length byte, despite RFC 3004
			dhcpv4.OptionClientSystemArchitectureType.Code():     binary.BigEndian.AppendUint16(nil, t.Arch),
			dhcpv4.OptionClientNetworkInterfaceIdentifier.Code(): {1, major, minor},
			dhcpv4.OptionClientMachineIdentifier.Code():          t.uuidOption(),
			optIPXE.Code(): t.features(),
		},
	}
	if t.Plain {
		m.Options = dhcpv4.OptionsFromList(dhcpv4.OptMessageType(dhcpv4.MessageTypeRequest), dhcpv4.OptClientIdentifier(t.Identity.ID),
			dhcpv4.OptParameterRequestList(dhcpv4.OptionSubnetMask, dhcpv4.OptionRouter, dhcpv4.OptionDomainNameServer))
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
