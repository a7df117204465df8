package port

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/reporttest"
	"github.com/ibboot/ibboot/smc"
)

// addVLAN gives the node a VLAN, as its own system would.
func (n *node) addVLAN(name string, parent netif.Link, tag int) *netif.Link {
	vlan := n.addEthernet(name)
	vlan.Parent, vlan.VLAN, vlan.Addr, vlan.Carrier = parent.Index, tag, parent.Addr, parent.Carrier
	return vlan
}

func (n *node) createVLAN(parent netif.Link, tag int) (netif.Undo, error) {
	if n.noVLANs {
		return nil, unix.EOPNOTSUPP
	}
	var vlan *netif.Link
	n.set(func() {
		vlan = n.addVLAN(fmt.Sprint(parent.Name, ".", tag), parent, tag)
		vlan.Temporary = true
	})
	return func() error {
		n.set(func() { *vlan = netif.Link{Interface: netif.Interface{Index: -1}} })
		return nil
	}, nil
}

// onEthernet runs a test on a node with an InfiniBand port, a RoCE port at eth0, and a plain eth1.
func onEthernet(t *testing.T, test func(n *node, eth0 *netif.Link)) {
	t.Helper()
	onNode(t, func(n *node, _ *card) {
		roce := n.addPort(smc.Port{Device: "mlx5_1", Number: 1, LinkLayer: smc.Ethernet, GUID: 0xe0, PCI: "0000:5e:00.1", Interface: "eth0"}, "eth0")
		n.addEthernet("eth1")
		test(n, roce.link)
	})
}

func (n *node) ports(f *Finder) []*Port {
	n.t.Helper()
	ports, fault := f.Find(n.t.Context())
	if fault != nil {
		n.t.Fatal(fault)
	}
	return ports
}

func (n *node) raise(p *Port) *Link {
	n.t.Helper()
	l, err := p.Raise(n.t.Context(), smc.Info{})
	n.must(err)
	return l
}

func spellPorts(ports []*Port) string {
	var names []string
	for _, p := range ports {
		names = append(names, fmt.Sprint(p.Device, "/", p.ethernet.Name, "+", p.vlan))
	}
	return strings.Join(names, " ")
}

// A name must mean the same Ports once its VLANs are up, or failover would start others.
func TestEveryNameOfAnEthernetPortTakesATag(t *testing.T) {
	const roce = "mlx5_1/eth0+100"
	for names, want := range map[string]string{
		"eth0.100": roce, "eth0.0100": roce, "mlx5_1.100": roce, "mlx5_1/1.100": roce, "5e:00.1.100": roce,
		"02:00:00:00:00:01.100": roce, "0200.0000.0001.100": roce, "0x00000000000000e0.100": roce, "mlx5_*.100": roce,
		"eth*.100":              roce + " /eth1+100",
		"02:00:*.4094":          "mlx5_1/eth0+4094 /eth1+4094",
		"eth0.100 eth0.1 eth*":  roce + " mlx5_1/eth0+1 mlx5_1/eth0+0 /eth1+0",
		"eth0.100 eth0.100.200": roce,
		"5e:00.1":               "mlx5_1/eth0+0",
	} {
		onEthernet(t, func(n *node, _ *netif.Link) {
			f := n.finder(Config{Names: strings.Fields(names)})
			ports := n.ports(f)
			n.expect(names, spellPorts(ports), want)
			for _, p := range ports {
				l := n.raise(p)
				defer func() { n.must(l.Close()) }()
				n.configure(n.links[len(n.links)-1], "192.0.2.7/24")
			}
			n.expect(names+": the same ports once they are up", slices.Equal(n.ports(f), ports), true)
		})
	}
}

func TestATagOutOfRangeIsNamed(t *testing.T) {
	for _, tag := range []string{"0", "4095", "8010", "99999999999999999999"} {
		onEthernet(t, func(n *node, _ *netif.Link) {
			_, fault := n.finder(Config{Names: []string{"eth1." + tag}}).Find(t.Context())
			reporttest.Expect(t, fault, report.NoAdapter, tag+" is no VLAN's tag", "from 1 to 4094")
		})
	}
}

func TestSoftRoCEGoesOnAVLANsParent(t *testing.T) {
	for _, cfg := range []Config{{SoftRoCE: "eth1.100"}, {SoftRoCE: "eth1", Names: []string{"eth1.100"}}} {
		onEthernet(t, func(n *node, _ *netif.Link) {
			ports := n.ports(n.finder(cfg))
			n.expect("the last port", spellPorts(ports[len(ports)-1:]), "rxe0/eth1+100")
		})
	}
}

func TestVLANsShareTheirParentUntilTheLastIsGivenUp(t *testing.T) {
	onEthernet(t, func(n *node, eth0 *netif.Link) {
		ports := n.ports(n.finder(Config{Names: []string{"eth0.100", "eth0"}}))
		tagged, plain := n.raise(ports[0]), n.raise(ports[1])
		handed := tagged.Handoff()
		n.expect("the hand-over", fmt.Sprint(handed.Parent, " ", handed.VLAN, " ", handed.PortMAC), "eth0 100 "+eth0.Addr.String())
		scripts, err := plain.OpenVLAN(t.Context(), 100)
		n.must(err)
		n.must(tagged.Close())
		n.expect("a script's VLAN stays", n.changed(), "arp eth0, up eth0, up eth0.100")
		n.must(scripts.SetPriority(5))
		n.expect("its priority", n.logged("eth0.100 has priority 5"), 1)
		n.must(scripts.Close())
		n.must(plain.Close())
		_, err = n.byName("eth0.100")
		n.expect("at the end", fmt.Sprint(n.changed(), err), unix.ENODEV)
	})
}

func TestAVLANWaitsForItsParentsCarrier(t *testing.T) {
	onEthernet(t, func(n *node, eth0 *netif.Link) {
		eth0.Carrier = false
		b := n.boot(Config{Names: []string{"eth0.100"}})
		n.after(time.Minute, func() {})
		b.waitsFor(report.NoLink, "eth0 has no carrier")
		b.cancel()
		synctest.Wait()
		_, err := n.byName("eth0.100")
		n.expect("once it is given up", fmt.Sprint(n.changed(), err), unix.ENODEV)
	})
}

func TestAKernelWithoutVLANsIsNamed(t *testing.T) {
	onEthernet(t, func(n *node, _ *netif.Link) {
		n.noVLANs = true
		b := n.boot(Config{Names: []string{"eth0.100"}})
		reporttest.Expect(t, report.Explain(b.err), report.NoAdapter, "VLAN 100 on eth0", "8021q")
		n.expect("changes", n.changed(), "")
	})
}

func TestARunningSystemsVLANIsUsedAndLeftAlone(t *testing.T) {
	for _, name := range []string{"eth0.100", "storage", "02:00:00:00:00:01", "02:00:00:00:00:01.100"} {
		onEthernet(t, func(n *node, eth0 *netif.Link) {
			n.configure(n.addVLAN("storage", *eth0, 100), "192.0.2.7/24")
			l := n.boot(Config{Names: []string{name}, Mode: mode.Mode{InService: true, Restage: true}}).isUp()
			n.expect(name, fmt.Sprint(l.Interface.Name, " ", l.Handoff().VLAN), "storage 100")
			n.must(l.SetPriority(5))
			_, err := l.OpenVLAN(t.Context(), 200)
			reporttest.Expect(t, report.Explain(err), report.NoCarrier, "no address on the port in VLAN 200", "storage")
			n.must(l.Close())
			n.expect("what is left", fmt.Sprint(len(n.links), n.links[3].Name, n.logged("priority")), "4storage0")
		})
	}
}

func checkCutTag(t *testing.T, name string) {
	base, tag := cutTag(name)
	written, dotted := strings.CutPrefix(name, base+".")
	if tag == "" && base != name || tag != "" && (!dotted || base == "" || strings.Trim(written, "0123456789") != "" || strings.TrimLeft(written, "0") != strings.TrimLeft(tag, "0")) {
		t.Errorf("%q is cut into %q and %q", name, base, tag)
	}
}

func FuzzCutTag(f *testing.F) {
	f.Add("5e:00.1.0100")
	f.Fuzz(checkCutTag)
}

func TestCutTagLosesNothing(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		name := make([]byte, dice.IntN(7))
		for i := range name {
			name[i] = "..001e-"[dice.IntN(7)]
		}
		checkCutTag(t, string(name))
	}
}
