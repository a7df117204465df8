package lab_test

import (
	"fmt"
	"testing"

	"github.com/ibboot/ibboot/lab"
)

func TestBootByHTTPWithALateSubnetManager(t *testing.T) {
	t.Parallel()
	f := lab.New(t)
	node := f.Node(lab.Machine{ConnectX: &lab.ConnectX{}})
	head := f.Head(lab.Servers{Without: []lab.Service{lab.OpenSM}})

	contains(t, node.Fault("no-sm"), "waiting for a subnet manager", lab.SwitchName)
	head.Start(lab.OpenSM)
	node.Wait(fmt.Sprintf(`active: GUID %#016x, LID [1-9]\d*, SM LID 1, PKey 0xffff, .*\(source smp\)`, node.Machine.PortGUID(1)))
	node.Wait(`lease 192\.0\.2\.1\d\d/24 from 192\.0\.2\.1`)
	node.Boots(lab.Cmdline)
	head.Wait(`"GET /initrd HTTP/1.1" 20`)
	node.Never(`warning`)
}

func TestBootByTFTP(t *testing.T) {
	t.Parallel()
	f := lab.New(t)
	node := f.Node(lab.Machine{Args: `ibboot.handoff=off ibboot.append="one two=2"`})
	head := f.Head(lab.Servers{DNSMasq: lab.Pool + "dhcp-boot=boot.ipxe", Without: []lab.Service{lab.Nginx}})

	if got, want := node.Report().Cmdline, lab.Cmdline+" one two=2"; got != want {
		t.Errorf("the command line is %q, want %q", got, want)
	}
	head.Wait(`sent /srv/initrd`)
}

func TestBootOverSoftRoCE(t *testing.T) {
	t.Parallel()
	f := lab.New(t)
	node := f.Node(lab.Machine{NIC: lab.E1000, Image: []string{"-drivers", "rxe"}, Args: "ibboot.rxe=eth0"})
	f.Head(lab.Servers{Machine: lab.Machine{NIC: lab.E1000}})

	node.Wait(`rxe\w*/1: lease 192\.0\.2\.`)
	node.Boots(lab.Cmdline)
	node.Never(`subnet manager`)
}
