package scenario

// What the scenarios about ports, partitions and outages have in common.

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"testing"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// addressScript is vm.Script, and tells the second kernel which lease led to it.
const addressScript = "#!ipxe\nkernel kernel " + vm.Cmdline + " from=${ip}\ninitrd initrd\nboot\n"

// bootsFrom checks that a node boots by addressScript from the given lease.
func bootsFrom(node *vm.Guest, address string) { node.Boots(vm.Cmdline + " from=" + address) }

func portGUID(g *vm.Guest, port int) string { return fmt.Sprintf("%#016x", g.Machine.PortGUID(port)) }

// portReservation is a line for dnsmasq that gives a port an address. A tag
// may come first, as in "set:lost,192.0.2.11".
func portReservation(g *vm.Guest, port int, address string) string {
	guid := binary.BigEndian.AppendUint64(nil, g.Machine.PortGUID(port))
	return fmt.Sprintf("dhcp-host=%02x:%02x:%02x:%02x:%02x:%02x,%s\n", guid[0], guid[1], guid[2], guid[5], guid[6], guid[7], address)
}

// serveInPartition gives a head 198.18.N.1 in partition N, for partitionPool.
func serveInPartition(head *vm.Head, n byte) {
	head.Run(fmt.Sprintf(`set -e; echo 0x80%02x >/sys/class/net/ib0/create_child
		ip address add 198.18.%[1]d.1/24 broadcast + dev ib0.80%02[1]x; ip link set ib0.80%02[1]x up`, n))
}

// partitionPool is a line for dnsmasq that leases 198.18.N.100 in partition N.
func partitionPool(n byte) string {
	return fmt.Sprintf("dhcp-range=198.18.%d.100,198.18.%[1]d.100,255.255.255.0,1h\n", n)
}

// A node that boots inspectionURL runs the shell of inspection, and goes on.
const (
	inspectionURL    = vm.HeadURL + "/inspect.ipxe"
	inspectionScript = "#!ipxe\nshell\nchain boot.ipxe\n"
)

// inspection gives a node a shell that runs busybox commands and leaves. They
// print one line, after "found: ".
func inspection(t *testing.T, commands string) vm.Files {
	t.Helper()
	return vm.Files{"bin/busybox": fixture.ReadFile(t, "/bin/busybox"), "bin/sh": "#!/bin/busybox sh\n" + commands + "\n"}
}

// inspect accepts the shell, and returns the line that its commands end with.
func inspect(node *vm.Guest) string {
	node.Wait(`asks for a shell: press a key`)
	node.Type("\n")
	return node.Wait(`found: (.*)`).Match[1]
}

func isIPv4(p ibswitch.Packet) bool { return len(p.IP()) >= 20 && p.IP()[0]>>4 == 4 }

func isTCP(p ibswitch.Packet) bool { return isIPv4(p) && p.IP()[9] == 6 }

func sourceIP(p ibswitch.Packet) string { return netip.AddrFrom4([4]byte(p.IP()[12:])).String() }

func isRequest(p ibswitch.Packet) bool { return ibswitch.MADs(p) && p.MAD().Request() }

func isSAQuery(p ibswitch.Packet) bool { return isRequest(p) && p.MAD().Class() == ibswitch.ClassSA }

// dhcpFor matches the DHCP packets whose client id holds a port's GUID.
func dhcpFor(g *vm.Guest, port int) ibswitch.Match {
	guid := binary.BigEndian.AppendUint64(nil, g.Machine.PortGUID(port))
	return func(p ibswitch.Packet) bool { return ibswitch.DHCP(p) && bytes.Contains(p.IP(), guid) }
}

// recordSMPs returns a function that yields the SMPs that a guest has asked
// over its cable.
func recordSMPs(f *vm.Fabric, g *vm.Guest) (stop func() []ibswitch.Packet) {
	return f.Record(ibswitch.And(ibswitch.From(g.Adapter), ibswitch.SMPs, isRequest))
}
