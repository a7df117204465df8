package scenario

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/ibboot/ibboot/lab/vm"
)

const mKey uint64 = 0x5ec2e75ec2e7beef

func mKeyConfig(protection int) string {
	return fmt.Sprintf("m_key %#x\nm_key_protection_level %d\n", mKey, protection)
}

// neverShowsMKey looks for any telling part of the key, in hex or decimal.
func neverShowsMKey(node *vm.Guest) { node.Never(fmt.Sprintf(`(?i)5e:?c2:?e7|%d`, mKey)) }

// The port answers SMPs until the subnet manager locks it. It then counts each
// one that it refuses, which shows what the node sends to itself.
func TestMKeyProtection(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	asking, quiet := f.Node(vm.Machine{}), f.Node(vm.Machine{Args: "ibboot.smp=off"})
	smps := recordSMPs(f, quiet)
	head := f.Head(vm.Servers{Without: []vm.Service{vm.OpenSM}, OpenSM: mKeyConfig(2), DNSMasq: vm.Pool + "dhcp-boot=" + vm.HeadURL + "/late.ipxe\n"})
	contains(t, asking.Fault("no-sm"), vm.SwitchName)
	quiet.Fault("no-sm")
	head.Start(vm.OpenSM)

	for _, c := range []struct {
		node       *vm.Guest
		reason     string
		violations string
	}{
		{asking, "SMPs are refused", "1"},
		{quiet, "SMPs are turned off", "0"},
	} {
		var lid string
		for range 2 { // the script is missing, so the node starts over
			lid = c.node.Wait(`active: .*, LID (\d+), .*source sysfs; ` + c.reason).Match[1]
			c.node.Fault("fetch-failed")
		}
		info := head.Run(fmt.Sprintf("smpquery -y %#x portinfo %s 1", mKey, lid))
		if !regexp.MustCompile(`MkeyViolations:\.+` + c.violations + `\n`).MatchString(info) {
			t.Errorf("%s should have %s M_Key violations:\n%s", c.node.Machine.Name, c.violations, info)
		}
	}

	head.Publish(vm.Files{"late.ipxe": vm.Script})
	for _, node := range []*vm.Guest{asking, quiet} {
		node.Boots(vm.Cmdline)
		neverShowsMKey(node)
	}
	quiet.Never(vm.SwitchName)
	if sent := smps(); len(sent) > 0 {
		t.Errorf("with smp=off, %d SMPs left the node", len(sent))
	}

	// Unprotected, the key is in every PortInfo that the node reads.
	head.Restart(vm.OpenSM, mKeyConfig(0))
	reading := f.Node(vm.Machine{})
	reading.Wait(`active: .*source smp`)
	reading.Boots(vm.Cmdline)
	neverShowsMKey(reading)
}
