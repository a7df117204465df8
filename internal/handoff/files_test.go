package handoff

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func file(t *testing.T, link Link, path string) string {
	t.Helper()
	for _, f := range Prepare(stock, Auto, link, anySystem).Files {
		if f.Path == path {
			return f.Text
		}
	}
	t.Fatalf("there is no %s", path)
	return ""
}

func TestIdentityFiles(t *testing.T) {
	link := testLink()
	inPartition(&link)
	link.MTU = 2044
	if got := file(t, link, MTUPath); got != "2044\n" {
		t.Errorf("ipconfig gets the MTU %q", got)
	}
	const match = "match-device=interface-name:ib1.8010\nipv4.dhcp-client-id=20:01:02\ninfiniband.mtu=2044\n"
	if got := file(t, link, "/etc/NetworkManager/conf.d/60-ibboot.conf"); !strings.Contains(got, match) {
		t.Errorf("NetworkManager gets %q", got)
	}
	for rfc4390, want := range map[bool]string{false: "ib1.8010 20:01:02 7c:fe:90:29:26:52\n", true: "ib1.8010 20:01:02\n"} {
		link.RFC4390 = rfc4390
		if got := file(t, link, IdentityPath); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	// With a static address there was no DHCP, but ipconfig is still needed.
	link.ClientID, link.RFC4390 = nil, false
	if got, want := file(t, link, IdentityPath), "ib1.8010 20:7c:fe:90:03:00:29:26:52 7c:fe:90:29:26:52\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The script runs in a folder that stands for the initramfs's root.
func TestLinkScript(t *testing.T) {
	link := testLink()
	link.Connected, link.MTU = true, 9000
	inPartition(&link)
	script := strings.NewReplacer("/sys/class/net", ".", settingsPath, "settings", "/etc/", "./", "/usr/sbin/NetworkManager", "./NetworkManager.real", "/run/", "./",
		"/lib/", "./", "ip link", "echo >ip link").Replace(file(t, link, "/ibboot/link"))
	keep := func(name string) string {
		return fmt.Sprintf(`SUBSYSTEM=="net", ACTION=="add", ATTR{address}=="*:%s", KERNEL==%q, NAME:=%[2]q, ENV{NM_UNMANAGED}="0"`, guid, name)
	}
	for _, c := range []struct{ before, args, file, want string }{
		{"", "prepare", "ib1/create_child", "0x8010"},
		{"", "prepare", "ib1/flags", "4099"},
		{"mkdir ib1.8010", "prepare", "ib1.8010/mode", "connected"},
		{"mkdir ib1.8010", "prepare", "ib1.8010/mtu", "9000"},
		{"mkdir ib1.8010", "prepare", "ib1/create_child", ""},
		{"ln -s /bin/sh NetworkManager.real; : >dracut-lib.sh", "prepare", "ib1/create_child", ""},
		{"ln -s /bin/sh NetworkManager.real", "prepare", "ib1/create_child", "0x8010"},
		{"echo ours >settings", "prepare", "NetworkManager/conf.d/60-ibboot.conf", "ours"},
		{"", "prepare", "udev/rules.d/61-ibboot-keep.rules", keep("ib1") + "\n" + keep("ib1.8010")},
		{"mkdir cmdline.d", "prepare", "cmdline.d/ibboot.conf", "rd.net.timeout.carrier=120"},
		{"echo kept >dhclient.conf", "prepare", "dhclient.conf", "kept\ninterface \"ib1.8010\" { send dhcp-client-identifier 20:01:02; supersede interface-mtu 9000; }"},
		{"mkdir ib0; echo 2 | tee ib0/ifindex >ib0/iflink", "claim ib0", "ip", "link set ib1 name ib1x"},
		{"mkdir ib0; echo 3 >ib0/ifindex; echo 2 >ib0/iflink", "claim ib0", "ip", ""},
		{"echo 2 | tee ib1/ifindex >ib1/iflink", "claim ib1", "ip", ""},
	} {
		cmd := exec.Command("sh", "-c", `mkdir ib1; : >ip >ib1/create_child; echo 0x1002 >ib1/flags; eval "$1"; sh -c "$2" link $3; cat $4`,
			"sh", c.before, script, c.args, c.file)
		cmd.Dir = t.TempDir()
		if got, err := cmd.Output(); err != nil || strings.TrimSpace(string(got)) != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

// The script runs in a folder that stands for a node image with its overlays. It
// must leave the files as they would be had ibboot known the name.
func TestWarewulfScriptFindsTheRegisteredName(t *testing.T) {
	const rules, links = "etc/udev/rules.d/70-persistent-net.rules", "etc/systemd/network/10-ww4-netname-default.link"
	rule := func(address, name string) string {
		return fmt.Sprintf("SUBSYSTEM==\"net\", ACTION==\"add\", ATTR{address}==%q, NAME=%q\n", address, name)
	}
	other := rule("52:54:00:00:00:01", "eth0")
	for _, c := range []struct {
		name, path, overlay string
		child               uint16
		want                string
	}{
		{"by MAC", rules, other + rule("?*"+mac, "fabric0"), 0, "fabric0"},
		{"by GUID", rules, rule("?*"+guid, "ibp59s0") + other, 0, "ibp59s0"},
		{"the name that it has", rules, rule("?*"+mac, "ib0"), 0, "ib0"},
		{"in capitals", rules, rule("?*"+strings.ToUpper(mac), "ib3"), 0, "ib3"},
		{"by a link file", links, "[Match]\nMACAddress=" + mac + "\n[Link]\nName=hsn0\n", 0, "hsn0"},
		{"a child", rules, rule("?*"+mac, "ib2.8010"), 0x10, "ib2"},
		{"no name", rules, other + rule("?*"+mac, ""), 0, ""},
		{"no name that is safe", rules, rule("?*"+mac, "a/b"), 0, ""},
	} {
		link, root := testLink(), t.TempDir()
		link.Child = c.child
		local := strings.NewReplacer(" /etc/", " ./etc/", " /ibboot/", " ./ibboot/")
		for _, f := range append(Prepare("wwid="+mac, Auto, link, anySystem).Files, File{Path: c.path, Text: c.overlay}) {
			if strings.HasPrefix(f.Path, "/warewulf/") {
				f.Text = local.Replace(f.Text)
			}
			path := filepath.Join(root, f.Path)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(f.Text), 0o644)); err != nil {
				t.Fatal(err)
			}
		}
		cmd := exec.Command("sh", "warewulf/init.d/10-ibboot")
		cmd.Dir = root
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", c.name, err, output)
		}
		if c.want == "" {
			if _, err := os.Stat(root + rulesPath); !os.IsNotExist(err) || !strings.Contains(string(output), "no name") {
				t.Errorf("%s: the script says %q, and its rule is not gone: %v", c.name, output, err)
			}
			continue
		}
		link.Parent = c.want
		for _, path := range []string{rulesPath, settingsPath, linkPath} {
			if got, err := os.ReadFile(root + path); err != nil || string(got) != file(t, link, path) {
				t.Errorf("%s: %s holds %s, %v", c.name, path, got, err)
			}
		}
	}
}

func TestTheScriptsCarrierTimeoutWins(t *testing.T) {
	for cmdline, want := range map[string]int{stock: 2, stock + " rd.net.timeout.carrier=5": 0} {
		if got := strings.Count(fmt.Sprint(Prepare(cmdline, Auto, testLink(), anySystem).Files), "=120"); got != want {
			t.Errorf("%q: the files set %d timeouts, want %d", cmdline, got, want)
		}
	}
}

func TestInitrds(t *testing.T) {
	program := filepath.Join(t.TempDir(), "ibboot")
	if err := os.WriteFile(program, []byte("program"), 0o600); err != nil {
		t.Fatal(err)
	}
	if parts, err := Prepare("root=/dev/sda1", Auto, testLink(), anySystem).Initrds(t.Context(), program); parts != nil || err != nil {
		t.Errorf("with nothing to hand over: %v, %v", parts, err)
	}
	// A node image would keep the program in memory for nothing.
	named := Prepare("wwid="+mac, Auto, testLink(), anySystem)
	if parts, err := named.Initrds(t.Context(), program+".absent"); len(parts) != len(named.Files) || err != nil {
		t.Errorf("with no use for the program: %v, %v", parts, err)
	}
	r := Prepare(stock, Auto, testLink(), anySystem)
	want := append(r.Files, File{Path: ipconfigPath, Mode: 0o755, Text: "program"})
	parts, err := r.Initrds(t.Context(), program)
	if err != nil || len(parts) != len(want) {
		t.Fatalf("got %d parts, %v", len(parts), err)
	}
	for i, p := range parts {
		content, err := io.ReadAll(p.File.Reader())
		if got := (File{Path: p.Path, Mode: p.Mode, Mkdir: p.Mkdir, Text: string(content)}); err != nil || got != want[i] {
			t.Errorf("got %+v, %v; want %+v", got, err, want[i])
		}
		if err := p.File.Close(); err != nil {
			t.Error(err)
		}
	}
}
