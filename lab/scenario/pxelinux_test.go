package scenario

import (
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// DHCP names Debian's real pxelinux.0, under a name that says nothing. The
// node's config is named as Ironic names it, and was saved on Windows.
func TestPxelinux(t *testing.T) {
	t.Parallel()
	const config = "\ufeffDEFAULT menu.c32\r\nTIMEOUT 100\r\nONTIMEOUT compute\r\nINCLUDE labels\r\n"
	const labels = `LABEL local
	LOCALBOOT 0
LABEL compute
	KERNEL ::kernel
	APPEND initrd=::initrd,mark ` + vm.Cmdline + `
	IPAPPEND 2
`
	f := vm.New(t)
	node := f.Node(vm.Machine{GUID: 0x0002c90300ac0010})
	head := f.Head(vm.Servers{
		Without: []vm.Service{vm.Nginx},
		DNSMasq: vm.Pool + "dhcp-boot=bios/loader\n",
		Publish: vm.Files{
			"bios/loader":                            fixture.ReadTool(t, "/usr/lib/PXELINUX/pxelinux.0"),
			"bios/pxelinux.cfg/20-00-02-c9-ac-00-11": config,
			"bios/pxelinux.cfg/default":              "DEFAULT local\nINCLUDE labels\n",
			"bios/labels":                            labels,
			"bios/mark":                              fixture.Archive(t, vm.Files{"marks/second": "initrd"}),
		},
	})
	head.Wait(`pxelinux.cfg/01-00-02-c9-ac-00-11 not found`)
	node.Wait(`pxelinux label compute`)
	report := node.Boots(vm.Cmdline + " BOOTIF=20-00-02-c9-03-00-ac-00-11")
	if got := report.Marks["second"]; got != "initrd" {
		t.Errorf("the second initrd's mark is %q", got)
	}
}
