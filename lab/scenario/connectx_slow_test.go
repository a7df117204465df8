//go:build slow

package scenario

import (
	"testing"

	"github.com/ibboot/ibboot/lab/vm"
)

// underLinux61 returns a machine whose loader's kernel is Linux 6.1.
func underLinux61(t *testing.T) vm.Machine {
	old := vm.OldDebian(t)
	return vm.Machine{Kernel: old.Image, Image: []string{"-modules", old.Modules}}
}

// Linux 6.1 hands the card on to Debian's usual kernel.
func TestConnectXUnderLinux61(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	networkHead(t, f)
	machine := underLinux61(t)
	machine.ConnectX, machine.Args = &vm.ConnectX{}, largeMTUArgs
	node := f.Node(machine)
	node.Wait(`mlx5_0/1: active: .*\(source smp\)`)
	contains(t, node.ReachesHead(), "ib0.8010 of mlx5_0, 198.18.16.100, MTU 2044")
}

// Without enhanced IPoIB a child has buffers of its own, and keeps its MTU.
func TestConnectXWithPlainIPoIB(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	networkHead(t, f)
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{PlainIPoIB: true}, Args: largeMTUArgs})
	contains(t, node.ReachesHead(), "ib0.8010 of mlx5_0, 198.18.16.100, MTU 4092")
}

// The kernel jumps once the driver has given up on the stuck port.
func TestConnectXBootsBesideStuckFirmware(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{Hangs: 1}, Ports: 2})
	f.Head(vm.Servers{})
	node.Wait(`starting the kernel`)
	node.Boots(vm.Cmdline)
}

func TestConnectXUnderUEFI(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	networkHead(t, f)
	executable := vm.Image(t, vm.Machine{ConnectX: &vm.ConnectX{}, Image: []string{"-format", "uki", "-cmdline", vm.FastBoot}})
	machine := uefiMachine(t, []string{"-kernel", executable})
	machine.ConnectX = &vm.ConnectX{}
	contains(t, f.Start(machine).ReachesHead(), "ib0 of mlx5_0")
}

// The restart goes by names in sysfs, which another kernel may spell otherwise.
func TestMissedActivationUnderOtherKernels(t *testing.T) {
	t.Parallel()
	firmware := vm.Machine{Kernel: vm.Firmware(t, "vmlinuz"), Initrd: vm.Firmware(t, "initramfs.img")}
	for name, machine := range map[string]vm.Machine{"Linux 6.1": underLinux61(t), "built-in drivers": firmware} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := vm.New(t)
			networkHead(t, f)
			machine.ConnectX = &vm.ConnectX{ActiveDuring: whileRegistering}
			node := f.Node(machine)
			node.Wait(`restarting mlx5_ib`)
			contains(t, node.ReachesHead(), "ib0 of mlx5_0")
		})
	}
}
