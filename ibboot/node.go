package ibboot

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/dhcp"
	"github.com/ibboot/ibboot/internal/ipxe"
	"github.com/ibboot/ibboot/internal/netif"
	"github.com/ibboot/ibboot/smc"
)

// newNode returns a machine of an architecture, as GOARCH spells it. An x86
// node passes for BIOS, as it does in DHCP, because scripts then choose a plain
// kernel and initrd.
func newNode(arch string, links ...ipxe.Link) ipxe.Node {
	if arch == "amd64" {
		return ipxe.Node{Links: links, Platform: "pcbios", Arch: "x86_64"}
	}
	return ipxe.Node{Links: links, Platform: "efi", Arch: arch}
}

// describeNode returns this machine as scripts see it. The port that boots is
// net0, whichever it is, since that is what most scripts assume.
func describeNode(k *link, others []*port) ipxe.Node {
	node := newNode(runtime.GOARCH, describeLink(k))
	node.Sys = os.DirFS("/sys")
	for _, p := range others {
		node.Links = append(node.Links, describePort(p.Port))
	}
	return node
}

func describePort(p smc.Port) ipxe.Link {
	if p.Device == "" { // a plain Ethernet interface, of which smc knows nothing
		device := "/sys/class/net/" + p.Interface + "/device"
		p.PCI, p.Driver = linkedName(device), linkedName(device+"/driver")
	}
	link := ipxe.Link{Driver: p.Driver, PCI: p.PCI, Vendor: pciID(p.PCI, "vendor"), Device: pciID(p.PCI, "device")}
	if p.LinkLayer == smc.InfiniBand {
		link.GUID, link.MAC = uint64(p.GUID), dhcp.InfiniBand(uint64(p.GUID), "", nil).MAC
	} else if state, err := netif.Get(p.Interface); err == nil {
		link.MAC = state.Addr
	}
	return link
}

func describeLink(k *link) ipxe.Link {
	facts, lease := k.known(), k.address.current()
	link := describePort(k.Port)
	link.MAC, link.Up = k.address.ask.Identity.MAC, true
	if state, err := netif.Get(k.name); err == nil {
		link.MTU = state.MTU
	}
	if info := facts.Port; k.ipoib != nil {
		key, _ := info.Partition(k.key)
		link.GUID, link.NodeGUID = uint64(info.GUID), uint64(info.NodeGUID)
		link.LID, link.SMLID, link.PKey = unicast(info.LID), unicast(info.SMLID), uint16(key)
	}
	if n := facts.Neighbour; n != nil {
		link.SwitchGUID, link.SwitchName, link.SwitchPort = uint64(n.GUID), n.Description, uint8(n.Port)
	}
	link.Address = ipxe.Address{Prefix: lease.Addr, Gateway: lease.Gateway(), DNS: lease.DNS}
	link.DHCP = describeReply(&lease.Reply, k.address.ask.IPv6)
	if lease.Proxy != nil {
		link.Proxy = describeReply(lease.Proxy, false)
	}
	return link
}

// unicast returns zero for a LID that names no one port, such as a virtual
// function's 0xffff.
func unicast(lid int) uint16 {
	if lid >= 0xc000 {
		return 0
	}
	return uint16(lid)
}

func describeReply(r *dhcp.Reply, ipv6 bool) ipxe.Reply {
	reply := ipxe.Reply{NextServer: r.NextServer, BootFile: r.File}
	if !ipv6 { // whose options have other numbers
		reply.Options = map[uint8][]byte{}
		for code, value := range r.Options {
			reply.Options[uint8(code)] = value
		}
	}
	return reply
}

// linkedName returns the name that a link in sysfs leads to, or "".
func linkedName(path string) string {
	target, err := os.Readlink(path)
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

// pciID returns zero if there is none to read.
func pciID(address, which string) uint16 {
	spelt, err := os.ReadFile("/sys/bus/pci/devices/" + address + "/" + which)
	if err != nil {
		return 0
	}
	id, err := strconv.ParseUint(strings.TrimSpace(string(spelt)), 0, 16)
	if err != nil {
		return 0
	}
	return uint16(id)
}

// machineUUID returns zeros on a machine that has none.
func machineUUID() (uuid [16]byte) {
	spelt, err := os.ReadFile("/sys/class/dmi/id/product_uuid")
	if err != nil {
		return uuid
	}
	return parseUUID(string(spelt))
}

func parseUUID(spelt string) (uuid [16]byte) {
	if raw, err := hex.DecodeString(strings.ReplaceAll(strings.TrimSpace(spelt), "-", "")); err == nil && len(raw) == len(uuid) {
		copy(uuid[:], raw)
	}
	return uuid
}
