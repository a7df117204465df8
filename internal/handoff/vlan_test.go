package handoff

import (
	"net"
	"strings"
	"testing"
)

func inVLAN(l *Link) {
	l.GUID, l.Parent, l.VLAN, l.PortMAC, l.Leased = 0, "eth0", 100, l.MAC, true
}

func TestAVLANIsHandedOver(t *testing.T) {
	const (
		vlan = " ifname=boot0:" + mac + " vlan=boot0.100:boot0"
		asks = " ip=:::::boot0.100:dhcp bootdev=boot0.100"
		same = "="
	)
	for _, c := range []struct {
		mode     Mode
		in, want string
	}{
		{Auto, "root=nfs:head:/n", "root=nfs:head:/n" + vlan + asks},
		{Auto, stock, stock + vlan + " rd.bootif=0" + asks},
		{Auto, "ip=dhcp", "ip=:::::boot0.100:dhcp" + vlan + " bootdev=boot0.100"},
		{Auto, "ip=" + dashed + ":dhcp bootdev=" + dashed, "ip=boot0.100:dhcp bootdev=boot0.100" + vlan},
		{Auto, fixed + "eth0:none", fixed + "boot0.100:none" + vlan},
		{Auto, "ip=eno1.100:dhcp", "ip=eno1.100:dhcp ifname=eno1:" + mac + " vlan=eno1.100:eno1"},
		{Auto, "ifname=net0:" + mac + " ip=net0:dhcp", "ifname=net0:" + mac + " ip=net0.100:dhcp vlan=net0.100:net0"},
		{Auto, "ifname=net0.100:" + mac + " ip=net0.100:dhcp", "ifname=net0:" + mac + " ip=net0.100:dhcp vlan=net0.100:net0"},
		{Auto, "ifname=enp59s0f0np0:" + mac + " ip=enp59s0f0np0:dhcp", "ifname=enp59s0f0np0:" + mac + " ip=vlan100:dhcp vlan=vlan100:enp59s0f0np0"},
		{Auto, "ifname=boot0:02:00:00:00:00:09 rd.neednet=1",
			"ifname=boot0:02:00:00:00:00:09 rd.neednet=1 ifname=boot1:" + mac + " vlan=boot1.100:boot1 ip=:::::boot1.100:dhcp bootdev=boot1.100"},
		{Static, "ro", "ro" + vlan + " " + fixed + "boot0.100:none bootdev=boot0.100"},
		{Static, "vlan=vlan0100:eno1", "vlan=vlan0100:eno1 " + fixed + "vlan0100:none"},

		{Auto, "vlan=eno1.100:eno1 ip=eno1.100:dhcp " + stock, same},
		{Auto, "bond=bond0:eno1,eno2 ip=dhcp", same},
		{Static, "vlan=eno1.200:eno1", same},
		{Auto, "ip=eno2:dhcp " + stock, same},
		{Auto, "ip=dhcp BOOTIF=01-02-00-00-00-00-09", same},
		{Auto, "inst.repo=http://head/ ksdevice=eth1", same},
		{Auto, "ip=off " + stock, same},
		{Auto, "root=/dev/sda1", same},
		{Auto, "wwid=" + mac, same},
		{Off, stock, same},
	} {
		link := testLink()
		inVLAN(&link)
		r := Prepare(c.in, c.mode, link, fakeSystem{})
		if c.want == same {
			c.want = c.in
		}
		if r.Cmdline != c.want || hasFile(r, rulesPath) != (strings.Contains(c.want, "vlan=") && !strings.Contains(c.in, "vlan=")) {
			t.Errorf("%s, %q:\n got %q, with %d files\nwant %q", c.mode, c.in, r.Cmdline, len(r.Files), c.want)
		}
		if again := Prepare(r.Cmdline, c.mode, link, fakeSystem{}); again.Cmdline != r.Cmdline {
			t.Errorf("%q changes again, to %q", r.Cmdline, again.Cmdline)
		}
	}
}

func TestAVLANsParentIsFoundByItsOwnAddressAndGetsTheMTU(t *testing.T) {
	link := testLink()
	inVLAN(&link)
	link.PortMAC, link.LeaseMTU = net.HardwareAddr{2, 0, 0, 0, 0, 7}, 4200
	for line, mtu := range map[string]string{stock: "4200", "ifname=boot0:" + mac + " ip=boot0:dhcp:9000": "9000"} {
		r := Prepare(line, Auto, link, fakeSystem{})
		all := r.Cmdline
		for _, f := range r.Files {
			all += f.Text
		}
		for _, want := range []string{"ifname=boot0:02:00:00:00:00:07", `ATTR{address}=="02:00:00:00:00:07"`, "echo " + mtu + " >/sys/class/net/boot0/mtu", "type vlan id 100"} {
			if !strings.Contains(all, want) {
				t.Errorf("%q: there is no %q in\n%s", line, want, all)
			}
		}
	}
}

func TestAKernelWithNoInitrdIsGivenNoVLAN(t *testing.T) {
	link := testLink()
	inVLAN(&link)
	if r := Prepare("root=/dev/nfs ip=dhcp", Auto, link, fakeSystem{noInitrd: true}); r.Cmdline != "root=/dev/nfs ip=dhcp" || len(r.Files) > 0 || len(r.Changes) != 1 {
		t.Errorf("got %+v", r)
	}
}
