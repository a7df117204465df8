// Package vm runs ibboot in QEMU guests on an emulated InfiniBand fabric, with
// Debian's own kernel, OpenSM, dnsmasq and nginx. A scenario is an ordinary
// test in lab/scenario:
//
//	func TestBoot(t *testing.T) {
//		t.Parallel()
//		f := vm.New(t)
//		node := f.Node(vm.Machine{})
//		head := f.Head(vm.Servers{Without: []vm.Service{vm.OpenSM}})
//		node.Fault("no-sm")
//		head.Start(vm.OpenSM)
//		node.Boots(vm.Cmdline)
//	}
//
// A [Fabric] starts four kinds of guest: [Fabric.Node] boots with ibboot as
// PID 1, [Fabric.Head] runs the servers, [Fabric.Shell] is a running system
// that has ibboot, and [Fabric.Start] is any other machine. Every method ends
// the scenario when it fails, and the consoles are then shown. Guests stop
// when their scenario does, or when its process dies.
//
// A guest has one of two adapters. The default is the software adapter, a
// kernel module of the lab's own that is quick and has connected mode. The
// other is an emulated ConnectX-5 under the kernel's own mlx5 driver:
//
//	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}})
//
// That node runs build/initramfs.img, which the lab first brings up to date
// with make. [Machine.Image] adds flags to make's own. [ConnectX] has the
// card's options, such as a virtual function or a link that is slow to train,
// and [Machine.Ports] of 2 makes it a dual-port card. It also works with a
// kernel and an initrd of the scenario's own, and under UEFI firmware. A
// booted system needs the module mlx5_ib to use it.
//
// Subtests share a head through [Fabric.For] and [Head.For]. Their nodes can be
// told apart by "ibboot.url=" in [Machine.Args].
//
// Run "make lab-ready" once before "go test". It installs Debian's packages and
// builds the kernel and the module, which are kept in the user's cache folder.
// Two variables help with debugging: LAB_CONSOLE=1 prints every console as it
// goes, and LAB_TIMEOUT=30s shortens the limit on each wait.
package vm
