// Package lab runs ibboot in QEMU guests on an emulated InfiniBand fabric, with
// Debian's own kernel, OpenSM, dnsmasq and nginx. A scenario is an ordinary
// test in package lab_test:
//
//	func TestBoot(t *testing.T) {
//		t.Parallel()
//		f := lab.New(t)
//		node := f.Node(lab.Machine{})
//		head := f.Head(lab.Servers{Without: []lab.Service{lab.OpenSM}})
//		node.Fault("no-sm")
//		head.Start(lab.OpenSM)
//		node.Boots(lab.Cmdline)
//	}
//
// A [Fabric] starts four kinds of guest: [Fabric.Node] boots with ibboot as
// PID 1, [Fabric.Head] runs the servers, [Fabric.Shell] is a running system
// that has ibboot, and [Fabric.Start] is any other machine. Every method ends
// the scenario when it fails, and the consoles are then shown. Guests stop
// when their scenario does, or when its process dies.
//
// Subtests share a head through [Fabric.For] and [Head.For]. Their nodes can be
// told apart by "ibboot.url=" in [Machine.Args].
//
// Run "make lab-ready" once before "go test". It installs Debian's packages and
// builds the kernel and the module, which are kept in the user's cache folder.
// Two variables help with debugging: LAB_CONSOLE=1 prints every console as it
// goes, and LAB_TIMEOUT=30s shortens the limit on each wait.
package lab
