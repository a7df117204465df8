//go:build slow

package scenario

import (
	"testing"

	"github.com/ibboot/ibboot/lab/vm"
)

func TestMoreHandOvers(t *testing.T) {
	const (
		bootif = "BOOTIF=01-${mac:hexhyp}"
		byMAC  = "00:02:c9:ab:00:"
		// dracutArgs keep dracut waiting for a root, with a network.
		dracutArgs = "root=/dev/absent rd.neednet=1 "
	)
	connectX := func(args string) vm.Machine { return vm.Machine{ConnectX: &vm.ConnectX{}, Args: args} }
	testHandOvers(t, handOver{
		name:   "initramfs-tools in a partition",
		initrd: vm.InitramfsTools, args: "boot=probe " + bootif,
		node: connectX(""), partition: true,
		link: "ib0.8010 at 198.51.100.10, datagram, MTU 2044",
	}, handOver{
		name:   "initramfs-tools in connected mode",
		initrd: vm.InitramfsTools, args: "boot=probe " + bootif,
		node: vm.Machine{Memory: 384, Args: "ibboot.mode=connected"},
		link: "ib0 at 192.0.2.11, connected",
	}, handOver{
		name:   "NetworkManager under any name",
		initrd: vm.Dracut, args: dracutArgs + "ifname=net0:${guid} ip=net0:dhcp",
		node: connectX("ibboot.mtu=1800"),
		link: "net0 at 192.0.2.12, datagram, MTU 1800", names: "lo net0",
	}, handOver{
		name:   "NetworkManager with an address reserved by MAC",
		initrd: vm.Dracut, args: dracutArgs + "ifname=ib0:${mac} ip=ib0:dhcp",
		node: connectX("ibboot.handoff=static"), reservation: byMAC,
		link: "ib0 at 192.0.2.13, datagram, MTU 2044", names: "ib0 lo",
	}, handOver{
		name:   "systemd-networkd in a partition",
		initrd: vm.DracutNetworkd, args: dracutArgs + bootif,
		node: connectX("ibboot.handoff=static"), partition: true,
		link: "ib0.8010 at 198.51.100.14, datagram, MTU 2044", names: "ib0 ib0.8010 lo",
	}, handOver{
		name:   "network-legacy in a partition",
		initrd: vm.DracutLegacy, args: dracutArgs + bootif,
		node: connectX("ibboot.handoff=static"), partition: true,
		link: "ib0.8010 at 198.51.100.15, datagram, MTU 2044",
	}, handOver{
		name:   "NetworkManager in a partition",
		initrd: vm.Dracut, args: dracutArgs + "BOOTIF=01-${mac:hexhyp}",
		node: vm.Machine{ConnectX: &vm.ConnectX{}}, partition: true,
		link: "ib0.8010 at 198.51.100.16, datagram, MTU 2044", names: "ib0 ib0.8010 lo",
	})
}
