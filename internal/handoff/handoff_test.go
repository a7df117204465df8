package handoff

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	stock    = "BOOTIF=01-7c-fe-90-29-26-52"
	repaired = "BOOTIF=20-7c-fe-90-03-00-29-26-52"
	drivers  = " rd.driver.pre=mlx5_ib,ib_ipoib"
	common   = " rd.bootif=0" + drivers
	onIB0    = " ip=:::::ib0:dhcp bootdev=ib0"
	fixed    = "ip=192.0.2.17::192.0.2.1:255.255.255.0:n17:"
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
		{"ip= in quotes is no argument", Auto, nil, `a="x ip=dhcp"`, `a="x ip=dhcp"`, false},
		{"the script's own settings", Auto, nil, stock + " rd.bootif=1 rd.driver.pre=x",
			repaired + " rd.bootif=1 rd.driver.pre=x rd.driver.pre=mlx5_ib,ib_ipoib" + onIB0, true},
		{"an NFS root", Auto, nil, "root=/dev/nfs", "root=/dev/nfs" + drivers + onIB0, true},
		{"rd.neednet", Auto, nil, "rd.neednet=1", "rd.neednet=1" + drivers + onIB0, true},
		{"ifname=", Auto, nil, "ifname=ibfab:7c:fe:90:29:26:52 ip=ibfab:dhcp", "ifname=ibfab:7c:fe:90:29:26:52 ip=ibfab:dhcp" + drivers, true},

		{"ip= with no device", Auto, nil, "ip=dhcp " + stock, "ip=dhcp " + repaired + common + " bootdev=ib0", true},
		{"ip= on BOOTIF", Auto, nil, "ip=::::n:BOOTIF " + stock, "ip=::::n:BOOTIF " + repaired + common + " bootdev=ib0", true},
		{"ip= on this link", Auto, nil, "ip=[::2]::[::1]:64::ib0:none", "ip=[::2]::[::1]:64::ib0:none" + drivers, true},
		{"ip= on another link", Auto, nil, "ip=ibp59s0:dhcp " + stock, "ip=ibp59s0:dhcp " + repaired + common, false},
		{"ip= on two links", Auto, nil, "ip=eno1:dhcp ip=ib0:dhcp", "ip=eno1:dhcp ip=ib0:dhcp" + drivers, true},
		{"ip=off", Auto, nil, "ip=off " + stock, "ip=off " + repaired + " rd.bootif=0", false},

		{"no interest in the network", Auto, nil, " ro  quiet\t", " ro  quiet\t", false},
		{"another BOOTIF", Auto, nil, "ip=dhcp BOOTIF=01-52-54-00-00-00-01", "ip=dhcp BOOTIF=01-52-54-00-00-00-01", false},
		{"another device", Auto, nil, "ip=eno1:dhcp", "ip=eno1:dhcp", false},
		{"Ethernet", Auto, onEthernet, stock, stock, false},
		{"off", Off, nil, stock, stock, false},

		{"static", Static, nil, "", drivers[1:] + " " + fixed + "ib0:none bootdev=ib0", true},
		{"static with DNS", Static, func(l *Link) { l.DNS = slices.Repeat([]netip.Addr{l.Gateway}, 3) }, stock,
			repaired + common + " " + fixed + "ib0:none:192.0.2.1:192.0.2.1 bootdev=ib0", true},
		{"static IPv6", Static, onIPv6, "ro", "ro" + drivers + " ip=[2001:db8::17]::[fe80::1]:64:n17:ib0:none bootdev=ib0", true},
		{"static and the script's ip=", Static, nil, "ip=ib0:dhcp", "ip=ib0:dhcp" + drivers, true},
		{"static on Ethernet", Static, onEthernet, "ro", "ro " + fixed + ":none " + stock, false},
		{"static with a bad host name", Static, func(l *Link) { l.GUID, l.HostName = 0, "n init=/bin/sh" }, stock,
			stock + " ip=192.0.2.17::192.0.2.1:255.255.255.0:::none", false},
	} {
		link := testLink()
		if c.link != nil {
			c.link(&link)
		}
		got := Plan(c.in, c.mode, link)
		if got.Cmdline != c.want || (len(got.Files) > 0) != c.files {
			t.Errorf("%s: got %d files and\n%s\nwant\n%s", c.name, len(got.Files), got.Cmdline, c.want)
		}
	}
}

func TestChanges(t *testing.T) {
	want := []string{
		"changed " + stock + ", which matches no IPoIB interface, to " + repaired,
		"kept the script's ip=, and so did not pass the address on",
		"added files to the initrd that make port 0x7cfe900300292652 into ib0",
		"added" + common + " bootdev=ib0",
	}
	if got := Plan(stock+" ip=dhcp", Static, testLink()).Changes; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

var ownArgument = regexp.MustCompile(`^(BOOTIF|ip|bootdev|ib\.pkey|rd\.(bootif|driver\.pre))=[]\w.,:[-]+$`)

// checkPlan checks what must hold whatever the script and the network say.
func checkPlan(t *testing.T, cmdline, outside string, mode Mode) {
	t.Helper()
	link := testLink()
	link.HostName, link.Driver, link.Parent, link.Child = outside, outside, outside, uint16(len(outside))
	got := Plan(cmdline, mode, link)
	before, after := &editor{args: split(cmdline)}, &editor{args: split(got.Cmdline)}
	for i, a := range after.args {
		word := got.Cmdline[a.start:a.end]
		if i < len(before.args) && word == cmdline[before.args[i].start:before.args[i].end] {
			continue
		}
		if i < len(before.args) && a.name != "BOOTIF" || !ownArgument.MatchString(word) || !strings.Contains(strings.Join(got.Changes, " "), word) {
			t.Fatalf("%q became %q, and the changes are %q", cmdline, got.Cmdline, got.Changes)
		}
	}
	if ip := before.values("ip"); len(after.args) < len(before.args) || ip != nil && !slices.Equal(ip, after.values("ip")) {
		t.Fatalf("%q became %q", cmdline, got.Cmdline)
	}
	// A second ibboot in the chain finds nothing left to do.
	if again := Plan(got.Cmdline, mode, link).Cmdline; again != got.Cmdline {
		t.Fatalf("%q became %q and then %q", cmdline, got.Cmdline, again)
	}
	for _, f := range got.Files {
		if mode != Static && strings.Contains(f.Text, "192.0.2") || strings.Contains(f.Text, "@") {
			t.Fatalf("%s holds %s", f.Path, f.Text)
		}
	}
}

func TestPlanProperties(t *testing.T) {
	words := []string{
		stock, "BOOTIF=", "ip=dhcp", "ip=off", "ip=ib0:dhcp", "ip=:::::eth0", "bootdev=eth0", "root=nfs:x", "--", `"`, "\t", "ro",
		"ifname=ibx:7c:fe:90:29:26:52", "ifname=@$(x):7c:fe:90:29:26:52",
	}
	outside := []string{"", "ib3", "a b", "x\n@", "a:b", `"@`, "x\xa0@"}
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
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
	f.Fuzz(func(t *testing.T, cmdline, outside string, static bool) {
		checkPlan(t, cmdline, outside, map[bool]Mode{true: Static}[static])
	})
}
