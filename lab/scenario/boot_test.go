package scenario

import (
	"fmt"
	"testing"

	"github.com/ibboot/ibboot/lab/vm"
)

func TestBootByHTTPWithALateSubnetManager(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}})
	head := f.Head(vm.Servers{Without: []vm.Service{vm.OpenSM}})

	contains(t, node.Fault("no-sm"), "waiting for a subnet manager", vm.SwitchName)
	head.Start(vm.OpenSM)
	node.Wait(fmt.Sprintf(`active: GUID %#016x, LID [1-9]\d*, SM LID 1, PKey 0xffff, .*\(source smp\)`, node.Machine.PortGUID(1)))
	node.Wait(`lease 192\.0\.2\.1\d\d/24 from 192\.0\.2\.1`)
	node.Boots(vm.Cmdline)
	head.Wait(`"GET /initrd HTTP/1.1" 20`)
	node.Never(`warning`)
}

func TestBootByTFTP(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := f.Node(vm.Machine{Args: `ibboot.handoff=off ibboot.append="one two=2"`})
	head := f.Head(vm.Servers{DNSMasq: vm.Pool + "dhcp-boot=boot.ipxe", Without: []vm.Service{vm.Nginx}})

	if got, want := node.Report().Cmdline, vm.Cmdline+" one two=2"; got != want {
		t.Errorf("the command line is %q, want %q", got, want)
	}
	head.Wait(`sent /srv/initrd`)
}

func TestBootOverSoftRoCE(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := f.Node(vm.Machine{NIC: vm.E1000, Image: []string{"-drivers", "rxe"}, Args: "ibboot.rxe=eth0"})
	f.Head(vm.Servers{Machine: vm.Machine{NIC: vm.E1000}})

	node.Wait(`rxe\w*/1: lease 192\.0\.2\.`)
	node.Boots(vm.Cmdline)
	node.Never(`subnet manager`)
}
