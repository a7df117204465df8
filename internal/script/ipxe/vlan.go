package ipxe

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/script/env"
)

const (
	maxPriority = 7
	maxLinks    = 256
)

func (m *machine) vcreate(c call) error {
	tag, tagErr := c.number("tag", 0)
	priority, priorityErr := c.number("priority", 0)
	trunk, trunkErr := m.findLink(c.args[0].Text)
	if err := errors.Join(tagErr, priorityErr, trunkErr); err != nil {
		return err
	}
	switch on := m.Node.Links[trunk]; {
	case on.GUID != 0: // iPXE makes the device, but its IPoIB drops every tagged frame
		return unsupported("InfiniBand has no VLANs; choose a partition with the pkey option")
	case on.Created:
		return fmt.Errorf("%s is a VLAN itself", linkName(m.Node, trunk))
	case tag < 1 || tag > netif.MaxVLAN:
		return fmt.Errorf("--tag must be from 1 to %d, and is %d", netif.MaxVLAN, int32(tag))
	case priority > maxPriority:
		return fmt.Errorf("--priority must be from 0 to %d, and is %d", maxPriority, int32(priority))
	case len(m.Node.Links) >= maxLinks:
		return env.Abortf("there are more links than the limit of %d", maxLinks)
	}
	id := env.LinkID{Port: trunk, VLAN: int(tag)}
	return m.request(fmt.Sprint("vcreate ", id), func() error {
		link, err := m.Host.CreateVLAN(m.ctx, id, int(priority))
		link.VLAN, link.Created, link.Trunk = id.VLAN, true, trunk
		exists := slices.ContainsFunc(m.Node.Links, func(l env.Link) bool { return l.Created && l.Trunk == trunk && l.VLAN == id.VLAN })
		if err == nil && !exists {
			m.addLink(link)
		}
		return err
	})
}

// addLink gives a new VLAN its settings, in place of any that a script has stored under its name.
func (m *machine) addLink(link env.Link) {
	i, s := len(m.Node.Links), m.settings
	link.Proxy = m.Node.Links[m.Node.Boot].Proxy // ProxyDHCP's answer lasts until the next dhcp
	m.Node.Links, m.applied = append(m.Node.Links, link), append(m.applied, link.Address)
	added := m.linkScope(i)
	s.links = append(s.links, added)
	s.root.children = append(slices.DeleteFunc(s.root.children, func(old *scope) bool { return old.name == added.name }), added)
	// iPXE opens a VLAN whose trunk is open, and netX is the link that was opened last.
	if link.Up {
		m.Node.Boot = i
	}
	s.root.prioritise()
}

func (m *machine) vdestroy(c call) error {
	i, err := m.findLink(c.args[0].Text)
	if err != nil {
		return err
	}
	if !m.Node.Links[i].Created {
		return fmt.Errorf("%s is not a VLAN that vcreate has made", linkName(m.Node, i))
	}
	id, s := m.linkID(i), m.settings
	if err := m.Host.DestroyVLAN(id); err != nil {
		return err
	}
	s.root.children = slices.DeleteFunc(s.root.children, func(old *scope) bool { return old == s.links[i] })
	s.links, m.Node.Links, m.applied = slices.Delete(s.links, i, i+1), slices.Delete(m.Node.Links, i, i+1), slices.Delete(m.applied, i, i+1)
	// netX goes back to the link that was opened before.
	switch last := len(m.Node.Links) - 1; {
	case m.Node.Boot < i:
	case m.Node.Boot > i:
		m.Node.Boot--
	case m.Node.Links[last].Created && m.Node.Links[last].Up:
		m.Node.Boot = last
	default:
		m.Node.Boot = id.Port
	}
	s.root.prioritise()
	return nil
}
