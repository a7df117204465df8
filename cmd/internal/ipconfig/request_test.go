package ipconfig

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
)

func TestParseArgs(t *testing.T) {
	for args, want := range map[string]string{
		"":                          "ib0 dhcp 0s",
		"-t 2 ":                     "ib0 dhcp 2s",
		"-t 15 ib1":                 "ib1 dhcp 15s",
		"-t 3 -c both -d ib0.8010":  "ib0.8010 both 3s",
		"-t 3 -d dhcp6":             "ib0 dhcp6 3s",
		"-d :::::ib1:dhcp":          "ib1 dhcp 0s",
		"-d ::::n1:BOOTIF":          "ib0 dhcp 0s",
		"-d 192.0.2.7:::24::ib1:on": "ib1 on 0s",
		"-d 192.0.2.7:192.0.2.1:0.0.0.0:255.255.255.0::ib1:": "ib1 none 0s 192.0.2.7/24",
		"-d [2001:db8::7]:::64:n1:ib1:none":                  "ib1 none 0s 2001:db8::7/64",
		"-d 192.0.2.7:::::ib1:none":                          "192.0.2.7 lacks its subnet's length",
		"ib0 ib1":                                            "only one interface",
		"-n":                                                 "flag provided but not defined: -n",
	} {
		r, err := parseArgs(strings.Split(args, " "), "ib0")
		got := fmt.Sprint(r.device, " ", r.method, " ", r.timeout)
		if r.static != nil {
			got += " " + r.static.Addr.String()
		}
		if err == nil && got != want || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %q, %v; want %q", args, got, err, want)
		}
	}
}

func FuzzParseArgs(f *testing.F) {
	f.Add("192.0.2.7:192.0.2.1::24:n1:ib0:none:192.0.2.53")
	f.Add("[2001:db8::7]:::64:::")
	f.Fuzz(func(t *testing.T, spec string) {
		r, err := parseArgs([]string{"-d", spec}, "ib0")
		if err == nil && r.static != nil && !strings.HasPrefix(describe(r, r.static), "DEVICE='") || err == nil && r.device == "" {
			t.Errorf("%q gives %+v", spec, r)
		}
	})
}

func TestParseIdentity(t *testing.T) {
	for line, want := range map[string]string{
		"ib0 20:01:02 7c:fe:90:29:26:52\n": "ib0 20:01:02 7c:fe:90:29:26:52 200102",
		"ib0 20:01:02\n":                   "ib0 rfc4390 00:00:00:00:00:00 200102",
	} {
		device, id, err := parseIdentity(line)
		if got := fmt.Sprintf("%s %s %s %x", device, string(id.Scheme), id.MAC, id.ID); err != nil || got != want {
			t.Errorf("%q: got %q, %v", line, got, err)
		}
	}
	for _, line := range []string{"", "ib0 x", "ib0 20:01 x"} {
		if _, _, err := parseIdentity(line); err == nil {
			t.Errorf("%q was accepted", line)
		}
	}
}

func TestShellReadsTheLeaseAsText(t *testing.T) {
	lease, err := dhcp.ParseStatic("192.0.2.7/23,192.0.2.1,192.0.2.53")
	if err != nil {
		t.Fatal(err)
	}
	lease.Server = netip.MustParseAddr("192.0.2.2")
	lease.Options = map[int][]byte{17: []byte("/a'; echo $(echo b) '\x00")}
	script := describe(request{device: "ib0"}, lease) +
		`echo "$DEVICE $IPV4ADDR $IPV4NETMASK $IPV4BROADCAST $IPV4GATEWAY $IPV4DNS0 $IPV4DNS1 $ROOTSERVER $ROOTPATH"`
	const want = "ib0 192.0.2.7 255.255.254.0 192.0.3.255 192.0.2.1 192.0.2.53 0.0.0.0 192.0.2.2 /a'; echo $(echo b) '\n"
	if got, err := exec.Command("sh", "-c", script).Output(); err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}
