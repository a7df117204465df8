package handoff

import (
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
	for _, f := range link.files(true) {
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
	const match = "match-device=interface-name:ib1.8010\nipv4.dhcp-client-id=20:01:02\n"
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
	script := strings.NewReplacer("/sys/class/net", ".", "/etc/", "./", "/usr/sbin/", "./", "ip link", "echo >ip link").Replace(file(t, link, "/ibboot/link"))
	for _, c := range []struct{ before, args, file, want string }{
		{"", "prepare", "ib1/create_child", "0x8010"},
		{"", "prepare", "ib1/flags", "4099"},
		{"mkdir ib1.8010", "prepare", "ib1.8010/mode", "connected"},
		{"mkdir ib1.8010", "prepare", "ib1.8010/mtu", "9000"},
		{"mkdir ib1.8010", "prepare", "ib1/create_child", ""},
		{"ln -s /bin/sh NetworkManager", "prepare", "ib1/create_child", ""},
		{"mkdir cmdline.d", "prepare", "cmdline.d/ibboot.conf", "rd.net.timeout.carrier=120"},
		{"echo kept >dhclient.conf", "prepare", "dhclient.conf", "kept\ninterface \"ib1.8010\" { send dhcp-client-identifier 20:01:02; }"},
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

func TestTheScriptsCarrierTimeoutWins(t *testing.T) {
	for cmdline, want := range map[string]int{stock: 2, stock + " rd.net.timeout.carrier=5": 0} {
		if got := strings.Count(fmt.Sprint(Plan(cmdline, Auto, testLink()).Files), "=120"); got != want {
			t.Errorf("%q: the files set %d timeouts, want %d", cmdline, got, want)
		}
	}
}

func TestInitrds(t *testing.T) {
	program := filepath.Join(t.TempDir(), "ibboot")
	if err := os.WriteFile(program, []byte("program"), 0o600); err != nil {
		t.Fatal(err)
	}
	if parts, err := Plan("ro", Auto, testLink()).Initrds(t.Context(), program); parts != nil || err != nil {
		t.Errorf("with nothing to hand over: %v, %v", parts, err)
	}
	r := Plan(stock, Auto, testLink())
	want := append(r.Files, File{Path: ProgramPath, Mode: 0o755, Text: "program"})
	parts, err := r.Initrds(t.Context(), program)
	if err != nil || len(parts) != len(want) {
		t.Fatalf("got %d parts, %v", len(parts), err)
	}
	for i, p := range parts {
		content, err := io.ReadAll(p.File.Reader())
		if got := (File{p.Path, p.Mode, p.Mkdir, string(content)}); err != nil || got != want[i] {
			t.Errorf("got %+v, %v; want %+v", got, err, want[i])
		}
		if err := p.File.Close(); err != nil {
			t.Error(err)
		}
	}
}
