//go:build slow

package scenario

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/vm"
)

const (
	attrNodeDescription = 0x10
	attrNodeInfo        = 0x11
)

// isDescriptionTrap matches trap 144.
func isDescriptionTrap(p ibswitch.Packet) bool {
	const methodTrap, trapNumber = 5, 64 + 4
	return ibswitch.SMPs(p) && p.MAD().Method() == methodTrap && binary.BigEndian.Uint16(p.MAD()[trapNumber:]) == 144
}

// A changed description costs OpenSM one SMP if the trap has the port's
// capability mask, and a sweep of the whole fabric if it does not.
func TestWhatOpenSMDoesAboutAChangedDescription(t *testing.T) {
	t.Parallel()
	const hosts = 64
	f := vm.New(t)
	f.AddSynthetic(f.FreePort(), ibswitch.Synthetic{Hosts: hosts})
	with, without := f.System(vm.Machine{ConnectX: &vm.ConnectX{}}), f.System(vm.Machine{ConnectX: &vm.ConnectX{TrapWithoutMask: true}})
	for _, node := range []*vm.Shell{with, without} {
		node.Until("grep INIT /sys/class/infiniband/mlx5_0/ports/1/state")
	}
	// With no periodic sweep, every SMP is the trap's doing.
	head := f.Head(vm.Servers{OpenSM: "sweep_interval 0"})
	head.Wait(`SUBNET UP`)
	head.WaitCarrier("ib0")

	// change returns how often OpenSM asks for each attribute.
	change := func(node *vm.Shell, text string) (asked map[uint16]int, total int) {
		fromSM := ibswitch.And(ibswitch.From(head.Adapter), ibswitch.SMPs, isRequest)
		quiet := func() {
			for busy := true; busy; {
				stop := f.Record(fromSM)
				head.Run("sleep 3")
				busy = len(stop()) > 0
			}
		}
		quiet()
		traps, smps := f.Record(isDescriptionTrap), f.Record(fromSM)
		node.Run(fmt.Sprintf("printf '%s' >/sys/class/infiniband/mlx5_0/node_desc", text))
		head.Until(fmt.Sprintf("saquery NR | grep '%s'", text))
		quiet()
		if n := len(traps()); n != 1 {
			t.Errorf("one write sent %d traps", n)
		}
		asked = map[uint16]int{}
		for _, p := range smps() {
			asked[p.MAD().Attribute()]++
			total++
		}
		t.Logf("for %q OpenSM sent %d SMPs; by attribute: %v", text, total, asked)
		return asked, total
	}
	if asked, total := change(with, "ibboot no-dhcp port=1"); total != 1 || asked[attrNodeDescription] != 1 {
		t.Error("a trap with the mask should cost one Get of the description")
	}
	if asked, _ := change(without, "ibboot no-group port=1"); asked[attrNodeInfo] < hosts {
		t.Error("a trap without the mask should cause a heavy sweep")
	}
}

// Under mlx5 and the shipped image, the wire shows how often a node writes.
func TestDescriptionIsWrittenOnceAndPutBackBeforeTheJump(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	head := headWithIbboot(t, f, vm.Servers{Publish: vm.Files{"loop.ipxe": "#!ipxe\n:retry\nchain later.ipxe || sleep 2\ngoto retry\n"}})
	traps := f.Record(isDescriptionTrap)
	const looping = "ibboot.url=" + vm.HeadURL + "/loop.ipxe"
	healthy := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}})
	healthy.Boots(vm.Cmdline)
	stuck := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}, At: []*ibswitch.Port{f.Switch.Port(9)}, Args: looping})

	stuck.Wait(published + `"ibboot fetch-failed `)
	expectStuck(t, head, map[string]string{portGUID(stuck, 1): "fetch-failed on port 9"})
	head.Until("saquery NR | grep 'ibboot fetch-failed'")

	head.Publish(vm.Files{"later.ipxe": vm.Script})
	stuck.Wait(published + `"MT4119 ConnectX5   emulated" again`)
	stuck.Wait(`starting the kernel`)
	stuck.Boots(vm.Cmdline)
	sent := map[*ibswitch.Node]int{}
	for _, p := range traps() {
		sent[p.From]++
	}
	if sent[healthy.Adapter] != 0 || sent[stuck.Adapter] != 2 {
		t.Errorf("the healthy node sent %d traps and the stuck one %d, want 0 and 2", sent[healthy.Adapter], sent[stuck.Adapter])
	}
}

func TestDescriptionUnderOtherOptions(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	head := f.Head(vm.Servers{})
	const absent, putBack = "ibboot.url=" + vm.HeadURL + "/later.ipxe", published + `"ibsoft \w+" again`
	off := f.Node(vm.Machine{Args: "ibboot.pkey=0x8010 ibboot.report=off"})
	dryRun := f.Shell(vm.Machine{})
	dryRun.Spawn("ibboot boot -dry-run -pkey 0x8010 -timeout 50")
	rebooting := f.Node(vm.Machine{Args: "ibboot.pkey=0x8010 ibboot.timeout=60 ibboot.on-fail=reboot"})
	// The first rescue shell waits for the report, and then kills the boot.
	crashing := f.Node(vm.Machine{Args: absent + " ibboot.on-fail=shell", Files: inspection(t, `[ -e /killed ] && exit
		until /bin/busybox grep -q ^ibboot /sys/class/infiniband/*/node_desc; do /bin/busybox sleep 1; done
		: >/killed; kill -9 $PPID`)})

	crashing.Wait(`the boot ended by signal`)
	head.Publish(vm.Files{"later.ipxe": vm.Script})
	crashing.Wait(putBack)
	crashing.Boots(vm.Cmdline)

	rebooting.Wait(published + `"ibboot pkey-missing `)
	rebooting.Wait(`attempt 1: pkey-missing after`)
	rebooting.Wait(putBack)
	rebooting.Wait(`reboot: Restarting system`)

	dryRun.Fault("pkey-missing")
	dryRun.Wait(`exit status 1`)
	dryRun.Never(published)
	off.Fault("pkey-missing")
	off.Fault("pkey-missing") // the reminder, after a minute
	off.Never(published)
}
