//go:build slow

package scenario

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/ibboot/ibboot/lab/vm"
)

const (
	vlanURL = "http://198.51.100.1"
	// vlanPool makes dnsmasq serve VLAN 100, whose frames are larger than the port's at first.
	vlanPool = "dhcp-range=set:tagged,198.51.100.100,198.51.100.199,255.255.255.0,1h\n" +
		"dhcp-option=tag:tagged,option:mtu,4000\ndhcp-boot=tag:tagged," + vlanURL + "/tagged.ipxe\n"
	untaggedPool = "dhcp-range=set:plain,192.0.2.100,192.0.2.199,255.255.255.0,1h\ndhcp-boot=tag:plain," + vm.HeadURL + "/boot.ipxe\n"
)

// vlanHead starts a head that is 198.51.100.1 in VLAN 100.
func vlanHead(f *vm.Fabric, dnsmasq string, files vm.Files) *vm.Head {
	head := f.Head(vm.Servers{Machine: vm.Machine{NIC: vm.E1000, Memory: 512, Modules: []string{"8021q"}}, DNSMasq: dnsmasq, Publish: files})
	head.Run(`ip link set eth0 mtu 4000 && ip link add link eth0 name eth0.100 type vlan id 100 &&
		ip address add 198.51.100.1/24 broadcast + dev eth0.100 && ip link set eth0.100 up`)
	return head
}

func roceNode(args string) vm.Machine {
	return vm.Machine{NIC: vm.E1000, Memory: 512, Image: []string{"-drivers", "rxe"}, Args: args}
}

// probeFiles returns what boots one of Debian's initrds as far as its probe, by a
// script that knows nothing of VLANs.
func probeFiles(t *testing.T, initrd string) vm.Files {
	args := "root=/dev/absent rd.neednet=1"
	if initrd == vm.InitramfsTools {
		args = "boot=probe ip=dhcp"
	}
	files := handOverFiles(t)
	files[initrd] = vm.DistroInitrd(t, initrd)
	files["tagged.ipxe"] = handOver{initrd: initrd, args: args + " BOOTIF=01-${netX/mac:hexhyp}"}.script()
	return files
}

func reachesHeadInVLAN(t *testing.T, node *vm.Guest) {
	t.Helper()
	node.Wait(`hand-over: added files`)
	contains(t, node.Wait(`probe: `).Text, fmt.Sprintf("probe: %d bytes on boot0.100 at 198.51.100.1", probeSize), "MTU 4000")
}

// The head has no address but in the VLAN.
func TestVLANIsHandedOver(t *testing.T) {
	for initrd, args := range map[string]string{
		vm.Dracut:         "ibboot.rxe=eth0 ibboot.port=eth0.100",
		vm.DracutNetworkd: "ibboot.rxe=eth0 ibboot.port=rxe*.100",
		vm.DracutLegacy:   "ibboot.rxe=eth0.100",
		vm.InitramfsTools: "ibboot.rxe=eth0 ibboot.port=eth*.100",
	} {
		t.Run(initrd, func(t *testing.T) {
			t.Parallel()
			f := vm.New(t)
			node := f.Node(roceNode(args))
			vlanHead(f, vlanPool, probeFiles(t, initrd)).Run("ip address flush dev eth0")
			node.Wait(`rxe0/1\.100: lease 198\.51\.100\.`)
			reachesHeadInVLAN(t, node)
		})
	}
}

// vlanScript prints what it sees of its links at each step.
const vlanScript = `#!ipxe
vcreate --tag 100 --priority 3 net0
echo @1 ${netX/ifname} [${net0-100/ip}] [${net1/mac}]
iseq ${net0-100/mac} ${net0/mac} && echo @2 same MAC ||
vcreate --tag 200 net0
vcreate --tag 100 --priority 3 net0
echo @3 ${netX/ifname}
vcreate --tag 5 net0-100 || echo @4 no VLAN in a VLAN
vcreate --tag 4095 net0 || echo @5 no tag 4095
vcreate --tag 5 --priority 8 net0 || echo @6 no priority 8
vdestroy net0 || echo @7 net0 stays
vdestroy net0-200
echo @8 [${net0-200/mac}]
dhcp net0-100
echo @9 ${netX/ifname} ${net0-100/next-server} ${net0/next-server} ${filename}
imgfetch ` + vm.HeadURL + `/download && echo @10 net0 still works ||
imgfree download
`

// vlanScriptSays is what iPXE prints for vlanScript. Debian 12 builds it without vcreate,
// so these lines come from iPXE 2.0 built with VLAN_CMD.
var vlanScriptSays = []string{
	"1 net0-100 [] []", "2 same MAC", "3 net0-200", "4 no VLAN in a VLAN", "5 no tag 4095", "6 no priority 8", "7 net0 stays",
	"8 []", "9 net0-100 198.51.100.1 192.0.2.1 " + vlanURL + "/tagged.ipxe", "10 net0 still works",
}

func TestVcreate(t *testing.T) {
	t.Parallel()
	f, files := vm.New(t), probeFiles(t, vm.Dracut)
	files["boot.ipxe"] = vlanScript + "autoboot net0-100\n"
	node := f.Node(roceNode("ibboot.rxe=eth0"))
	vlanHead(f, vlanPool+untaggedPool, files)
	for _, line := range vlanScriptSays {
		node.Wait("@" + regexp.QuoteMeta(line) + "$")
	}
	reachesHeadInVLAN(t, node)
}

func TestVLANOnARunningNode(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := f.Shell(vm.Machine{NIC: vm.E1000, Memory: 512, Modules: []string{"8021q"}})
	vlanHead(f, vlanPool, vm.Files{"tagged.ipxe": vm.Script})
	// dryRun checks that the interfaces are afterwards as they were.
	dryRun := func(flags string, status int, facts ...string) {
		t.Helper()
		const state = "ip -o link | sed 's/qdisc [^ ]*//'; ip -4 -o address"
		before := node.Run(state)
		output, got := node.Try("ibboot boot -dry-run " + flags + " 2>&1")
		contains(t, output, facts...)
		if after := node.Run(state); got != status || after != before {
			t.Errorf("%s gives status %d, and changes\n%s\ninto\n%s\n%s", flags, got, before, after, output)
		}
	}
	const name = "enp59s0f0np0v12"
	node.Run("rmmod 8021q && ip link set eth0 name " + name)
	dryRun("-port "+name+".100", 1, "no-adapter", "8021q")

	node.Run("insmod /modules/8021q.ko*")
	dryRun("-port "+name+".200 -timeout 12", 1, "no-dhcp", "(VLAN 200)")
	dryRun("-append ip=dhcp -port "+node.Machine.MAC+".100", 0, "if2.100 is up, as VLAN 100 on "+name, "vlan=boot0.100:boot0")

	output, _ := node.Try("ibboot stage -port " + name + ".100 2>&1")
	contains(t, output, "no address on the port in VLAN 100")

	node.Run("ip link set " + name + " up && ip link add link " + name + " name boot type vlan id 100 && ip link set boot up && ip address add 198.51.100.7/24 dev boot")
	node.Until("ip link show boot | grep 'state UP'")
	dryRun("-port "+name+".100", 0, "boot already has 198.51.100.7/24")
	contains(t, node.Run("ibboot stage -verbose -append ip=dhcp -port "+node.Machine.MAC+".100 2>&1"), "boot is up, as VLAN 100", "8021q")
}
