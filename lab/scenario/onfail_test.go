package scenario

import (
	"fmt"
	"testing"

	"github.com/ibboot/ibboot/lab/vm"
)

func TestBadOptionThenPowerOff(t *testing.T) {
	t.Parallel()
	node := vm.New(t).Node(vm.Machine{Args: "ibboot.pkye=0x8010 ibboot.on-fail=poweroff", Reboots: true})

	node.Wait(`bad kernel argument: .*pkye.*pkey`)
	node.Wait(`reboot: Power down`)
	node.WaitExit()
}

func TestTimeoutThenReboot(t *testing.T) {
	t.Parallel()
	node := vm.New(t).Node(vm.Machine{Args: "ibboot.timeout=1 ibboot.on-fail=reboot"})

	node.Wait(`giving up: timed out after 1s`)
	node.Wait(`reboot: Restarting system`)
	node.WaitExit()
}

// The adapter garbles its answers to the node's own SMPs, but not to OpenSM's.
func TestMalformedMADs(t *testing.T) {
	t.Parallel()
	for name, adapter := range map[string]string{"attribute": "corrupt=1", "data": "corrupt=2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := vm.New(t)
			node := f.Node(vm.Machine{Adapter: adapter})
			f.Head(vm.Servers{})

			node.Wait(fmt.Sprintf(`active: GUID %#016x, .*\(source sysfs; .*malformed`, node.Machine.PortGUID(1)))
			node.Wait(`lease 192\.0\.2\.`)
			node.Never(`the boot ended`)
		})
	}
}

// A server tells a node that it does not know to reboot.
func TestARebootThatNoKeyChoseWaits(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	registered := f.Node(vm.Machine{Args: "ibboot.url=" + vm.HeadURL + "/later.ipxe"})
	unknown := f.Node(vm.Machine{Args: "ibboot.reboot-delay=8"})
	head := f.Head(vm.Servers{Publish: vm.Files{"boot.ipxe": "#!ipxe\nreboot\n", "later.ipxe": "#!ipxe\nreboot\n"}})
	registered.Fault("asked-to-reboot")
	head.Publish(vm.Files{"later.ipxe": vm.Script})
	registered.Boots(vm.Cmdline)

	unknown.Fault("asked-to-reboot")
	unknown.Fault("asked-to-reboot")
	unknown.WaitExit()
}
