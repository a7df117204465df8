package grub_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub"
	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
	"github.com/ibboot/ibboot/internal/script/smbios"
)

const hostName, rootPath = 12, 17

func passing(lines, words string) *grubtest.Rig {
	return newRig(lines + "\nlinux /k0 " + words + "\nboot")
}

const booted = "k0 | BOOT_IMAGE=/k0 "

func TestVariablesOfTheFabric(t *testing.T) {
	r := passing("net_get_dhcp_option n efinet0 224 number; net_get_dhcp_option x efinet0 224 hex",
		"g=$net_default_guid p=$net_default_pkey s=$net_default_switch_name:$net_default_switch_port "+
			"l=$net_default_lid h=$net_efinet0_hostname i=$net_default_interface $grub_cpu-$grub_platform n=$n x=$x")
	link := &r.Node.Links[0]
	link.GUID, link.PKey, link.SwitchName, link.SwitchPort = 0x0002c90300aa0011, 0x8010, "leaf7", 12
	link.DHCP.Options[hostName], link.DHCP.Options[224] = []byte("n001\x00"), []byte{1, 2}
	r.Node.Arch, r.Node.Platform, r.Node.Links[0].LID = "arm64", env.EFI, 5
	wantResult(t, r, booted+"g=00:02:c9:03:00:aa:00:11 p=0x8010 s=leaf7:12 l=5 h=n001 i=efinet0 arm64-efi n=258 x=0102")
}

func TestVariablesOfTheLease(t *testing.T) {
	const vendorClass, clientID, uuid = 60, 61, 97
	r := passing("net_pxe_clientuuid=changed; unset net_pxe_clientid; net_pxe_ip=192.0.2.7",
		"u=$net_pxe_clientuuid c=$net_pxe_clientid v=$net_efinet0_vendor_class_identifier n=$net_pxe_dhcp_server_name "+
			"f=$net_efinet0_boot_file s=$net_default_server i=$net_default_ip")
	reply := &r.Node.Links[0].DHCP
	reply.ServerName, reply.BootFile = "head", "http://192.0.2.2/efi/grub.efi"
	reply.Options = map[uint8][]byte{vendorClass: []byte("HTTPClient"), clientID: []byte("n1"), uuid: {0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}}
	wantResult(t, r, booted+"u=00010203-0405-0607-0809-0a0b0c0d0e0f c=n1 v=HTTPClient n=head f=/efi/grub.efi s=192.0.2.2 i=192.0.2.7")
}

func TestSMBIOS(t *testing.T) {
	const table = "\x01\x18\x00\x01\x01\x02\x00\x00" + "\x33\x22\x11\x00\x55\x44\x77\x66\x88\x99\xaa\xbb\xcc\xdd\xee\xff" + "Acme\x00Big: One\x00\x00" +
		"\x03\x09\x00\x03\x00\x00\x00\x00\x01" + "rack 7\x00\x00" + "\x03\x09\x01\x03\x00\x00\x00\x00\x01" + "second\x00\x00"
	for options, want := range map[string]string{
		"--type 3 --get-string 8":  "rack%207",
		"-t 3 -m 2 -s 8":           "second",
		"--handle 0x301 -s 8":      "second",
		"-t 1 -s 5 --linux":        "BigOne",
		"-t 1 -u 8":                "00112233-4455-6677-8899-aabbccddeeff",
		"-t 1 -w 2":                "256",
		"-t 1 -q 16":               "18441921395520346504",
		"-t 1 -s 6":                "unset",
		"-t 1 -d 22":               "unset",
		"-t 9 -b 0":                "unset",
		"-t 1 -b 0 --get-word 0":   "unset",
		"--type 2 --get-string 07": "given",
	} {
		r := passing("v=unset; smbios --set v "+options, "v=$v")
		r.Node.Sys, r.Node.SMBIOS = fstest.MapFS{smbios.TableFile: {Data: []byte(table)}}, map[string]string{"board-serial": "given"}
		wantResult(t, r, booted+"v="+want)
	}
}

func TestPaths(t *testing.T) {
	const tftp, http = "tftp://192.0.2.1:6969/grub/grub.cfg", "http://me:pw@192.0.2.1:81/efi/grub.cfg?node=1"
	for _, c := range [][3]string{
		{tftp, "/a//b?c#d", "tftp://192.0.2.1:6969//a/b%3Fc%23d"},
		{tftp, "a", "tftp://192.0.2.1:6969/a"},
		{tftp, "$prefix/a", "tftp://192.0.2.1:6969//grub/a"},
		{tftp, "(pxe:192.0.2.2)a", "tftp://192.0.2.2/a"},
		{tftp, "(http)/a#sha256=00", "http://192.0.2.1/a#sha256=00"},
		{tftp, "'(https,head:8443)/a b?c=%41&d#e'", "https://head:8443/a%20b?c=%41&d%23e"},
		{tftp, "(http,2001:db8::1)/a", "http://[2001:db8::1]/a"},
		{tftp, "(http,[2001:db8::1]:81)a", "http://[2001:db8::1]:81/a"},
		{http, "/a", "http://me:pw@192.0.2.1:81/a"},
		{http, "a", "http://me:pw@192.0.2.1:81/efi/a"},
		{http, "$cmdpath/a", "http://me:pw@192.0.2.1:81/efi/a"},
		{http, "(http,192.0.2.1)/a", "http://192.0.2.1/a"},
		{http, "(tftp)a", "tftp://192.0.2.1/a"},
		{"file:///srv/tftp/grub/grub.cfg", "/a", "file:///srv/tftp/a"},
		{"file:///srv/tftp/grub/grub.cfg", "$config_directory/a", "file:///srv/tftp/grub/a"},
		{"file:///srv/site.cfg", "a", "file:///srv/a"},
		{tftp, "(host)/etc/passwd", ""},
	} {
		config := "linux " + c[1]
		r := grubtest.NewRig(map[string]string{"grub/grub.cfg": config, "efi/grub.cfg": config, "srv/tftp/grub/grub.cfg": config, "srv/site.cfg": config})
		err := r.RunFrom(t.Context(), c[0], func(f *payload.File) error { return grub.RunConfig(t.Context(), r.Env, f, r.Dialect) })
		if got := strings.Join(r.Requests, " "); got != c[2] {
			t.Errorf("%s from %s is %q, want %q (%v)", c[1], c[0], got, c[2], err)
		}
	}
}

func TestAFileInTheInitramfs(t *testing.T) {
	r := newRig("linux /k0; initrd /i0 newc:etc/site/key:(http)/i1; boot")
	wantResult(t, r, "k0 i0 i1 | BOOT_IMAGE=/k0")
	if got := r.Entry.Initrds[1]; got.Path != "/etc/site/key" || got.Mkdir >= 0 {
		t.Errorf("got %+v", got)
	}
}

// outside returns a Rig in which $h is a host name and $p a root path.
func outside(value string, locked bool, config string) *grubtest.Rig {
	r := newRig(`h="$net_default_hostname"; p="$net_default_rootpath"` + "\n" + config)
	options := r.Node.Links[0].DHCP.Options
	options[hostName], options[rootPath], r.Locked = []byte(value), []byte(value), locked
	return r
}

func TestOutsideValues(t *testing.T) {
	const refused = ""
	for _, c := range []struct{ value, config, open, locked string }{
		{"n1", "linux /k0 h=$h", "h=n1", "h=n1"},
		{"n1", `linux /k0 "t=rack $h"`, `"t=rack n1"`, `"t=rack n1"`},
		{"a init=/x", "linux /k0 h=$h", "h=a%20init=/x", refused},
		{"a init=/x", "linux /k0 p=$p", "p=a%20init=/x", refused},
		{"a init=/x", "linux /k0 $p", "a init=/x", refused},
		{"single", "linux /k0 $h", refused, refused},
		{"single", "function f { linux /k0 $1; }; f $h", refused, refused},
		{"single", "regexp -s v '(.*)' $h; linux /k0 $v", refused, refused},
		{"single", "tr -s v a b $h; linux /k0 $v", refused, refused},
		{"n1", "eval linux /k0 h=$h", "h=n1", refused},
		{"a;reboot", "eval true $h; linux /k0 x", refused, refused},
		{"true", "$h; linux /k0 x", "x", refused},
		{"v=1", "set $h; linux /k0 x", "x", refused},
		{"=", `if [ -n "$h" -a b ]; then linux /k0 x; fi`, "x", "x"},
		{"--set=v", `v=x; regexp "$h" a; linux /k0 $v`, "x", "x"},
		{"n1", "timeout=0; default=$h; menuentry n1 { linux /k0 x; }", "x", refused},
		{"1", "timeout=0; fallback=$h; menuentry a { false; }; menuentry n1 { linux /k0 x; }", "x", refused},
		{"n1", "linux /k0 x; initrd newc:$h:/i0; linux /k0 x", "x", refused},
	} {
		for locked, want := range map[bool]string{false: c.open, true: c.locked} {
			r := outside(c.value, locked, c.config+"\nboot")
			if err := r.Run(t.Context()); want == refused && !errors.Is(err, env.ErrOutsideValue) || want != refused && r.Booted != booted+want {
				t.Errorf("%q with %q, locked %v: booted %q, want %q (%v)", c.config, c.value, locked, r.Booted, want, err)
			}
		}
	}
}

// A label of any bytes stays within its argument, and within its part of a URL.
func FuzzOutsideValue(f *testing.F) {
	for _, seed := range []string{"n1", "To Be Filled", `a" init=/x "`, "a&b=c#sha256=0", "\xa0x\n", `\`, "%zz"} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, value string, locked bool) {
		r := outside(value, locked, "linux (http)/k0?tag=$h a=1 h=$h z=2; boot")
		err := r.Run(t.Context())
		if err != nil && (locked && errors.Is(err, env.ErrOutsideValue) || len(value) > 1<<10) {
			return
		}
		var names []string
		for _, arg := range cmdline.Split(r.Entry.Cmdline) {
			name, _ := arg.Cut()
			names = append(names, name)
		}
		if err != nil || !slices.Equal(names, []string{"BOOT_IMAGE", "a", "h", "z"}) || strings.ContainsAny(r.Requests[0], "&# ") {
			t.Errorf("%v: %q from %q", err, r.Entry.Cmdline, r.Requests)
		}
	})
}
