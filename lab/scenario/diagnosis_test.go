package scenario

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/vm"
)

// One node meets a fault in every layer. Each is mended as its console
// advises, and the node is never restarted.
func TestFaultsAreNamedAndMendedInTurn(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := f.Node(vm.Machine{HotPlug: true, At: []*ibswitch.Port{f.Switch.Port(7)}, Args: "ibboot.pkey=0x8010"})
	node.Cable(1).Pull()
	head := f.Head(vm.Servers{
		Without: []vm.Service{vm.OpenSM, vm.DNSMasq},
		Publish: vm.Files{"boot.ipxe": addressScript},
	})
	guid := portGUID(node, 1)

	contains(t, node.Fault("no-adapter"), "no RDMA port")
	node.InsertAdapter()

	contains(t, node.Fault("no-link"), "Polling", guid, "to train")
	node.Cable(1).Plug()

	contains(t, node.Fault("no-sm"), "Init", fmt.Sprintf(`port 7 of switch %#016x "%s"`, vm.SwitchGUID, vm.SwitchName), "opensm")
	head.Start(vm.OpenSM)

	contains(t, node.Fault("pkey-missing"), "partition 0x8010", "holds 0xffff", "add port "+guid)
	head.SetPartitions(vm.DefaultPartition + "boot=0x0010,defmember=full:SELF," + guid + ";\n")

	contains(t, node.Fault("no-group"), "partition 0x8010", "NAME=0x0010,ipoib:")
	head.SetPartitions(vm.DefaultPartition + "boot=0x0010,ipoib,defmember=full:SELF," + guid + ";\n")
	node.Wait(`ib0\.8010 is up`)
	serveInPartition(head, 0x10)
	node.Never("no-dhcp") // its clock starts at carrier

	contains(t, node.Fault("no-dhcp"), "ib0.8010", "ff:00:00:00:00:00:02:00:00:02:c9:00:00:02:c9:03:00:a0:00:11", "partition 0x8010")
	reserved := "dhcp-range=198.18.16.0,static,255.255.255.0\n" +
		strings.Replace(node.Wait(`in dnsmasq: (.*)`).Match[1], "ADDRESS", "198.18.16.42", 1) + "\n"
	head.Restart(vm.DNSMasq, reserved)

	contains(t, node.Fault("no-bootfile"), "198.18.16.42 from 198.18.16.1", "dhcp-boot")
	head.Restart(vm.DNSMasq, reserved+vm.BootScript)

	bootsFrom(node, "198.18.16.42")
}

func TestGivingUpNamesEveryPortsFault(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := f.Node(vm.Machine{Ports: 2, Args: "ibboot.smp=local ibboot.timeout=15 ibboot.on-fail=poweroff"})
	node.Cable(1).Pull()
	smps := recordSMPs(f, node)
	node.WaitExit()

	for _, fault := range []string{`ibsoft0/1: no-link: .*Polling`, `ibsoft0/2: no-sm: .*Init`} {
		if told := node.Lines(fault); len(told) != 2 {
			t.Errorf("`%s` was told %d times, want once while waiting and once on giving up", fault, len(told))
		}
	}
	node.Never(vm.SwitchName)
	if sent := smps(); len(sent) > 0 {
		t.Errorf("with smp=local, %d SMPs left the node", len(sent))
	}
}

// The port is Active and has no carrier, which must not pass for a DHCP fault.
func TestLinkSlowerThanItsGroup(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	reseated, lowered := f.Node(vm.Machine{}), f.Node(vm.Machine{})
	nodes := []*vm.Guest{reseated, lowered}
	for _, node := range nodes {
		node.Cable(1).Train(ibswitch.Width1x, ibswitch.QDR)
	}
	head := f.Head(vm.Servers{Partitions: "Default=0x7fff,ipoib,rate=7:ALL=full;\n"})
	for _, node := range nodes {
		node.Wait(`warning: the link trained at .*1[xX].* supports .*4[xX]`)
		contains(t, node.Fault("group-mismatch"), "needs 40 Gb/s and MTU 2048", "has 10 Gb/s and MTU 4096", "reseat")
		node.Never("no-dhcp")
	}

	reseated.Cable(1).Train(ibswitch.Width4x, ibswitch.QDR)
	reseated.Boots(vm.Cmdline)

	lowered.Wait(`next: lower rate=.*restart the subnet manager`)
	head.SetPartitions("Default=0x7fff,ipoib,rate=3:ALL=full;\n")
	head.Restart(vm.OpenSM, "")
	lowered.Boots(vm.Cmdline)
}
