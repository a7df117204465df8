package port

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/smc"
	"golang.org/x/sys/unix"
)

// A Choice is a port that was named. A plain Ethernet interface has only an
// Interface and a LinkLayer.
type Choice struct {
	smc.Port
	Key smc.PKey // set if the name was a child interface's, such as ib0.8010
	// Tag is a VLAN's, as in eth0.100. It is all digits, but may be out of range.
	Tag string
}

// Named returns the present ports that the names refer to, in the names' order.
// A port that is named with several VLANs comes once.
func Named(names []string, present []smc.Port) (ports []Choice) {
	for _, c := range linux.named(names, present) {
		if !slices.ContainsFunc(ports, func(earlier Choice) bool { return earlier.Port == c.Port }) {
			ports = append(ports, c)
		}
	}
	return ports
}

func (m *machine) named(names []string, present []smc.Port) (chosen []Choice) {
	for _, name := range names {
		meanings := m.meanings(name, present)
		if meanings == nil && !m.meansFunction(name) { // the whole name comes first, since a PCI address too ends in a number
			meanings = m.tagged(name, present)
		}
		for _, c := range meanings {
			if !slices.ContainsFunc(chosen, func(earlier Choice) bool { return earlier.Port == c.Port && earlier.Tag == c.Tag }) {
				chosen = append(chosen, c)
			}
		}
	}
	return chosen
}

// tagged returns the Ethernet ports that a name such as eth0.100 asks for a VLAN on.
func (m *machine) tagged(name string, present []smc.Port) (found []Choice) {
	base, tag := cutTag(name)
	if link, _ := m.givenEthernet(base); tag == "" || link.VLAN != 0 { // that would be a VLAN inside a VLAN
		return nil
	}
	for _, c := range m.meanings(base, present) {
		if c.LinkLayer == smc.Ethernet {
			found = append(found, Choice{Port: c.Port, Tag: tag})
		}
	}
	return found
}

// cutTag splits eth0.100 at its last dot. Without a number there, the tag is "".
func cutTag(name string) (base, tag string) {
	at := strings.LastIndexByte(name, '.')
	if tag = name[at+1:]; at <= 0 || tag == "" || strings.Trim(tag, "0123456789") != "" {
		return name, ""
	}
	return name[:at], cmp.Or(strings.TrimLeft(tag, "0"), "0")
}

// givenEthernet looks for an Ethernet interface that ibboot has not made. Names mean
// only those, or else they would mean other ports as soon as a VLAN was up.
func (m *machine) givenEthernet(name string) (netif.Link, bool) {
	if link, err := m.linkByName(name); err == nil && isGivenEthernet(link) {
		return link, true
	}
	return netif.Link{}, false
}

func isGivenEthernet(l netif.Link) bool { return l.Type == unix.ARPHRD_ETHER && !l.Temporary }

// underVLAN returns the interface that a name such as eth0.100 is a VLAN on, and any other name
// as it is. The kernel puts no soft-RoCE device on a VLAN, but its parent's serves that too.
func (m *machine) underVLAN(name string) string {
	if found := m.named([]string{name}, nil); len(found) == 1 && found[0].Tag != "" {
		return found[0].Interface
	}
	return name
}

func (m *machine) meanings(name string, present []smc.Port) []Choice {
	where := func(key smc.PKey, matches func(smc.Port) bool) (found []Choice) {
		for _, p := range present {
			if matches(p) {
				found = append(found, Choice{Port: p, Key: key})
			}
		}
		return found
	}
	if isPattern(name) && !m.isEthernet(name) {
		return m.matching(name, present)
	}
	if guid, err := smc.ParseGUID(name); err == nil && guid != 0 {
		// A node's GUID is often its first port's as well.
		if found := where(0, func(p smc.Port) bool { return p.GUID == guid }); found != nil {
			return found
		}
		return where(0, func(p smc.Port) bool { return m.nodeGUID(p.Device) == guid })
	}
	if found := where(0, func(p smc.Port) bool { return m.isCalled(p, name) }); found != nil {
		return found
	}
	if owner := m.ownerOf(name); owner != "" {
		return m.meanings(owner, present)
	}
	if link, ok := m.givenEthernet(name); ok {
		return []Choice{m.portOf(link, present)}
	}
	// A child does not exist until it is asked for.
	parent, suffix, _ := strings.Cut(name, ".")
	key, err := smc.ParsePKey(suffix)
	return where(key, func(p smc.Port) bool {
		return err == nil && p.LinkLayer == smc.InfiniBand && sameName(m.ownInterface(p.GUID), parent)
	})
}

// portOf returns the port that an Ethernet interface is, or is a VLAN on.
func (m *machine) portOf(link netif.Link, present []smc.Port) Choice {
	c := Choice{Port: smc.Port{LinkLayer: smc.Ethernet, Interface: link.Name}}
	if parent, err := m.linkByIndex(link.Parent); err == nil && link.VLAN != 0 {
		c.Interface, c.Tag = parent.Name, strconv.Itoa(link.VLAN)
	}
	if i := slices.IndexFunc(present, func(p smc.Port) bool { return p.Interface == c.Interface }); i >= 0 {
		c.Port = present[i]
	}
	return c
}

func isPattern(name string) bool { return strings.ContainsAny(name, "*?[") }

// fitsPattern matches as a shell does, but in any case.
func fitsPattern(pattern, name string) bool {
	matched, err := path.Match(strings.ToLower(pattern), strings.ToLower(name))
	return matched && err == nil && name != ""
}

// matching returns the ports that have a device, an interface, a PCI address or a MAC
// which fits a pattern.
func (m *machine) matching(pattern string, present []smc.Port) (found []Choice) {
	fits := func(name string) bool { return fitsPattern(pattern, name) }
	for _, p := range present {
		if slices.ContainsFunc(m.spellings(p), fits) {
			found = append(found, Choice{Port: p})
		}
	}
	links, err := m.links()
	for _, link := range links {
		if err == nil && isGivenEthernet(link) && (fits(link.Name) || fits(link.Addr.String())) {
			found = append(found, m.meanings(link.Name, present)...)
		}
	}
	return found
}

// ownerOf returns the Ethernet interface that has a MAC, or "". A bond, a bridge or
// a VLAN shares its port's, so one with an address comes first.
func (m *machine) ownerOf(name string) string {
	mac, err := net.ParseMAC(name)
	if err != nil {
		return ""
	}
	links, err := m.links()
	links = slices.DeleteFunc(links, func(l netif.Link) bool { return !isGivenEthernet(l) || !bytes.Equal(l.Addr, mac) })
	if err != nil || len(links) == 0 {
		return ""
	}
	return links[max(slices.IndexFunc(links, m.isConfigured), 0)].Name
}

func (m *machine) isCalled(p smc.Port, name string) bool {
	return slices.ContainsFunc(m.spellings(p), func(s string) bool { return sameName(s, name) })
}

func (m *machine) spellings(p smc.Port) []string {
	spellings := []string{p.Device, p.String(), fmt.Sprint(p.Device, ":", p.Number), p.Interface, p.PCI, strings.TrimPrefix(p.PCI, "0000:")}
	if p.LinkLayer == smc.InfiniBand {
		spellings = append(spellings, m.ownInterface(p.GUID))
	}
	return spellings
}

func sameName(a, b string) bool { return a != "" && strings.EqualFold(a, b) }

// Beside returns the name of another of the ports, on the same kind of network,
// that has a link. It returns "" if there is none.
func Beside(port smc.Port, ports []smc.Port) string { return linux.beside(port, ports) }

func (m *machine) beside(port smc.Port, ports []smc.Port) string {
	for _, other := range ports {
		const down = 1
		state := m.sys.In("class/infiniband", other.Device, "ports", fmt.Sprint(other.Number)).Number("state")
		if state > down && other.String() != port.String() && other.LinkLayer == port.LinkLayer {
			return other.String()
		}
	}
	return ""
}
