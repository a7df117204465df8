//go:build slow

package scenario

import (
	"fmt"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// The probes fetch a file from the head once their initramfs has an address.
const (
	report6 = `report() {
	echo "probe: $(busybox wget -q -O - 'http://[2001:db8::1]/word') at $1" >/dev/console
	sleep 600
}
`
	initramfsToolsProbe6 = report6 + "mountroot() {\n\tconfigure_networking\n\treport $IPV6ADDR\n}\n"
	dracutProbe6         = report6 + "set -- $(ip -brief -6 address show scope global -tentative)\n[ $# -ge 3 ] || return 1\nreport ${3%/*}\n"
)

// On a fabric whose addresses come from router advertisements, each of Debian's
// initrds must end with the address that ibboot had.
func TestAddressesFromARouter(t *testing.T) {
	t.Parallel()
	builders := []string{vm.InitramfsTools, vm.Dracut, vm.DracutNetworkd, vm.DracutLegacy}
	files := vm.Files{
		"word":    "reached",
		"vmlinuz": fixture.ReadFile(t, vm.Debian(t).Image),
		"busybox": fixture.ReadFile(t, "/bin/busybox"),
		"probe": fixture.Archive(t, vm.Files{
			"scripts/probe": initramfsToolsProbe6,
			"usr/lib/dracut/hooks/initqueue/finished/0-probe.sh": dracutProbe6,
		}),
	}
	machine := func(i int, args string) vm.Machine {
		return vm.Machine{ConnectX: &vm.ConnectX{}, GUID: 0x0002c90300ab0010 + uint64(i)<<4, Args: args}
	}
	for i, builder := range builders {
		files[builder] = vm.DistroInitrd(t, builder)
		files[fmt.Sprintf("00-02-c9-ab-00-%d1", i+1)] = handOver{
			initrd: builder, node: machine(i, ""), args: "boot=probe root=/dev/absent rd.neednet=1 BOOTIF=01-${mac:hexhyp}",
		}.script()
	}
	f := vm.New(t)
	head := f.Head(vm.Servers{Machine: vm.Machine{Memory: 512}, Publish: files})
	head.Run("ip address add 2001:db8::1/64 dev ib0 nodad")
	head.Restart(vm.DNSMasq, `dhcp-range=2001:db8::,ra-stateless
		host-record=boot.lab,2001:db8::1
		dhcp-option=option6:bootfile-url,http://boot.lab/${mac:hexhyp}`)

	t.Run("DHCP finds that there is only IPv6", func(t *testing.T) {
		t.Parallel()
		f.For(t).Node(machine(len(builders), "")).Wait(`only IPv6 was heard: .*ibboot.ip=dhcp6`)
	})
	for i, builder := range builders {
		t.Run(builder, func(t *testing.T) {
			t.Parallel()
			node, address := f.For(t).Node(machine(i, "ibboot.ip=dhcp6")), fmt.Sprintf("2001:db8::202:c903:ab:%d1", i+1)
			node.Wait(`lease ` + address + `/64 from a router's prefix`)
			node.Wait(`hand-over: added files`)
			contains(t, node.Wait(`probe: `).Text, "probe: reached at "+address)
		})
	}
}
