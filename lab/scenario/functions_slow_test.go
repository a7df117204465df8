//go:build slow

package scenario

import (
	"testing"

	"github.com/ibboot/ibboot/lab/vm"
)

// The node's first function would keep the driver, and so the jump, for two minutes.
func TestAFunctionThatNeverStartsDoesNotHoldTheJump(t *testing.T) {
	t.Parallel()
	firmware := vm.Machine{Kernel: vm.Firmware(t, "vmlinuz"), Initrd: vm.Firmware(t, "initramfs.img")}
	for name, machine := range map[string]vm.Machine{"modules": {}, "built-in drivers": firmware} {
		t.Run(name, func(t *testing.T) {
			f := vm.New(t)
			f.Head(vm.Servers{})
			machine.ConnectX, machine.Ports, machine.Args = &vm.ConnectX{Hangs: 1}, 2, "ibboot.port=ib1"
			node := f.Node(machine)
			node.Wait(`mlx5_1/1: active: GUID ` + portGUID(node, 2))
			node.Wait(`mlx5_1/1: ib1 is up`)
			node.Boots(vm.Cmdline)
			node.Never(`still starting PCI adapter|Waiting for FW|` + driverGaveUp)
		})
	}
}

// The kernel calls the one function that starts mlx5_0 and ib0, and does so again
// after a firmware reset. The booted system starts them all.
func TestANameMeansOnePortWhicheverFunctionsStart(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	networkHead(t, f)
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}, Ports: 4, Args: "ibboot.port=mlx5_1"})
	release := slowDownload(f, node)
	address := leased(node)
	node.CrashFirmware()
	release()
	node.Wait(`mlx5_1/1: active: GUID ` + portGUID(node, 2))
	node.Wait(`mlx5_1/1: ib1 is up`)
	contains(t, node.ReachesHead(), "ib1 of mlx5_1, "+address)
	node.Never(`mlx5_[023]/1`)
}

func TestTheRescueShellSeesPortsThatTheBootDidNotNeed(t *testing.T) {
	t.Parallel()
	node := vm.New(t).Node(vm.Machine{ConnectX: &vm.ConnectX{}, Ports: 3, Args: "ibboot.port=mlx5_2 ibboot.timeout=15 ibboot.on-fail=shell"})
	node.Prompt(`\$ `)
	node.Type("ibboot status -port mlx5_0\n")
	node.Wait(portGUID(node, 1))
	node.Never(`some ports may be missing`)
}
