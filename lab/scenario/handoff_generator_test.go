package scenario

import (
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/lab/vm"
)

// Each command line goes through the hand-over and then through NetworkManager's
// own reader, which must make exactly the profiles listed. No guest is needed.
func TestHandOverToNetworkManager(t *testing.T) {
	t.Parallel()
	const (
		mac, dashed = "7c:fe:90:29:26:52", "7c-fe-90-29-26-52"
		guid        = "7c:fe:90:03:00:29:26:52"
		long        = "80:00:02:08:fe:80:00:00:00:00:00:00:" + guid
		bootif      = "BOOTIF=01-" + dashed
		own         = "ip=10.1.0.5::10.1.0.1:255.255.0.0:n5:"

		ib0    = "infiniband ib0 "
		byGUID = "infiniband 00:00:00:00:FE:80:00:00:00:00:00:00:7C:FE:90:03:00:29:26:52 "
		child  = "infiniband ib0.8010 ib0 32784 "
		owned  = "10.1.0.5/16,10.1.0.1 manual"
		leased = "192.0.2.17/24,192.0.2.1 192.0.2.2; manual"
	)
	for _, c := range []struct {
		cmdline string
		mode    handoff.Mode
		child   uint16
		want    string
	}{
		{cmdline: bootif, want: ib0 + "auto"},
		{cmdline: bootif, child: 0x10, want: child + "auto"},
		{cmdline: "wwid=" + mac, want: ""},
		{cmdline: "root=wwinit:tmpfs rd.neednet=1 wwid=" + mac, want: ib0 + "auto"},
		{cmdline: "root=live:http://192.0.2.1/image", want: ib0 + "auto"},
		{cmdline: "root=nfs:192.0.2.1:/root", want: ib0 + "auto"},

		{cmdline: "ifname=ib0:" + guid + " ip=ib0:dhcp", want: ib0 + "auto"},
		{cmdline: "ifname=ibfab:" + long + " ip=ibfab:dhcp", want: "infiniband ibfab auto"},
		{cmdline: "ifname=net0:" + mac + " ip=net0:dhcp", want: byGUID + "auto"},
		{cmdline: "ifname=net0:" + mac + " rd.neednet=1", want: byGUID + "auto"},
		{cmdline: "ifname=eth0:" + guid + " " + own + "eth0:on bootdev=eth0 rd.route=10.2.0.0/16:10.1.0.2:eth0",
			want: byGUID + owned + " 10.2.0.0/16,10.1.0.2"},
		{cmdline: "ifname=ib0:" + mac + " " + own + "ib0:none", child: 0x10, want: child + owned},
		{cmdline: "ifname=net0:" + mac + " ip=net0:dhcp", child: 0x10, want: "infiniband net0.8010 net0 32784 auto"},
		{cmdline: "ifname=eth0:52:54:00:00:00:01 ip=eth0:dhcp ifname=ib0:" + mac + " ip=ib0:dhcp", want: "ethernet eth0 auto\n" + ib0 + "auto"},

		{cmdline: bootif + " ip=dhcp", want: ib0 + "auto"},
		{cmdline: "ip=dhcp6", want: ib0 + "disabled"},
		{cmdline: bootif + " " + own + ":none", want: ib0 + owned},
		{cmdline: own + ":off", child: 0x10, want: child + owned},
		{cmdline: bootif + " ip=::::n5:BOOTIF", want: ib0 + "auto"},
		{cmdline: "ip=" + dashed + ":dhcp:2044", want: ib0 + "2044 auto"},
		{cmdline: "ip=" + mac + ":dhcp", want: ib0 + "auto"},
		{cmdline: "ip=ib0:dhcp::" + mac, want: ib0 + "auto"},
		{cmdline: own + dashed + ":none", want: ib0 + owned},
		{cmdline: own + "[" + guid + "]:none", want: ib0 + owned},
		{cmdline: own + "[" + long + "]:none", want: ib0 + owned},
		{cmdline: "rd.neednet=1 bootdev=" + dashed, want: ib0 + "auto"},

		{cmdline: "", mode: handoff.Static, want: ib0 + leased},
		{cmdline: "ifname=ib0:" + mac + " ip=ib0:dhcp", mode: handoff.Static, want: ib0 + leased},
		{cmdline: "ifname=net0:" + mac + " ip=net0:dhcp", mode: handoff.Static, want: byGUID + leased},
		{cmdline: bootif + " ip=dhcp", mode: handoff.Static, child: 0x10, want: child + leased},
		{cmdline: own + "ib0:none", mode: handoff.Static, want: ib0 + owned},
	} {
		plan := handoff.Prepare(c.cmdline, c.mode, handoff.Link{
			GUID: 0x7cfe900300292652, MAC: net.HardwareAddr{0x7c, 0xfe, 0x90, 0x29, 0x26, 0x52}, Parent: "ib0", Child: c.child,
			Address: netip.MustParsePrefix("192.0.2.17/24"), Gateway: netip.MustParseAddr("192.0.2.1"),
			DNS: []netip.Addr{netip.MustParseAddr("192.0.2.2")},
		}, unseenSystem{})
		expectProfiles(t, c.cmdline, plan.Cmdline, c.want)
	}
}

// The parent must get a profile that asks for no address.
func TestHandOverOfAVLANToNetworkManager(t *testing.T) {
	t.Parallel()
	const (
		mac    = "7c:fe:90:29:26:52"
		bootif = "BOOTIF=01-7c-fe-90-29-26-52"
		boot0  = "ethernet boot0 disabled\nvlan boot0.100 boot0 "
	)
	for _, c := range []struct {
		cmdline string
		mode    handoff.Mode
		want    string
	}{
		{cmdline: bootif, want: boot0 + "auto"},
		{cmdline: bootif + " ip=dhcp", want: boot0 + "auto"},
		{cmdline: "root=live:http://192.0.2.1/image", want: boot0 + "auto"},
		{cmdline: "ip=" + mac + ":dhcp:9000", want: boot0 + "9000 auto"},
		{cmdline: bootif + " ip=10.1.0.5::10.1.0.1:255.255.0.0:n5::none", want: boot0 + "10.1.0.5/16,10.1.0.1 manual"},
		{cmdline: bootif + " ip=dhcp", mode: handoff.Static, want: boot0 + "192.0.2.17/24 manual"},
		{cmdline: "ifname=net0:" + mac + " ip=net0:dhcp", want: "ethernet net0 disabled\nvlan net0.100 net0 auto"},
		{cmdline: "ifname=enp59s0f0np0:" + mac + " rd.neednet=1", want: "ethernet enp59s0f0np0 disabled\nvlan vlan100 enp59s0f0np0 auto"},
		{cmdline: "vlan=eno1.100:eno1 ip=eno1.100:dhcp", want: "ethernet eno1 disabled\nvlan eno1.100 eno1 auto"},
	} {
		address := net.HardwareAddr{0x7c, 0xfe, 0x90, 0x29, 0x26, 0x52}
		link := handoff.Link{MAC: address, PortMAC: address, Parent: "eth0", VLAN: 100, Address: netip.MustParsePrefix("192.0.2.17/24")}
		expectProfiles(t, c.cmdline, handoff.Prepare(c.cmdline, c.mode, link, unseenSystem{}).Cmdline, c.want)
	}
}

func expectProfiles(t *testing.T, before, after, want string) {
	t.Helper()
	empty := t.TempDir()
	args := []string{"--stdout", "--sysfs-dir", empty, "--persistent-connections-dir", empty + "/absent", "--"}
	cmd := exec.Command(vm.NMInitrdGenerator(t), append(args, strings.Fields(after)...)...)
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if got := profiles(string(output)); err != nil || complaints.Len() > 0 || got != want {
		t.Errorf("%q became %q, which gives\n%s\nwant\n%s\n%v %s", before, after, got, want, err, &complaints)
	}
}

// profiles sums up the generator's output, a profile to a line: its type, what
// it binds to, and its IPv4 settings.
func profiles(output string) string {
	telling := []string{"type", "interface-name", "mac-address", "cloned-mac-address", "parent", "p-key", "mtu", "address1", "dns", "method", "route1"}
	var lines []string
	for _, profile := range strings.Split(output, "*** Connection ")[1:] {
		profile, _, _ = strings.Cut(profile, "[ipv6]")
		settings := map[string]string{}
		for line := range strings.Lines(profile) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			settings[key] = value
		}
		var values []string
		for _, key := range telling {
			if value, ok := settings[key]; ok {
				values = append(values, value)
			}
		}
		lines = append(lines, strings.Join(values, " "))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// An unseenSystem has an initrd that cannot be read, and gets its lease.
type unseenSystem struct{}

func (unseenSystem) HasInitrd() bool                  { return true }
func (unseenSystem) Has(*handoff.Tool) handoff.Answer { return handoff.Unknown }
func (unseenSystem) WhyNoLease() string               { return "" }
