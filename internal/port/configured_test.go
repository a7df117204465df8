package port

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/smc"
)

func (n *node) configure(link *netif.Link, address string) {
	link.Up, n.addresses = true, map[string][]netip.Prefix{link.Name: {netip.MustParsePrefix(address)}}
}

func TestARunningSystemsPortMustHaveAnAddress(t *testing.T) {
	for _, test := range []struct {
		configured, address string
		key                 smc.PKey
		usable              bool
	}{
		{"ib0", "192.0.2.7/24", 0, true},
		{"ib0", "192.0.2.7/24", 0x7fff, true},
		{"ib0", "fe80::7/64", 0, false},
		{"ib0", "192.0.2.7/24", 0x8010, false},
		{"ib0.8010", "192.0.2.7/24", 0x0010, true},
		{"ib0.8010", "192.0.2.7/24", 0, false},
	} {
		onNode(t, func(n *node, c *card) {
			child := n.addEthernet("ib0.8010")
			c.link.PKey, child.PKey = 0xffff, 0x8010
			n.configure(map[string]*netif.Link{"ib0": c.link, "ib0.8010": child}[test.configured], test.address)
			ports, absence := n.finder(Config{PKey: test.key, Mode: mode.Mode{Restage: true}}).Find(t.Context())
			if absence != nil {
				t.Fatal(absence)
			}
			err := ports[0].checkConfigured(0)
			if (err == nil) != test.usable {
				t.Errorf("%+v: got %v", test, err)
			} else if err != nil && test.address[0] == '1' && !strings.HasSuffix(report.Explain(err).Next[0], "address: "+test.configured) {
				t.Errorf("%+v: the advice is %q", test, report.Explain(err).Next)
			}
		})
	}
}

func TestAMACNamesTheInterfaceThatIsInUse(t *testing.T) {
	n := newNode(t)
	n.addEthernet("eth0")
	port, bond := n.addEthernet("eth1"), n.addEthernet("bond0")
	bond.Addr = port.Addr
	for _, want := range []string{"eth1", "bond0"} {
		if got := n.machine().named([]string{"02-00-00-00-00-01", "02:00:00:00:00:09"}, nil); len(got) != 1 || got[0].Interface != want {
			t.Errorf("got %v, want %s", got, want)
		}
		n.configure(bond, "192.0.2.7/24")
	}
}
