package port

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/smc"
)

func TestNamed(t *testing.T) {
	present := []smc.Port{
		{Device: "mlx4_0", Number: 1, LinkLayer: smc.InfiniBand, GUID: 0x0002c90300aa0011, PCI: "0000:3b:00.0"},
		{Device: "mlx4_0", Number: 2, LinkLayer: smc.InfiniBand, GUID: 0x0002c90300aa0012, PCI: "0000:3b:00.0"},
		{Device: "mlx5_0", Number: 1, LinkLayer: smc.Ethernet, GUID: 0x0002c90300bb0001, PCI: "0000:5e:00.1", Interface: "eth2"},
	}
	n := newNode(t)
	n.addPort(present[0], "ib0")
	n.addPort(present[1], "ib1")
	n.addPort(present[2], "eth2")
	n.addEthernet("eth0.100")
	n.write("class/infiniband/mlx4_0/node_guid", "0002:c903:00aa:0010")
	m := n.machine()
	for names, want := range map[string]string{
		"mlx4_0":                  "mlx4_0/1 mlx4_0/2",
		"MLX4_0/2":                "mlx4_0/2",
		"mlx4_0:2":                "mlx4_0/2",
		"mlx4_0/2 mlx4_0":         "mlx4_0/2 mlx4_0/1",
		"0x0002C90300AA0012":      "mlx4_0/2",
		"00:02:c9:03:00:aa:00:12": "mlx4_0/2",
		"0002-c903-00aa-0010":     "mlx4_0/1 mlx4_0/2",
		"5e:00.1 0000:3B:00.0":    "mlx5_0/1 mlx4_0/1 mlx4_0/2",
		"ib1":                     "mlx4_0/2",
		"ib1.8010":                "mlx4_0/2+0x8010",
		"ETH*":                    "mlx5_0/1 eth0.100",
		"ib[1-9] mlx?_0":          "mlx4_0/2 mlx4_0/1 mlx5_0/1",
		"02:00:*:03":              "eth0.100",
		"[ x*":                    "",
		"eth2":                    "mlx5_0/1",
		"eth0.100":                "eth0.100",
		"mlx4_0/3 mlx4 ib2 ib0.x": "",
		"0x0002c90300cc0001":      "",
	} {
		var got []string
		for _, c := range m.named(strings.Fields(names), present) {
			switch {
			case c.Device == "":
				got = append(got, c.Interface)
			case c.Key != 0:
				got = append(got, fmt.Sprint(c.Port, "+", c.Key))
			default:
				got = append(got, c.String())
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s means %q, want %q", names, got, want)
		}
	}
}

func TestDefaultPorts(t *testing.T) {
	roce := smc.Port{Device: "mlx4_0", Number: 1, LinkLayer: smc.Ethernet, Interface: "eth0"}
	ib := smc.Port{Device: "mlx4_0", Number: 2, LinkLayer: smc.InfiniBand}
	for want, got := range map[string]any{
		"[mlx4_0/2]":          linux.choose(Config{}, nil, []smc.Port{roce, ib}),
		"[mlx4_0/1]":          linux.choose(Config{}, nil, []smc.Port{roce}),
		"[mlx4_0/2 mlx4_0/1]": linux.choose(Config{SoftRoCE: "eth0"}, nil, []smc.Port{roce, ib}),
	} {
		if fmt.Sprint(got) != want {
			t.Errorf("chose %v, want %s", got, want)
		}
	}
}

func TestWhichDescriptionsAreLeftAlone(t *testing.T) {
	for p, want := range map[smc.Port]string{
		{Device: "mlx5_0", LinkLayer: smc.InfiniBand, Driver: "mlx5_core"}:                "mlx5_0",
		{Device: "mlx5_1", LinkLayer: smc.Ethernet, Driver: "mlx5_core"}:                  "",
		{Device: "mlx5_2", LinkLayer: smc.InfiniBand, Driver: "mlx5_core", Virtual: true}: "",
		{Device: "ibp3s0", LinkLayer: smc.InfiniBand, Driver: "ib_qib"}:                   "",
		{Device: "opap3s0", LinkLayer: smc.InfiniBand, Driver: "hfi1"}:                    "",
	} {
		if got := describable(p); got != want {
			t.Errorf("%v: got %q, want %q", p, got, want)
		}
	}
}
