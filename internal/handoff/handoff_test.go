package handoff

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/text"
)

const (
	stock    = "BOOTIF=01-7c-fe-90-29-26-52"
	repaired = "BOOTIF=20-7c-fe-90-03-00-29-26-52"
	drivers  = " rd.driver.pre=mlx5_ib,ib_ipoib"
	common   = " rd.bootif=0" + drivers
	onIB0    = " ip=:::::ib0:dhcp bootdev=ib0"
	fixed    = "ip=192.0.2.17::192.0.2.1:255.255.255.0:n17:"

	mac, dashed = "7c:fe:90:29:26:52", "7c-fe-90-29-26-52"
	guid        = "7c:fe:90:03:00:29:26:52"
	long        = "00:00:00:00:fe:80:00:00:00:00:00:00:" + guid
	longDashed  = "00-00-00-00-fe-80-00-00-00-00-00-00-7c-fe-90-03-00-29-26-52"
	own         = "ip=10.1.0.5::10.1.0.1:255.255.0.0:n5:"
)

func testLink() Link {
	return Link{
		GUID: 0x7cfe900300292652, MAC: net.HardwareAddr{0x7c, 0xfe, 0x90, 0x29, 0x26, 0x52},
		Parent: "ib0", Driver: "mlx5_core", ClientID: []byte{0x20, 1, 2},
		Address: netip.MustParsePrefix("192.0.2.17/24"), Gateway: netip.MustParseAddr("192.0.2.1"), HostName: "n17",
	}
}

func inPartition(l *Link) { l.Parent, l.Child = "ib1", 0x10 }
func onEthernet(l *Link)  { l.GUID = 0 }
func onIPv6(l *Link) {
	l.Address, l.Gateway = netip.MustParsePrefix("2001:db8::17/64"), netip.MustParseAddr("fe80::1%ib0")
}

func TestPlan(t *testing.T) {
	for _, c := range []struct {
		name     string
		mode     Mode
		link     func(*Link)
		in, want string
		files    bool
	}{
		{"the stock BOOTIF", Auto, nil, "ro " + stock + " quiet", "ro " + repaired + " quiet" + common + onIB0, true},
		{"BOOTIF as a bare MAC", "", nil, "BOOTIF=7C:FE:90:29:26:52", repaired + common + onIB0, true},
		{"BOOTIF with a stale queue pair", Auto, nil, "BOOTIF=20-80-00-02-08-fe-80-00-00-00-00-00-00-7c-fe-90-03-00-29-26-52", repaired + common + onIB0, true},
		{"a partition", Auto, inPartition, stock, repaired + common + " ip=:::::ib1.8010:dhcp bootdev=ib1.8010 ib.pkey=ib1.8010", true},
		{"DHCPv6", Auto, onIPv6, stock, repaired + common + " ip=:::::ib0:dhcp6 bootdev=ib0", true},
		{"arguments for init", Auto, nil, stock + " -- ip=x", repaired + common + onIB0 + " -- ip=x", true},
		{"a quote left open", Auto, nil, stock + ` a="b c`, repaired + common + onIB0 + ` a="b c`, true},
		{"ip= in quotes is no argument", Auto, nil, `a="x ip=dhcp"`, `a="x ip=dhcp"`, true},
		{"the script's own settings", Auto, nil, stock + " rd.bootif=1 rd.driver.pre=x",
			repaired + " rd.bootif=1 rd.driver.pre=x rd.driver.pre=mlx5_ib,ib_ipoib" + onIB0, true},
		{"an NFS root", Auto, nil, "root=/dev/nfs", "root=/dev/nfs" + drivers + onIB0, true},
		{"rd.neednet", Auto, nil, "rd.neednet=1", "rd.neednet=1" + drivers + onIB0, true},
		{"ifname=", Auto, nil, "ifname=ibfab:7c:fe:90:29:26:52 ip=ibfab:dhcp", "ifname=ibfab:7c:fe:90:29:26:52 ip=ibfab:dhcp" + drivers, true},

		{"ifname= with any name", Auto, nil, "ifname=net0:" + mac + " ip=net0:dhcp bootdev=net0 rd.route=10.0.0.0/8:192.0.2.1:net0",
			"ifname=net0:" + mac + " ip=" + longDashed + ":dhcp bootdev=" + longDashed + " rd.route=10.0.0.0/8:192.0.2.1:" + longDashed + drivers, true},
		{"ifname= with a GUID", Auto, nil, "ifname=ib0:" + guid + " ip=ib0:dhcp", "ifname=ib0:" + long + " ip=ib0:dhcp" + drivers, true},
		{"ifname= with another port's GUID", Auto, nil, stock + " ifname=ib1:00:02:c9:03:00:00:00:01",
			repaired + " ifname=ib1:00:00:00:00:fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:00:01" + common + onIB0, true},
		{"ifname= with twenty bytes", Auto, nil, "ifname=ibx:" + long + " ip=ibx:dhcp", "ifname=ibx:" + long + " ip=ibx:dhcp" + drivers, true},
		{"ifname= in a partition", Auto, inPartition, "ifname=ib0:" + mac + " ip=ib0:dhcp",
			"ifname=ib0:" + mac + " ip=ib0.8010:dhcp" + drivers + " ib.pkey=ib0.8010", true},
		{"ifname= with the child's name", Auto, inPartition, "ifname=ib0.8010:" + mac + " ip=ib0.8010:dhcp",
			"ifname=ib0.8010:" + mac + " ip=ib0.8010:dhcp" + drivers + " ib.pkey=ib0.8010", true},
		{"ifname= with any name in a partition", Auto, inPartition, "ifname=net0:" + mac + " ip=net0:dhcp",
			"ib.pkey=net0.8010 ifname=net0:" + mac + " ip=net0.8010:dhcp" + drivers, true},
		{"ifname= with no room for a child", Auto, inPartition, "ifname=interconnect0:" + mac + " ip=interconnect0:dhcp",
			"ifname=interconnect0:" + mac + " ip=ib1.8010:dhcp" + drivers + " ib.pkey=ib1.8010", true},
		{"ifname= gives our name to another port", Auto, nil, stock + " ifname=ib0:52:54:00:00:00:01",
			repaired + " ifname=ib0:52:54:00:00:00:01" + common + " ip=:::::ib1:dhcp bootdev=ib1", true},
		{"ifname= alone", Auto, nil, "ifname=ibx:" + mac, "ifname=ibx:" + mac, true},
		{"ip= for both parent and child", Auto, inPartition, "ifname=ib0:" + mac + " ip=ib0:dhcp ip=ib0.8010:dhcp",
			"ifname=ib0:" + mac + " ip=ib0:dhcp ip=ib0.8010:dhcp" + drivers + " ib.pkey=ib0.8010", true},

		{"wwid= alone", Auto, nil, "wwid=" + mac, "wwid=" + mac, true},
		{"wwid= as a GUID", Auto, nil, "wwid=" + guid, "wwid=" + guid, true},
		{"wwid= with two stages", Auto, nil, "root=wwinit:tmpfs wwid=" + mac, "root=wwinit:tmpfs wwid=" + mac + drivers + onIB0, true},
		{"wwid= and a predictable name", Auto, nil, "root=wwinit ip=ibp59s0:dhcp wwid=" + mac, "root=wwinit ip=ibp59s0:dhcp wwid=" + mac, false},
		{"another wwid=", Auto, nil, "wwid=52:54:00:00:00:01", "wwid=52:54:00:00:00:01", true},

		{"ip= with no device", Auto, nil, "ip=dhcp " + stock, "ip=:::::ib0:dhcp " + repaired + common + " bootdev=ib0", true},
		{"a static ip= with no device", Auto, nil, own + ":none:10.1.0.2", own + "ib0:none:10.1.0.2" + drivers + " bootdev=ib0", true},
		{"a static ip= cut short", Auto, nil, "ip=10.1.0.5:::24", "ip=10.1.0.5:::24::ib0" + drivers + " bootdev=ib0", true},
		{"ip= with no device beside the port's", Auto, nil, "ip=ib0:dhcp ip=dhcp", "ip=ib0:dhcp ip=dhcp" + drivers, true},
		{"ip= with no device beside another's", Auto, nil, "ip=eno1:dhcp ip=on " + stock, "ip=eno1:dhcp ip=:::::ib0:on " + repaired + common + " bootdev=ib0", true},
		{"ip= on BOOTIF", Auto, nil, "ip=::::n:BOOTIF " + stock, "ip=::::n:ib0 " + repaired + common, true},
		{"ip= on a MAC", Auto, nil, "ip=" + dashed + ":dhcp:2044", "ip=ib0:dhcp:2044" + drivers, true},
		{"ip= on a MAC with colons", Auto, nil, "ip=" + mac + ":dhcp", "ip=ib0:dhcp" + drivers, true},
		{"a static ip= on a MAC", Auto, nil, own + mac + ":none", own + "ib0:none" + drivers, true},
		{"a static ip= on a GUID in brackets", Auto, nil, own + "[" + guid + "]:off", own + "ib0:off" + drivers, true},
		{"ip= that sets the MAC", Auto, nil, "ip=ib0:dhcp:2044:" + mac, "ip=ib0:dhcp:2044" + drivers, true},
		{"ip= with our address on eth0", Auto, nil, fixed + "eth0:none", fixed + "ib0:none" + drivers, true},
		{"ip= with another address on eth0", Auto, nil, own + "eth0:none", own + "eth0:none", false},
		{"ip= on another MAC", Auto, nil, "ip=52-54-00-00-00-01:dhcp", "ip=52-54-00-00-00-01:dhcp", false},
		{"ip= from iSCSI firmware", Auto, nil, "ip=ibft", "ip=ibft", false},
		{"ip= as an installer's bare address", Auto, nil, "ip=10.1.0.5", "ip=10.1.0.5" + drivers + " bootdev=ib0", true},
		{"ip= on this link", Auto, nil, "ip=[::2]::[::1]:64::ib0:none", "ip=[::2]::[::1]:64::ib0:none" + drivers, true},
		{"ip= on another link", Auto, nil, "ip=ibp59s0:dhcp " + stock, "ip=ibp59s0:dhcp " + repaired + common, false},
		{"ip= on two links", Auto, nil, "ip=eno1:dhcp ip=ib0:dhcp", "ip=eno1:dhcp ip=ib0:dhcp" + drivers, true},
		{"ip=off", Auto, nil, "ip=off " + stock, "ip=off " + repaired + " rd.bootif=0", true},

		{"no interest in the network", Auto, nil, " ro  quiet\t", " ro  quiet\t", true},
		{"a root on a disk", Auto, nil, "root=/dev/sda1", "root=/dev/sda1", false},
		{"another BOOTIF", Auto, nil, "ip=dhcp BOOTIF=01-52-54-00-00-00-01", "ip=dhcp BOOTIF=01-52-54-00-00-00-01", false},
		{"another device", Auto, nil, "ip=eno1:dhcp", "ip=eno1:dhcp", false},
		{"Ethernet", Auto, onEthernet, stock, stock, false},
		{"off", Off, nil, stock, stock, false},

		{"static", Static, nil, "", drivers[1:] + " " + fixed + "ib0:none bootdev=ib0", true},
		{"static with DNS", Static, func(l *Link) { l.DNS = slices.Repeat([]netip.Addr{l.Gateway}, 3) }, stock,
			repaired + common + " " + fixed + "ib0:none:192.0.2.1:192.0.2.1 bootdev=ib0", true},
		{"static IPv6", Static, onIPv6, "ro", "ro" + drivers + " ip=[2001:db8::17]::[fe80::1]:64:n17:ib0:none bootdev=ib0", true},
		{"static in place of a lease", Static, nil, "ip=ib0:dhcp", fixed + "ib0:none" + drivers, true},
		{"static keeps the script's fields", Static, nil, "ip=::192.0.2.9::own::dhcp:2044",
			"ip=192.0.2.17::192.0.2.9:255.255.255.0:own:ib0:none:2044" + drivers + " bootdev=ib0", true},
		{"static and the script's address", Static, nil, own + "ib0:on", own + "ib0:on" + drivers, true},
		{"static and the other family", Static, nil, "ip=ib0:dhcp6", "ip=ib0:dhcp6" + drivers, true},
		{"static beside another device", Static, nil, "ip=eno1:dhcp ip=ib0:dhcp", "ip=eno1:dhcp " + fixed + "ib0:none" + drivers, true},
		{"static on Ethernet", Static, onEthernet, "ro", "ro " + fixed + ":none " + stock, false},
		{"static with a bad host name", Static, func(l *Link) { l.GUID, l.HostName = 0, "n init=/bin/sh" }, stock,
			stock + " ip=192.0.2.17::192.0.2.1:255.255.255.0:::none", false},
	} {
		link := testLink()
		if c.link != nil {
			c.link(&link)
		}
		got := Prepare(c.in, c.mode, link, anySystem)
		if got.Cmdline != c.want || (len(got.Files) > 0) != c.files {
			t.Errorf("%s: got %d files and\n%s\nwant\n%s", c.name, len(got.Files), got.Cmdline, c.want)
		}
	}
}

func TestChanges(t *testing.T) {
	const named = "added files to the initrd that make port 0x7cfe900300292652 into "
	for _, c := range []struct {
		mode    Mode
		cmdline string
		want    []string
	}{
		{Auto, stock + " ip=dhcp", []string{
			"changed " + stock + " to " + repaired + ": no IPoIB interface would match",
			"changed ip=dhcp to ip=:::::ib0:dhcp: it would go to Ethernet ports",
			named + "ib0", "added" + common + " bootdev=ib0",
		}},
		{Auto, "ifname=net0:" + mac + " ip=net0:dhcp", []string{
			"changed ip=net0:dhcp to ip=" + longDashed + ":dhcp: no IPoIB interface would match",
			named + "net0", "added" + drivers,
		}},
		{Static, "ifname=ib0:" + guid + " ip=ib0:dhcp", []string{
			"changed ifname=ib0:" + guid + " to ifname=ib0:" + long + ": dracut refuses an eight-byte address",
			"changed ip=ib0:dhcp to " + fixed + "ib0:none: handoff is static",
			named + "ib0", "added" + drivers,
		}},
		{Static, own + "ib0:none", []string{"kept the script's ip=, and so did not pass the address on", named + "ib0", "added" + drivers}},
		{Auto, "ifname=a$b:" + mac, []string{`cannot name the port "a$b", and so named it ib0`, named + "ib0"}},
		{Auto, "wwid=" + mac, []string{named + "the device that Warewulf has registered"}},
	} {
		if got := Prepare(c.cmdline, c.mode, testLink(), anySystem).Changes; !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q", c.cmdline, got)
		}
	}
}

var (
	ownArgument = regexp.MustCompile(`^(BOOTIF|ip|bootdev|network-config|nameserver|vlan|ifname|ib\.pkey|rd\.(bootif|driver\.pre))=[]\w.,:[-]+$`)
	repairable  = []string{"BOOTIF", "ip", "ifname", "bootdev", "rd.route"}
)

// checkPlan checks what must hold whatever the script and the network say.
func checkPlan(t *testing.T, cmdline, outside string, mode Mode) {
	t.Helper()
	link := testLink()
	link.HostName, link.Driver, link.Parent, link.Child = outside, outside, outside, uint16(len(outside))
	checkPlanFor(t, cmdline, mode, link)
	link.Child = 0
	inVLAN(&link)
	checkPlanFor(t, cmdline, mode, link)
}

func checkPlanFor(t *testing.T, cmdline string, mode Mode, link Link) {
	t.Helper()
	got := Prepare(cmdline, mode, link, anySystem)
	before, after := split(cmdline), split(got.Cmdline)
	if len(after) > 0 && after[0].name == "ib.pkey" && (len(before) == 0 || before[0].value != after[0].value) {
		after = append(after[1:], after[0])
	}
	if len(after) < len(before) {
		t.Fatalf("%q became %q", cmdline, got.Cmdline)
	}
	changes := strings.Join(got.Changes, " ")
	for i, a := range after {
		word := got.Cmdline[a.start:a.end]
		var fine bool
		switch {
		case i >= len(before):
			fine = ownArgument.MatchString(word)
		case word == cmdline[before[i].start:before[i].end]:
			continue
		default:
			fine = a.name == before[i].name && slices.Contains(repairable, a.name) &&
				(a.name != "ip" || keepsSettings(parseIP(before[i].value), parseIP(a.value), mode))
		}
		if !fine || !strings.Contains(changes, text.Escape(word)) {
			t.Fatalf("%q became %q, and the changes are %q", cmdline, got.Cmdline, got.Changes)
		}
	}
	// A second ibboot in the chain finds nothing left to do.
	if again := Prepare(got.Cmdline, mode, link, anySystem).Cmdline; again != got.Cmdline {
		t.Fatalf("%q became %q and then %q", cmdline, got.Cmdline, again)
	}
	for _, f := range got.Files {
		if mode != Static && strings.Contains(f.Text, "192.0.2") || strings.Contains(f.Text, "@") {
			t.Fatalf("%s holds %s", f.Path, f.Text)
		}
	}
}

// keepsSettings reports whether the operator's address, gateway and method survive.
func keepsSettings(old, now ipArg, mode Mode) bool {
	if mode == Static && old.address == "" {
		return old.gateway == "" || old.gateway == now.gateway
	}
	return old.address == now.address && old.gateway == now.gateway && old.mask == now.mask && old.method == now.method
}

func TestPlanProperties(t *testing.T) {
	words := []string{
		stock, "BOOTIF=", "ip=dhcp", "ip=off", "ip=ib0:dhcp", "ip=:::::eth0", "bootdev=eth0", "root=nfs:x", "--", `"`, "\t", "ro",
		"ifname=ibx:7c:fe:90:29:26:52", "ifname=@$(x):7c:fe:90:29:26:52", "ifname=net0:" + guid, "ifname=ib0:52:54:00:00:00:01",
		"ip=net0:dhcp", "ip=" + mac + ":on", own + ":none", fixed + "eth0", `ip="::::a b:"`, "bootdev=" + dashed, "wwid=" + mac, "root=live:http://h",
		"vlan=a.100:a", "vlan=@.100", "ip=@$(x).100:dhcp", "ip=eno1.100:dhcp",
	}
	outside := []string{"", "ib3", "a b", "x\n@", "a:b", `"@`, "x\xa0@"}
	r := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var line []string
		for range r.IntN(6) {
			line = append(line, words[r.IntN(len(words))])
		}
		checkPlan(t, strings.Join(line, " "), outside[r.IntN(len(outside))], []Mode{Auto, Static, Off}[r.IntN(3)])
	}
}

func FuzzPlan(f *testing.F) {
	f.Add(stock+` ip=dhcp a="b c" -- d`, "n1", false)
	f.Add("ifname=ibx:7c:fe:90:29:26:52 rd.neednet", "a b", true)
	f.Add("ifname=net0:"+guid+" "+own+mac+":none:1500:"+mac+" wwid="+mac, "", true)
	f.Fuzz(func(t *testing.T, cmdline, outside string, static bool) {
		checkPlan(t, cmdline, outside, map[bool]Mode{true: Static}[static])
	})
}
