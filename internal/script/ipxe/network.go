package ipxe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// address returns the configuration that a link's settings describe.
func (m *machine) address(link int) env.Address {
	addr := func(name string) netip.Addr {
		if a, err := netip.ParseAddr(m.settings.text(name).Text); err == nil && !a.IsUnspecified() {
			return a
		}
		return netip.Addr{}
	}
	a, scope := m.Node.Links[link].Address, linkName(m.Node, link)+"/"
	if ip := addr(scope + "ip"); ip.IsValid() {
		bits, _ := net.IPMask(addr(scope + "netmask").AsSlice()).Size()
		if bits == 0 {
			bits, _ = net.IP(ip.AsSlice()).DefaultMask().Size()
		}
		a.Prefix, a.Gateway = netip.PrefixFrom(ip, bits), addr(scope+"gateway")
	} else if ip := addr(scope + "ip6"); ip.IsValid() {
		bits := 64
		if n, err := parseInteger(m.settings.text(scope + "len6").Text); err == nil {
			bits = int(uint8(n))
		}
		a.Prefix, a.Gateway = netip.PrefixFrom(ip, bits), addr(scope+"gateway6")
	}
	for _, name := range []string{"dns6", "dns"} {
		if server := addr(name); server.IsValid() && link == m.Node.Boot && !slices.Contains(a.DNS, server) {
			a.DNS = []netip.Addr{server}
		}
	}
	return a
}

// applyAddresses hands over changed addresses. It runs as late as it can,
// because a script sets one in several steps.
func (m *machine) applyAddresses() error {
	for i, old := range m.applied {
		a := m.address(i)
		if i != m.Node.Boot { // the name server is netX's, and any change would put this link back in use
			a.DNS = old.DNS
		}
		same := a.Prefix == old.Prefix && a.Gateway == old.Gateway && slices.Equal(a.DNS, old.DNS)
		if same || !a.Prefix.IsValid() {
			continue
		}
		if err := m.Host.SetAddress(m.linkID(i), a); err != nil {
			return fmt.Errorf("giving %s the address %v: %w", linkName(m.Node, i), a.Prefix, err)
		}
		m.applied[i] = a
	}
	return nil
}

// request runs a network operation, which the Pacer delays if a loop repeats it.
func (m *machine) request(what string, do func() error) error {
	m.flush()
	// The calling lines count too. So a script that several lines call repeats
	// nothing, and endless nesting meets its limit at once.
	for s := m.script; s != nil; s = s.parent {
		what = fingerprint(s.where(), what)
	}
	return m.Pacer.Request(m.ctx, what, func() error {
		if err := m.applyAddresses(); err != nil {
			return err
		}
		return do()
	})
}

// eachLink runs do on the links that c names, or else on all, the port in use
// first. The result is the last one's.
func (m *machine) eachLink(c call, untilSuccess bool, do func(link int) error) error {
	var names []string
	for _, w := range c.args {
		names = append(names, w.Text)
	}
	if len(names) == 0 {
		for i := range m.Node.Links {
			if i == m.linkID(m.Node.Boot).Port && untilSuccess {
				names = slices.Insert(names, 0, linkName(m.Node, i))
			} else {
				names = append(names, linkName(m.Node, i))
			}
		}
	}
	err := errors.New("there is no link")
	for _, name := range names {
		var i int
		if i, err = m.findLink(name); err != nil {
			continue
		}
		if err = do(i); err == nil && untilSuccess || env.Aborted(err) || m.ctx.Err() != nil {
			break
		}
	}
	return err
}

func (m *machine) findLink(name string) (int, error) {
	i := slices.Index(m.settings.links, m.settings.root.child(name))
	if i < 0 {
		return 0, fmt.Errorf("there is no link %s", text.Brief(name))
	}
	return i, nil
}

func (m *machine) linkID(i int) env.LinkID {
	link := m.Node.Links[i]
	if link.Created {
		i = link.Trunk
	}
	return env.LinkID{Port: i, VLAN: link.VLAN}
}

func (m *machine) ifconf(c call) error {
	method := c.options["configurator"]
	if c.has("configurator") && method != "dhcp" && method != "ipv6" {
		return fmt.Errorf("there is no configurator %s", text.Brief(method))
	}
	return m.eachLink(c, true, func(i int) error {
		return m.configure(i, env.DHCPRequest{IPv6: method == "ipv6", Timeout: c.timeout})
	})
}

func (m *machine) configure(i int, r env.DHCPRequest) error {
	link, name := &m.Node.Links[i], linkName(m.Node, i)
	r.Link = m.linkID(i)
	r.UserClass = m.settings.root.stored["user-class"].Text
	r.VendorClass = m.settings.root.stored["vendor-class"].Text
	err := m.request("dhcp "+name, func() error {
		state, err := m.Host.DHCP(m.ctx, r)
		if err == nil {
			state.VLAN, state.Created, state.Trunk = link.VLAN, link.Created, link.Trunk
			*link = state
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	m.Node.Boot = i
	m.settings.root.prioritise()
	m.applied[i] = link.Address
	return nil
}

func (m *machine) autoboot(c call) error {
	return m.eachLink(c, true, func(i int) error {
		if err := m.configure(i, env.DHCPRequest{}); err != nil {
			return err
		}
		img, err := m.fetchBootFile(m.settings.text("filename").Text)
		if errors.Is(err, fetch.ErrNotFound) {
			return env.NoBootFile(err)
		} else if err != nil {
			return err
		}
		img.autofree = true
		return m.execute(img)
	})
}

// ifopen only points netX at the link, since ibboot has opened the links already.
func (m *machine) ifopen(c call) error {
	return m.eachLink(c, false, func(i int) error {
		if len(c.args) > 0 {
			m.Node.Boot = i
		}
		return nil
	})
}

// ifclose only checks its names: scripts close a link to steer traffic to
// another, which the host does when that one is configured.
func (m *machine) ifclose(c call) error {
	return m.eachLink(c, false, func(int) error { return nil })
}

func (m *machine) iflinkwait(c call) error {
	return m.eachLink(c, true, func(i int) error {
		if !m.Node.Links[i].Up {
			return fmt.Errorf("%s is down", linkName(m.Node, i))
		}
		return nil
	})
}

func (m *machine) ifstat(c call) error {
	return m.eachLink(c, false, func(i int) error {
		line := linkName(m.Node, i) + ": down"
		if m.Node.Links[i].Up {
			line = linkName(m.Node, i) + ": up"
		}
		for _, name := range []string{"mac", "chip", "guid", "lid", "pkey", "ip", "netmask", "gateway", "ip6"} {
			if w := m.settings.text(linkName(m.Node, i) + "/" + name); w.Text != "" {
				line += ", " + name + " " + w.Text
			}
		}
		m.printf("%s", line)
		return nil
	})
}

// ping succeeds if any request is answered. Without --count, iPXE pings until a
// key is pressed; nobody is there to press one, so this sends four.
func (m *machine) ping(c call) error {
	size, sizeErr := c.number("size", 64)
	count, countErr := c.number("count", 0)
	if err := errors.Join(sizeErr, countErr); err != nil {
		return err
	}
	if size > 0xffff {
		return fmt.Errorf("no packet holds %d bytes", size)
	}
	if count == 0 {
		count = 4
	}
	if m.Unattended {
		count = 1
	}
	interval := time.Second
	if c.timeout > 0 {
		interval = max(c.timeout, 10*time.Millisecond)
	}
	return m.request("ping "+c.args[0].Text, func() error {
		var failure error
		answered := uint32(0)
		for left := count; left > 0 && m.ctx.Err() == nil; left-- {
			ctx, cancel := context.WithTimeout(m.ctx, interval)
			if err := m.Host.Ping(ctx, c.args[0].Text, int(size)); err != nil {
				failure = err
			} else {
				answered++
			}
			if left > 1 {
				<-ctx.Done()
			}
			cancel()
		}
		if answered == 0 {
			return fmt.Errorf("no answer from %s: %w", text.Brief(c.args[0].Text), failure)
		}
		if !c.has("quiet") {
			m.printf("%s answered %d of %d pings", c.args[0].Text, answered, count)
		}
		return nil
	})
}

func (m *machine) nslookup(c call) error {
	r, err := m.destination(c.args[0])
	if err != nil {
		return err
	}
	return m.request("nslookup "+c.args[1].Text, func() error {
		a, err := m.Host.Lookup(m.ctx, c.args[1].Text)
		if err != nil {
			return err
		}
		if a = a.Unmap(); a.Is4() {
			return m.storeBytes(r, a.AsSlice(), ipv4Type, env.Given)
		}
		return m.storeBytes(r, a.AsSlice(), ipv6Type, env.Given)
	})
}

func (m *machine) ntp(c call) error {
	return m.request("ntp "+c.args[0].Text, func() error { return m.Host.SetClock(m.ctx, c.args[0].Text) })
}
