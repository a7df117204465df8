package ipxe

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/script/env"
)

// ethernetRig returns a node whose server gives VLAN N the address 10.0.N.9. The
// calls are what the script has asked of the host.
func ethernetRig() (r *rig, calls *[]string) {
	r, calls = newRig(files{"tagged": "#!ipxe\necho from ${netX/ifname}"}), new([]string)
	r.Node.Links[0].GUID = 0
	note := func(what ...any) { *calls = append(*calls, strings.TrimSpace(fmt.Sprintln(what...))) }
	bare := env.Link{MAC: net.HardwareAddr{2, 0, 0, 0, 0, 1}, Up: true}
	r.host.OnCreateVLAN = func(id env.LinkID, priority int) (env.Link, error) {
		note("create", id, priority)
		return bare, nil
	}
	r.host.OnDestroyVLAN = func(id env.LinkID) error {
		note("destroy", id)
		return nil
	}
	r.host.OnSetAddress = func(id env.LinkID, a env.Address) error {
		note("address", id, a.Prefix)
		return nil
	}
	r.host.OnDHCP = func(_ context.Context, req env.DHCPRequest) (env.Link, error) {
		if note("dhcp", req.Link); req.Link.VLAN == 0 {
			return r.Node.Links[0], nil
		}
		link := bare
		link.Address.Prefix = netip.MustParsePrefix(fmt.Sprintf("10.0.%d.9/24", req.Link.VLAN))
		link.Address.DNS = []netip.Addr{netip.MustParseAddr("10.0.0.53")}
		link.DHCP = env.Reply{NextServer: "10.0.0.1", BootFile: "tagged"}
		return link, nil
	}
	return r, calls
}

func TestVLANs(t *testing.T) {
	for _, c := range []struct{ script, output, calls string }{
		{"vcreate --tag 100 net0\necho ${netX/ifname} ${net0-100/mac} [${netX/ip}] ${ip} [${net1/mac}]",
			"net0-100 02:00:00:00:00:01 [] 192.0.2.17 []", "create {0 100} 0"},
		{"vcreate -t 0x64 -p 5 netX\ndhcp net0-100\necho ${net0-100/ip} ${ip} ${net0/ip}",
			"10.0.100.9 10.0.100.9 192.0.2.17", "create {0 100} 5, dhcp {0 100}"},
		{"vcreate --tag 7 net0\nautoboot net0-7", "from net0-7", "create {0 7} 0, dhcp {0 7}"},
		{"set dns 192.0.2.9\nvcreate --tag 7 net0\nclear dns\ndhcp net0-7\ninitrd a", "", "address {0 0} 192.0.2.17/24, create {0 7} 0, dhcp {0 7}"},
		{"vcreate --tag 7 net0\ndhcp", "", "create {0 7} 0, dhcp {0 0}"},
		{"vcreate --tag 7 net0\nifconf net0-7\nvcreate --tag 7 --priority 2 net0\necho ${net0-7/ip}",
			"10.0.7.9", "create {0 7} 0, dhcp {0 7}, create {0 7} 2"},
		{"set net0-7/x old\nvcreate --tag 7 net0\nset net0-7/ip 10.1.0.5\nset net0-7/netmask 255.255.0.0\nifopen net0-7\ninitrd a\necho [${x}]",
			"[]", "create {0 7} 0, address {0 7} 10.1.0.5/16"},
		{"vcreate --tag 7 net0\nvcreate --tag 8 net0\ndhcp net0-8\nvdestroy net0-7\necho ${netX/ifname} ${net0-8/ip} [${net0-7/mac}]\nvdestroy netX\necho ${netX/ifname} ${ip}",
			"net0-8 10.0.8.9 []|net0 192.0.2.17", "create {0 7} 0, create {0 8} 0, dhcp {0 8}, destroy {0 7}, destroy {0 8}"},
		{"vcreate --tag 7 net0\nvcreate --tag 8 net0\nvdestroy net0-8\necho ${netX/ifname}", "net0-7", "create {0 7} 0, create {0 8} 0, destroy {0 8}"},
	} {
		r, calls := ethernetRig()
		equal(t, c.script, r.output(t, c.script), c.output)
		equal(t, c.script, strings.Join(*calls, ", "), c.calls)
	}
}

func TestVLANMistakes(t *testing.T) {
	for script, want := range map[string]string{
		"vcreate net0":                                 "--tag must be from 1 to 4094",
		"vcreate --tag 4095 net0":                      "and is 4095",
		"vcreate --tag x net0":                         "not a whole number",
		"vcreate --tag 1 --priority 8 net0":            "from 0 to 7",
		"vcreate --tag 1 net1":                         "there is no link",
		"vcreate --tag 1 net0\nvcreate --tag 2 net0-1": "net0-1 is a VLAN itself",
		"vdestroy net0":                                "net0 is not a VLAN",
		"dhcp net0-1":                                  "there is no link",
	} {
		r, _ := ethernetRig()
		failsWith(t, script, r.run(t, script), want)
	}
	failsWith(t, "on InfiniBand", newRig(nil).run(t, "vcreate --tag 16 net0"), "pkey option")
}
