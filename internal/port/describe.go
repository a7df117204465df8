package port

import (
	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/smc"
)

// Describe returns the port as a config sees it while another port boots.
func (p *Port) Describe() env.Link {
	link := env.Link{Driver: p.Driver, PCI: p.PCI, VLAN: p.vlan}
	if p.Device == "" { // a plain Ethernet interface, of which smc knows nothing
		class := p.machine.sys.In("class/net", p.ethernet.String())
		link.PCI, link.Driver = class.Link("device"), class.Link("device/driver")
	}
	function := p.machine.sys.In("bus/pci/devices", link.PCI)
	link.Vendor, link.Device = uint16(function.Number("vendor")), uint16(function.Number("device"))
	if p.LinkLayer == smc.InfiniBand {
		link.GUID, link.MAC = uint64(p.GUID), dhcp.InfiniBand(uint64(p.GUID), "", nil).MAC
	} else if state, err := p.machine.linkByIndex(p.ethernet.Index); err == nil {
		link.MAC = state.Addr
	}
	return link
}

// Describe returns the link as a config sees it, but for its address.
func (l *Link) Describe() env.Link {
	link, facts := l.Port.Describe(), l.Facts()
	link.Up, link.MTU, link.VLAN = true, l.mtu(), l.vlan
	if info := facts.Port; l.ipoib != nil {
		key, _ := info.Partition(facts.Want)
		link.GUID, link.NodeGUID = uint64(info.GUID), uint64(info.NodeGUID)
		link.LID, link.SMLID, link.PKey = unicast(info.LID), unicast(info.SMLID), uint16(key)
	}
	if n := facts.Neighbour; n != nil {
		link.SwitchGUID, link.SwitchName, link.SwitchPort = uint64(n.GUID), n.Description, uint8(n.Port)
	}
	return link
}

// Handoff returns the link as the booted system needs it, but for its address.
func (l *Link) Handoff() handoff.Link {
	link := handoff.Link{Driver: l.Port.Driver, Parent: l.Interface.String()}
	// Left to itself, the booted system would take the group's MTU.
	if l.Port.cfg.MTU != 0 || l.ipoib != nil && l.ipoib.maxMTU() != 0 {
		link.MTU = l.mtu()
	}
	if l.vlan != 0 {
		link.Parent, link.VLAN, link.PortMAC = l.Port.ethernet.String(), l.vlan, l.Port.Describe().MAC
	}
	if l.ipoib != nil {
		guid := l.Facts().Port.GUID
		link.GUID, link.Connected = uint64(guid), l.ipoib.Connected
		if parent := l.Port.machine.ownInterface(guid); parent != link.Parent {
			link.Parent, link.Child = parent, uint16(l.ipoib.PKey)
		}
	}
	return link
}

// mtu returns zero if the interface is gone.
func (l *Link) mtu() int {
	state, err := l.Port.machine.linkByIndex(l.Interface.Index)
	if err != nil {
		return 0
	}
	return state.MTU
}

// unicast returns zero for a LID that names no one port, such as a virtual
// function's 0xffff.
func unicast(lid int) uint16 {
	if lid >= 0xc000 {
		return 0
	}
	return uint16(lid)
}
