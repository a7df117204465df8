//go:build slow

package scenario

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// isRenewed matches a server's reply to a client that has its address already.
func isRenewed(p ibswitch.Packet) bool {
	const op, clientAddress, reply = 20 + 8, 20 + 8 + 12, 2
	return ibswitch.DHCP(p) && p.IP()[op] == reply && !netip.AddrFrom4([4]byte(p.IP()[clientAddress:])).IsUnspecified()
}

// The configuration is the manual's, with only an early renewal added.
func TestServersBehindRelay(t *testing.T) {
	t.Parallel()
	example := func(words string) string { return fixture.Example(t, "docs/dhcp-relay.md", words) }
	kea := strings.Replace(example(`"Dhcp4"`), `"Dhcp4": {`, `"Dhcp4": { "renew-timer": 2,`, 1)
	f := vm.New(t)
	head := f.Head(vm.Servers{
		Machine: vm.Machine{Memory: 512, Modules: []string{"veth"}, Programs: []string{"dhcpd", "kea-dhcp4", "kea-lfc"}, Files: vm.Files{
			"/etc/ib-relay.conf":         example("dhcp-relay="),
			"/etc/dhcp/dhcpd.conf":       "option dhcp-renewal-time 2;\n" + example("fixed-address"),
			"/etc/kea/kea-dhcp4.conf":    kea,
			"/etc/kea/on-ib0.conf":       strings.Replace(kea, "torelay", "ib0", 1),
			"/var/lib/dhcp/dhcpd.leases": "",
		}},
		Without: []vm.Service{vm.DNSMasq},
		Publish: vm.Files{"boot.ipxe": strings.Replace(addressScript, "\nboot\n", "\nsleep 4\nboot\n", 1)},
	})
	head.Run("mkdir -p /var/lib/kea /run/kea && ln -s /run /var/run && ln -s bin /usr/sbin && echo nobody:x:65534:65534::/: >>/etc/passwd")
	head.WaitCarrier("ib0")
	serve := func(t *testing.T, command, ready string) {
		head := head.For(t)
		head.Run(command + " >/dev/console 2>&1 & echo $! >/run/server.pid")
		t.Cleanup(func() { head.Run("read pid </run/server.pid; while kill $pid; do usleep 50000; done") })
		head.Wait(ready)
	}
	reserved := vm.Machine{GUID: 0x0002c90300ab0010}

	t.Run("dhcpd on ib0", func(t *testing.T) {
		output, status := head.For(t).Try("timeout 30 dhcpd -d ib0")
		contains(t, output, "Unsupported device type 32")
		if status != 1 {
			t.Errorf("exit status %d", status)
		}
	})
	t.Run("Kea on ib0", func(t *testing.T) {
		serve(t, "kea-dhcp4 -c /etc/kea/on-ib0.conf", "DHCP4_STARTED")
		node := f.For(t).Node(reserved)
		node.Fault("no-dhcp")
		node.Wait(`next: dhcpd and Kea.* relay`)
	})

	head.Run("set -e\n" + example("ip netns add"))
	for _, server := range []struct{ name, command, ready string }{
		{"dhcpd", "dhcpd -d torelay", "Server starting service"},
		{"Kea", "kea-dhcp4 -c /etc/kea/kea-dhcp4.conf", "DHCP4_STARTED"},
	} {
		t.Run(server.name, func(t *testing.T) {
			serve(t, server.command, server.ready)
			for _, identity := range []string{"mellanox", "rfc4390"} {
				t.Run(identity, func(t *testing.T) {
					machine := reserved
					machine.Args = "ibboot.client-id=" + identity
					node := f.For(t).Node(machine)
					renewals := f.Record(ibswitch.And(ibswitch.To(node.Adapter), isRenewed))
					bootsFrom(node, "192.0.2.17")
					if len(renewals()) == 0 {
						t.Error("no renewal was answered")
					}
				})
			}
		})
	}
}
