package handoff

import (
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/netif"
)

// A fakeSystem has the tools that it lists, and leaves the rest open.
type fakeSystem struct {
	tools    map[*Tool]Answer
	noLease  string
	noInitrd bool
	asked    *int
}

var anySystem fakeSystem

func (s fakeSystem) HasInitrd() bool    { return !s.noInitrd }
func (s fakeSystem) Has(t *Tool) Answer { return s.tools[t] }

func (s fakeSystem) WhyNoLease() string {
	if s.asked != nil {
		*s.asked++
	}
	return s.noLease
}

func leasedLink() Link {
	link := testLink()
	link.Leased, link.Claim, link.CanRenew = true, []byte("{}"), true
	return link
}

func hasFile(r Result, path string) bool {
	return slices.ContainsFunc(r.Files, func(f File) bool { return f.Path == path })
}

func TestTheAddressIsPassedOnWhereDHCPWouldNotGiveIt(t *testing.T) {
	const live, silent = "root=live:http://h/i", "it is silent"
	dracut := map[*Tool]Answer{klibc: No, networkd: No}
	for _, c := range []struct {
		name, line string
		link       func(*Link)
		system     fakeSystem
		want       string // the ip= argument
		asks       int
		program    string
	}{
		{"the same offer", live, nil, fakeSystem{tools: dracut}, "ip=:::::ib0:dhcp", 1, ""},
		{"no offer", live, nil, fakeSystem{tools: dracut, noLease: silent}, fixed + "ib0:none", 1, renewPath},
		{"the script's request", "ip=dhcp", nil, fakeSystem{tools: dracut, noLease: silent}, fixed + "ib0:none", 1, renewPath},
		{"a lease for ever", live, func(l *Link) { l.Claim = nil }, fakeSystem{tools: dracut, noLease: silent}, fixed + "ib0:none", 1, ""},
		{"nothing to renew with", live, func(l *Link) { l.CanRenew = false }, fakeSystem{tools: dracut, noLease: silent}, "ip=:::::ib0:dhcp", 1, ""},
		{"no initrd to renew from", live, nil, fakeSystem{noInitrd: true, noLease: silent}, "ip=:::::ib0:dhcp", 1, ""},
		{"networkd", live, nil, fakeSystem{tools: map[*Tool]Answer{klibc: No, networkd: Yes}}, fixed + "ib0:none", 0, renewPath},
		{"initramfs-tools", live, nil, fakeSystem{tools: map[*Tool]Answer{klibc: Yes}}, "ip=:::::ib0:dhcp", 1, ipconfigPath},
		{"the system after initramfs-tools", live, nil, fakeSystem{tools: map[*Tool]Answer{klibc: Yes}, noLease: silent}, fixed + "ib0:none", 1, ipconfigPath},
		{"an initrd that hides the program", live, nil, fakeSystem{tools: map[*Tool]Answer{klibc: No, Squash: Yes}, noLease: silent}, "ip=:::::ib0:dhcp", 1, ""},
		{"initramfs-tools' root from the lease", "boot=nfs", nil, fakeSystem{tools: dracut, noLease: silent}, "ip=:::::ib0:dhcp", 0, ""},
		{"an unknown initrd", live, nil, fakeSystem{noLease: silent}, fixed + "ib0:none", 1, ipconfigPath},
		{"a root that the lease names", "root=dhcp", nil, fakeSystem{tools: dracut, noLease: silent}, "ip=:::::ib0:dhcp", 0, ""},
		{"a root with its own server", "root=/dev/nfs nfsroot=h:/r", nil, fakeSystem{tools: dracut, noLease: silent}, fixed + "ib0:none", 1, renewPath},
		{"the script's own address", own + "ib0:none", nil, fakeSystem{tools: dracut, noLease: silent}, own + "ib0:none", 0, ""},
		{"the leased address, by the script", fixed + "ib0:none", nil, fakeSystem{tools: dracut}, fixed + "ib0:none", 0, renewPath},
		{"no sign of a network", "quiet", nil, fakeSystem{noLease: silent}, "", 0, ""},
	} {
		link, asks := leasedLink(), 0
		if c.link != nil {
			c.link(&link)
		}
		c.system.asked = &asks
		got := Prepare(c.line, Auto, link, c.system)
		ip, _ := newEditor(got.Cmdline).value("ip")
		if ip != strings.TrimPrefix(c.want, "ip=") || asks != c.asks || got.ProgramPath != c.program || hasFile(got, ClaimPath) != (c.program != "") {
			t.Errorf("%s: got %s after %d questions, with the program at %q", c.name, got.Cmdline, asks, got.ProgramPath)
		}
	}
}

func TestAnAddressComesWithTheLeasesSettings(t *testing.T) {
	link := leasedLink()
	link.LeaseMTU, link.Routes = 1800, []netif.Route{
		{Dest: netip.MustParsePrefix("0.0.0.0/0"), Gateway: link.Gateway}, {Dest: netip.MustParsePrefix("10.0.0.0/8"), Gateway: link.Gateway},
	}
	link.DNS = []netip.Addr{link.Gateway}
	got := Prepare("ip=ib0:dhcp:1500", Auto, link, fakeSystem{noLease: "no"})
	if !strings.HasSuffix(got.Cmdline, " nameserver=192.0.2.1 rd.route=10.0.0.0/8:192.0.2.1:ib0") || !strings.Contains(fmt.Sprint(got.Files), "infiniband.mtu=1800") {
		t.Errorf("got %+v", got)
	}
}

func TestCloudInitIsHeldBackOnlyWhereTheInitrdAppliesTheAddress(t *testing.T) {
	const onDisk = "root=UUID=1 ds=nocloud-net;s=http://h/"
	for _, c := range []struct {
		line    string
		manager Answer
		want    string
	}{
		{"root=live:http://h/i", Unknown, ":none network-config=disabled bootdev"},
		{"root=live:http://h/i network-config=e30=", Yes, ":none bootdev"},
		{onDisk, Yes, ":none rd.neednet=1 network-config=disabled bootdev"},
		{onDisk, No, ":none bootdev"},
	} {
		system := fakeSystem{tools: map[*Tool]Answer{networkManager: c.manager}, noLease: "no"}
		if got := Prepare(c.line, Auto, leasedLink(), system).Cmdline; !strings.Contains(got, c.want) {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}

func TestAStaticAddressIsRenewedOnEthernetToo(t *testing.T) {
	link := leasedLink()
	onEthernet(&link)
	for mode, want := range map[Mode]string{Static: renewPath, Auto: "", Off: ""} {
		if got := Prepare("ro", mode, link, anySystem); got.ProgramPath != want || hasFile(got, ClaimPath) != (want != "") {
			t.Errorf("%s gives %+v", mode, got)
		}
	}
}

// The script runs in a folder that stands for the initramfs's root.
func TestTheRenewalStartsOnce(t *testing.T) {
	script := strings.NewReplacer("/run/", "./run/", "/ibboot/", "./", "systemctl", "echo >>started").Replace(startRenewal)
	for before, want := range map[string]string{
		"mkdir -p run/systemd/system; : >ibboot-renew":                                       "--no-block start ibboot-renew.service",
		"mkdir run; printf '#!/bin/sh\\necho itself >>started' >ipconfig; chmod +x ipconfig": "itself",
	} {
		cmd := exec.Command("sh", "-c", `eval "$1"; eval "($2; wait)"; eval "($2; wait)"; cat started`, "sh", before, strings.ReplaceAll(strings.TrimSpace(script), "&\n\texit", "\n\texit"))
		cmd.Dir = t.TempDir()
		if got, err := cmd.CombinedOutput(); err != nil || strings.TrimSpace(string(got)) != want {
			t.Errorf("after %s: got %q, %v", before, got, err)
		}
	}
}

func TestAnAddressFromARouterIsMadeAgain(t *testing.T) {
	link := testLink()
	link.Address, link.Gateway = netip.MustParsePrefix("2001:db8::a/64"), netip.MustParseAddr("fe80::1")
	link.DNS, link.Autoconfigured, link.CanRenew = []netip.Addr{netip.MustParseAddr("2001:db8::53")}, true, true
	for _, c := range []struct {
		mode  Mode
		tools map[*Tool]Answer
		want  string
	}{
		{Auto, map[*Tool]Answer{klibc: No, networkManager: Yes}, "ip=:::::ib0:auto6"},
		{Auto, map[*Tool]Answer{klibc: No, networkd: Yes}, "ip=:::::ib0:auto6"},
		{Auto, map[*Tool]Answer{klibc: No}, "nameserver=2001:db8::53 ip=:::::ib0:auto6"},
		{Auto, map[*Tool]Answer{klibc: Yes}, "ip=:::::ib0:dhcp6"},
		{Auto, nil, "ip=:::::ib0:dhcp6"},
		{Static, nil, "ip=[2001:db8::a]::[fe80::1]:64:" + link.HostName + ":ib0:none:[2001:db8::53]"},
	} {
		r := Prepare("root=live:http://h/i", c.mode, link, fakeSystem{tools: c.tools})
		got := slices.DeleteFunc(strings.Fields(r.Cmdline), func(arg string) bool {
			return !strings.HasPrefix(arg, "ip=") && !strings.HasPrefix(arg, "nameserver=")
		})
		if strings.Join(got, " ") != c.want || hasFile(r, ClaimPath) {
			t.Errorf("got %q, want %q and nothing to renew", r.Cmdline, c.want)
		}
	}
}
