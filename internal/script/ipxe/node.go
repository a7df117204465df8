package ipxe

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/version"
)

func always(setting) bool { return true }

// buildSettings builds the tree in iPXE's order of search.
func (m *machine) buildSettings() {
	s := m.settings
	s.root.children = append(firmwareScopes(m.Node), &scope{name: "builtin", provide: m.builtin, fixed: always})
	links := m.Node.Links
	if m.Node.Boot < 0 || m.Node.Boot >= len(links) {
		m.Node.Boot = 0
	}
	if len(links) == 0 {
		return
	}
	s.root.children = append(s.root.children, &scope{name: "netX", target: func() *scope { return s.links[m.Node.Boot] }})
	for i := range links {
		s.links = append(s.links, m.linkScope(i))
	}
	s.root.children = append(s.root.children, s.links...)
	s.root.children = append(s.root.children, &scope{
		name:    "proxydhcp",
		provide: func(key setting) (value, bool) { return dhcpOption(m.Node.Links[m.Node.Boot].Proxy, key) },
	})
	s.root.prioritise()
}

// linkScope returns a link's settings. They follow the link when vdestroy changes its index.
func (m *machine) linkScope(i int) *scope {
	s := &scope{name: linkName(m.Node, i)}
	link := func() *env.Link { return &m.Node.Links[slices.Index(m.settings.links, s)] }
	s.provide = func(key setting) (value, bool) { return hardware(link(), key, s.name) }
	s.fixed = func(key setting) bool {
		_, has := s.provide(key)
		return has
	}
	s.children = []*scope{{name: "dhcp", provide: func(key setting) (value, bool) { return configuration(link(), key) }}}
	return s
}

// linkName is net0 for the first port, and net0-100 for a VLAN that was created on it.
func linkName(node env.Node, i int) string {
	if link := node.Links[i]; link.Created {
		return fmt.Sprintf("net%d-%d", link.Trunk, link.VLAN)
	}
	return fmt.Sprint("net", i)
}

// provided returns an outside value, unless it is empty.
func provided[T string | []byte | net.HardwareAddr](key setting, raw T, typ *settingType) (value, bool) {
	return value{word: env.Mark(string(raw), key.outsideOrigin()), typ: typ}, len(raw) > 0
}

// constant returns text that no outsider can choose.
func constant(s string) (value, bool) { return value{word: env.Mark(s, env.Own)}, s != "" }

// nonzero returns n's bytes, or none for zero.
func nonzero[T uint8 | uint16 | uint64 | int](n T, width int) []byte {
	if n == 0 {
		return nil
	}
	return bigEndian(uint64(n), width)
}

func (m *machine) builtin(key setting) (value, bool) {
	switch key.name {
	case "platform":
		if m.Node.UEFI() {
			return constant("efi")
		}
		return constant("pcbios")
	case "buildarch":
		return constant(strings.Replace(m.Node.Arch, "amd64", "x86_64", 1))
	case "version":
		return constant("ibboot")
	case "ibboot-version":
		return constant(version.Release)
	case "ibboot-build":
		return constant(m.Node.Build)
	case "errno":
		return value{word: env.Mark(string(bigEndian(uint64(m.settings.errno), 4)), m.Unsigned())}, true
	case "unixtime":
		return provided(key, bigEndian(uint64(time.Now().Unix()), 4), nil)
	case "memsize":
		return provided(key, nonzero(memoryMiB(m.Node.Sys), 4), nil)
	case "cpuvendor":
		return provided(key, cpuVendor(), nil)
	case "cpumodel":
		return provided(key, cpuModel(), nil)
	case "cwuri", "cwduri":
		if u := m.base(); u != nil {
			if key.name == "cwduri" {
				u = u.ResolveReference(&url.URL{Path: "."})
			}
			return provided(key, u.String(), nil)
		}
	}
	return value{}, false
}

// hardware yields the settings that describe a link itself.
func hardware(l *env.Link, key setting, name string) (value, bool) {
	const pciBus = 1
	switch key.name {
	case "mac":
		return provided(key, l.MAC, hexType)
	case "machyp": // xCAT's loader has it
		return provided(key, l.MAC, hexhypType)
	case "hwaddr":
		if l.GUID == 0 {
			return provided(key, l.MAC, hexType)
		}
		fallthrough
	case "guid":
		return provided(key, nonzero(l.GUID, 8), hexType)
	case "node-guid":
		return provided(key, nonzero(l.NodeGUID, 8), hexType)
	case "lid":
		return provided(key, nonzero(l.LID, 4), int32Type)
	case "sm-lid":
		return provided(key, nonzero(l.SMLID, 4), int32Type)
	case "pkey":
		return provided(key, nonzero(l.PKey, 2), uint16Type)
	case "switch-guid":
		return provided(key, nonzero(l.SwitchGUID, 8), hexType)
	case "switch-name":
		return provided(key, l.SwitchName, stringType)
	case "switch-port":
		return provided(key, nonzero(l.SwitchPort, 2), int16Type)
	case "ifname":
		return constant(name)
	case "chip":
		return constant(l.Driver)
	case "linktype":
		if l.GUID == 0 {
			return constant("Ethernet")
		}
		return constant("IPoIB")
	}
	location, onPCI := parsePCIAddress(l.PCI)
	switch {
	case key.name == "bustype" && onPCI:
		return constant("PCI")
	case key.name == "busloc" && onPCI:
		return provided(key, bigEndian(location, 4), uint32Type)
	case key.name == "busid" && l.Vendor != 0:
		return provided(key, bigEndian(pciBus<<32|uint64(l.Vendor)<<16|uint64(l.Device), 5), hexType)
	}
	return value{}, false
}

// configuration yields a link's address, and its DHCP server's options.
func configuration(l *env.Link, key setting) (value, bool) {
	a := l.Address
	var raw []byte
	switch ip := a.Prefix.Addr(); {
	case key.name == "ip" && ip.Is4(), key.name == "ip6" && ip.Is6():
		raw = ip.AsSlice()
	case key.name == "netmask" && ip.Is4():
		raw = net.CIDRMask(a.Prefix.Bits(), 32)
	case key.name == "len6" && ip.Is6():
		raw = bigEndian(uint64(a.Prefix.Bits()), 2)
	case key.name == "gateway" && a.Gateway.Is4(), key.name == "gateway6" && a.Gateway.Is6():
		raw = a.Gateway.AsSlice()
	case key.name == "dns" || key.name == "dns6":
		for _, server := range a.DNS {
			if server.Is6() == (key.name == "dns6") {
				raw = append(raw, server.AsSlice()...)
			}
		}
	case key.name == "mtu" && l.MTU > 0:
		raw = bigEndian(uint64(l.MTU), 4)
	}
	if len(raw) > 0 {
		return provided(key, raw, nil)
	}
	return dhcpOption(l.DHCP, key)
}

func dhcpOption(r env.Reply, key setting) (value, bool) {
	switch {
	case key.family != "" || key.tag == 0 || key.tag > 0xffff:
		return value{}, false
	case key.name == "filename" && r.BootFile != "":
		return provided(key, r.BootFile, nil)
	case key.name == "next-server" && r.NextServer != "":
		if a, err := netip.ParseAddr(r.NextServer); err == nil && a.Is4() {
			return provided(key, a.AsSlice(), nil)
		}
		// The host must fit into http://${next-server}/.
		return value{word: env.Mark(tftpURL(r.NextServer, "").Host, env.Given), literal: true}, true
	case key.tag <= 0xff:
		return provided(key, r.Options[uint8(key.tag)], nil)
	}
	return provided(key, subOption(r.Options[uint8(key.tag>>8)], uint8(key.tag)), nil)
}

// subOption finds an option among those that another encapsulates.
func subOption(b []byte, code uint8) []byte {
	const pad, end = 0, 255
	for len(b) >= 2 && b[0] != end {
		switch size := 2 + int(b[1]); {
		case b[0] == pad:
			b = b[1:]
		case size > len(b):
			return nil
		case b[0] == code:
			return b[2:size]
		default:
			b = b[size:]
		}
	}
	return nil
}
