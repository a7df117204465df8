package pxelinux

import (
	"net"
	"net/netip"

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
	return identity{link.MAC, link.GUID, node.UUID, link.Address.Prefix, link.Address.Gateway, link.BootReply().NextServer}
}
