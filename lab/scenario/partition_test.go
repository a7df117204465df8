package scenario

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/vm"
)

// The subtests take turns, since each rewrites the partitions file.
func TestPartitions(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	head := f.Head(vm.Servers{
		DNSMasq: vm.Pool + partitionPool(0x23) + partitionPool(0x50) + partitionPool(0x60) + partitionPool(0x70) + vm.BootScript,
		Publish: vm.Files{"boot.ipxe": addressScript},
	})
	for _, s := range []struct {
		name string
		run  func(*testing.T, *vm.Fabric, *vm.Head)
	}{
		{"key past entry 31", keyPastEntry31},
		{"limited member", limitedMember},
		{"limited server", limitedServer},
		{"group created on request", groupCreatedOnRequest},
		{"index 0 filled in late", index0FilledInLate},
		{"partition moves to index 0", partitionMovesToIndex0},
	} {
		t.Run(s.name, func(t *testing.T) { s.run(t, f.For(t), head.For(t)) })
	}
}

func keyPastEntry31(t *testing.T, f *vm.Fabric, head *vm.Head) {
	// In the middle of 70, it lies past entry 31 whichever end OpenSM fills from.
	partitions := vm.DefaultPartition + "boot=0x0023,ipoib,defmember=full:ALL;\n"
	for key := 1; key <= 70; key++ {
		partitions += fmt.Sprintf("p%d=%#04x,defmember=full:ALL;\n", key, key)
	}
	head.SetPartitions(partitions)
	serveInPartition(head, 0x23)
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}, Args: "ibboot.pkey=0x23"})
	release := f.Cut(ibswitch.And(ibswitch.From(node.Adapter), ibswitch.DHCP))

	lid := node.Wait(`active: .*, LID (\d+), .*PKey 0x8023`).Match[1]
	table := head.Run("smpquery pkeys " + lid)
	row := regexp.MustCompile(`(\d+): [^\n]*0x8023`).FindStringSubmatch(table)
	if row == nil {
		t.Fatalf("the key is not in the table:\n%s", table)
	}
	if index, err := strconv.Atoi(row[1]); err != nil || index < 32 {
		t.Errorf("the key is not past entry 31:\n%s", table)
	}
	release()
	bootsFrom(node, "198.18.35.100")
}

func limitedMember(_ *testing.T, f *vm.Fabric, head *vm.Head) {
	head.SetPartitions("Default=0x7fff,ipoib:ALL=limited,SELF=full;\n")
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}})
	node.Wait(`active: .*PKey 0x7fff`)
	node.Boots(vm.Cmdline)
}

// Two limited members both have carrier, and cannot talk.
func limitedServer(t *testing.T, f *vm.Fabric, head *vm.Head) {
	head.SetPartitions(vm.DefaultPartition + "boot=0x0050,ipoib:ALL=limited;\n")
	serveInPartition(head, 0x50)
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}, Args: "ibboot.pkey=0x8050"})
	contains(t, node.Fault("no-dhcp"), "limited member (0x0050)")
	node.Wait(`next: .*make the server's port a full one`)
	head.SetPartitions(vm.DefaultPartition + "boot=0x0050,ipoib:ALL=limited,SELF=full;\n")
	bootsFrom(node, "198.18.80.100")
}

func groupCreatedOnRequest(t *testing.T, f *vm.Fabric, head *vm.Head) {
	const group = "ff12:401b:8060::ffff:ffff"
	head.SetPartitions(vm.DefaultPartition + "boot=0x0060,defmember=full:ALL;\n")
	if groups := head.Until("saquery -g"); strings.Contains(groups, group) {
		t.Fatalf("the group is there beforehand:\n%s", groups)
	}
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}, Args: "ibboot.pkey=0x8060 ibboot.create-group=on"})
	node.Wait(`ib0\.8060 is up`)
	contains(t, head.Run("saquery -g"), group)
	serveInPartition(head, 0x60)
	bootsFrom(node, "198.18.96.100")
}

// OpenSM gives every port the default key, so the fabric erases it on the way.
func index0FilledInLate(t *testing.T, f *vm.Fabric, head *vm.Head) {
	const pkeyTable, modifier, data = 0x16, 23, 64
	head.SetPartitions(vm.DefaultPartition + "other=0x0001,defmember=full:ALL;\n")
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}})
	firstBlock := func(p ibswitch.Packet) bool { return p.MAD().Attribute() == pkeyTable && p.MAD()[modifier] == 0 }
	stop := f.Rewrite(ibswitch.And(ibswitch.To(node.Adapter), ibswitch.SMPs, firstBlock),
		func(p ibswitch.Packet) { clear(p.MAD()[data : data+2]) })

	contains(t, node.Fault("pkey-missing"), "index 0", "holds 0x8001")
	stop()
	head.SetPartitions("Default=0x7fff,ipoib,indx0:ALL=full;\n")
	node.Boots(vm.Cmdline)
}

// The port's own interface follows index 0, so it comes to rival the child.
func partitionMovesToIndex0(t *testing.T, f *vm.Fabric, head *vm.Head) {
	const partitions = vm.DefaultPartition + "boot=0x0070,ipoib,defmember=full:ALL;\n"
	head.SetPartitions(partitions)
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}, Args: "ibboot.pkey=0x8070"})
	lid := node.Wait(`active: .*, LID (\d+),`).Match[1]
	node.Wait(`ib0\.8070 is up`)
	head.SetPartitions(partitions + "boot=0x0070,indx0,defmember=full:" + portGUID(node, 1) + ";\n")
	head.Until("smpquery pkeys " + lid + " | grep ' 0: 0x8070'")
	serveInPartition(head, 0x70)
	bootsFrom(node, "198.18.112.100")
}
