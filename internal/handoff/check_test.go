package handoff

import (
	"net"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	const nfs, bootif = "root=nfs:head:/node ", "BOOTIF=01-00-02-c9-aa-00-11"
	for _, c := range []struct {
		line  string
		mode  Mode
		child uint16
		want  string
	}{
		{nfs, Auto, 0, ""},
		{nfs + bootif, Auto, 0x10, ""},
		{nfs + "ip=dhcp", Static, 0, ""},
		{nfs + "ip=eth0:dhcp ip=ib0:dhcp", Auto, 0, ""},
		{nfs + "ifname=net0:00:02:c9:aa:00:11 ip=net0:dhcp", Auto, 0, ""},
		{nfs + "ip=ib0:dhcp", Off, 0, ""},
		{"wwid=00:02:c9:aa:00:11", Auto, 0, ""},
		{"root=/dev/sda1 ip=off modprobe.blacklist=mlx5_ib " + bootif, Off, 0, ""},
		{"modprobe.blacklist=nouveau,mlx4_ib", Auto, 0, ""},

		{nfs + "ip=eth0:dhcp", Auto, 0, "ip=eth0:dhcp does not name the boot port, which is ib0"},
		{nfs + "BOOTIF=01-aa-bb-cc-dd-ee-ff", Auto, 0, "BOOTIF=01-aa-bb-cc-dd-ee-ff does not name"},
		{nfs + "ip=ib0:dhcp", Auto, 0x10, "which is ib0.8010"},
		{nfs + "ip=off", Auto, 0, "ip=off turns off"},
		{nfs + bootif, Off, 0, "handoff is off, and " + bootif + " cannot match"},
		{nfs, Off, 0, "does not name the port"},
		{nfs + "rd.driver.blacklist=nouveau,ib-ipoib", Auto, 0, "rd.driver.blacklist= holds ib_ipoib"},
		{"module_blacklist=mlx5_core", Auto, 0, "holds mlx5_core"},
	} {
		link := Link{GUID: 0x0002c90300aa0011, MAC: net.HardwareAddr{0, 2, 0xc9, 0xaa, 0, 0x11}, Parent: "ib0", Child: c.child, Driver: "mlx5_core"}
		switch got := Check(c.line, c.mode, link, anySystem); {
		case c.want == "" && len(got) == 0:
		case c.want == "" || len(got) != 1 || !strings.Contains(got[0].Cause, c.want) || got[0].Next == "":
			t.Errorf("%+v gives %q", c, got)
		}
	}
}
