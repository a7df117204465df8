package lease

import (
	"context"
	"fmt"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/reporttest"
	"github.com/ibboot/ibboot/internal/script/env"
)

// withVLAN returns a port whose first link is on n, and the network of its VLAN 100.
func (n *network) withVLAN(cfg Config) (*Network, *network) {
	h, vlan := n.applied(cfg), &network{t: n.t, status: n.status, address: "198.51.100.9/24", vlan: 100}
	return &Network{Held: h, links: []*Held{h}, open: func(context.Context, int) (*Held, error) { return vlan.newHeld(cfg), nil }}, vlan
}

func TestAConfigsVLANHasALeaseOfItsOwn(t *testing.T) {
	for _, ip := range []string{"dhcp", first} {
		inNetwork(t, func(n *network) {
			port, vlan := n.withVLAN(n.method(ip, ""))
			link, err := port.AddVLAN(n.t.Context(), 100, 5)
			n.must(err)
			n.expect("before dhcp", fmt.Sprint(link.Address.Prefix.IsValid(), vlan.priority, port.Route().Interface), "false 5 ib0")

			n.must(port.UseVLAN(100))
			n.must(port.DHCP(n.t.Context(), env.DHCPRequest{}))
			handed, err := port.Handoff()
			n.must(err)
			n.expect("the addresses", fmt.Sprint(n.onInterface(), " ", vlan.onInterface(), " ", handed.Address), first+" 198.51.100.9/24 198.51.100.9/24")
			n.expect("the routes choose", port.Route().Interface == netif.Interface{}, true)

			n.must(port.RemoveVLAN(100))
			n.expect("the VLAN", fmt.Sprint(vlan.closed, vlan.released), "true [198.51.100.9/24]")
			n.expect("the link in use", fmt.Sprint(port.Route().Address, port.Route().Interface), "192.0.2.17 ib0")
			n.must(port.Close(true))
		})
	}
}

func TestASilentVLANIsNamedAndClosedWithItsPort(t *testing.T) {
	inNetwork(t, func(n *network) {
		port, vlan := n.withVLAN(Config{})
		vlan.silent = true
		_, err := port.AddVLAN(n.t.Context(), 100, 0)
		n.must(err)
		n.must(port.UseVLAN(100))
		reporttest.Expect(t, report.Explain(port.DHCP(n.t.Context(), env.DHCPRequest{})), report.NoDHCP, "(VLAN 100)", "carries VLAN 100 tagged")
		n.must(port.Close(false))
		n.expect("closed", fmt.Sprint(n.closed, vlan.closed, n.released, vlan.released), "true true ["+first+"] []")
	})
}

func TestThePortsOwnVLANOutlastsAConfigs(t *testing.T) {
	inNetwork(t, func(n *network) {
		n.vlan = 100
		port, vlan := n.withVLAN(Config{})
		_, err := port.AddVLAN(n.t.Context(), 100, 0)
		n.must(err)
		n.must(port.RemoveVLAN(100))
		n.expect("the link", fmt.Sprint(n.onInterface(), n.closed, len(vlan.asked)), first+"false 0")
	})
}
