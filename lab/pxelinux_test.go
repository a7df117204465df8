package lab_test

import (
	"testing"

	"github.com/ibboot/ibboot/lab"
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
	APPEND initrd=::initrd,mark ` + lab.Cmdline + `
	IPAPPEND 2
`
	f := lab.New(t)
	node := f.Node(lab.Machine{GUID: 0x0002c90300ac0010})
	head := f.Head(lab.Servers{
		Without: []lab.Service{lab.Nginx},
		DNSMasq: lab.Pool + "dhcp-boot=bios/loader\n",
		Publish: lab.Files{
			"bios/loader":                            lab.ReadFile(t, "/usr/lib/PXELINUX/pxelinux.0"),
			"bios/pxelinux.cfg/20-00-02-c9-ac-00-11": config,
			"bios/pxelinux.cfg/default":              "DEFAULT local\nINCLUDE labels\n",
			"bios/labels":                            labels,
			"bios/mark":                              lab.Archive(t, lab.Files{"marks/second": "initrd"}),
		},
	})
	head.Wait(`pxelinux.cfg/01-00-02-c9-ac-00-11 not found`)
	node.Wait(`pxelinux label compute`)
	report := node.Boots(lab.Cmdline + " BOOTIF=20-00-02-c9-03-00-ac-00-11")
	if got := report.Marks["second"]; got != "initrd" {
		t.Errorf("the second initrd's mark is %q", got)
	}
}
