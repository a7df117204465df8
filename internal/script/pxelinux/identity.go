package pxelinux

import (
	"net"
	"net/netip"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
)

// An identity is what PXELINUX knows a node by. A zero field is left out of the
// search for a config.
type identity struct {
	MAC     net.HardwareAddr
	GUID    uint64
	UUID    [16]byte
	Address netip.Prefix
	Gateway netip.Addr
	Server  string // DHCP's next server
}

func identityOf(node env.Node) identity {
	link := node.Links[node.Boot]
	id := identity{link.MAC, link.GUID, node.UUID, link.Address.Prefix, link.Address.Gateway, link.DHCP.NextServer}
	if link.Proxy.BootFile != "" {
		id.Server = link.Proxy.NextServer
	}
	if uuid, ok := node.Setting("uuid"); ok {
		id.UUID = env.ParseUUID(uuid)
	}
	if server, ok := node.Setting("next-server"); ok {
		id.Server = strings.Trim(server, "[]")
	}
	if gateway, ok := addressSetting(node, "gateway"); ok {
		id.Gateway = gateway
	}
	addr, bits := id.Address.Addr(), id.Address.Bits()
	if ip, ok := addressSetting(node, "ip"); ok {
		if addr = ip; !id.Address.Addr().Is4() {
			bits = ip.BitLen()
		}
	}
	if mask, ok := addressSetting(node, "netmask"); ok {
		bits, _ = net.IPMask(mask.AsSlice()).Size()
	}
	id.Address = netip.PrefixFrom(addr, bits)
	return id
}

func addressSetting(node env.Node, name string) (netip.Addr, bool) {
	value, _ := node.Setting(name)
	addr, err := netip.ParseAddr(value)
	return addr, err == nil
}
