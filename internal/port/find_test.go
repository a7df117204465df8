package port

import (
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/reporttest"
	"github.com/ibboot/ibboot/smc"
)

func (n *node) found(f *Finder) (ports []*Port, names string) {
	n.t.Helper()
	ports, fault := f.Find(n.t.Context())
	if fault != nil {
		n.t.Fatal(fault)
	}
	for _, p := range ports {
		names += p.Device + " " + p.Interface + " "
	}
	return ports, strings.TrimSpace(names)
}

func TestAPortIsFoundWhenItAppears(t *testing.T) {
	n := newNode(t)
	f := n.finder(Config{})
	_, fault := f.Find(t.Context())
	reporttest.Expect(t, fault, report.NoAdapter, "there is no RDMA port")

	n.addPort(smc.Port{Device: "mlx5_1", Number: 1, LinkLayer: smc.Ethernet, GUID: 1, Interface: "eth0"}, "eth0")
	_, names := n.found(f)
	n.expect("with no InfiniBand", names, "mlx5_1 eth0")
	n.addPort(smc.Port{Device: "mlx5_0", Number: 1, LinkLayer: smc.InfiniBand, GUID: guid}, "ib0")
	_, names = n.found(f)
	n.expect("with InfiniBand", names, "mlx5_0")

	_, fault = n.finder(Config{Names: []string{"mlx5_9"}}).Find(t.Context())
	reporttest.Expect(t, fault, report.NoAdapter, "no port matches mlx5_9", "there is mlx5_0/1")
}

func TestAPortStaysTheSameWhenItIsRenamed(t *testing.T) {
	n := newNode(t)
	c := n.addPort(smc.Port{Device: "mlx5_0", Number: 1, LinkLayer: smc.InfiniBand, GUID: guid, PCI: "0000:3b:00.0"}, "ib0")
	f := n.finder(Config{Names: []string{"ib0.8010"}})
	before, _ := n.found(f)
	c.info.Device, c.link.Name = "ibp59s0", "ibp59s0"
	if after, _ := n.found(f); after[0] != before[0] || after[0].cfg.PKey != 0x8010 {
		t.Errorf("%+v has become %+v", before[0], after[0])
	}
}

func TestSoftRoCELastsAsLongAsItsFinder(t *testing.T) {
	n := newNode(t)
	n.addPort(smc.Port{Device: "rxe0", Number: 1, LinkLayer: smc.Ethernet, GUID: 1, Interface: "eth1"}, "eth1")
	n.addEthernet("eth0")
	f := n.finder(Config{SoftRoCE: "eth0"})
	n.found(f)
	n.found(f)
	n.expect("the one device that was added", n.changed(), "rxe1")
	n.must(f.Close())
	n.expect("afterwards", n.changed(), "")
}
