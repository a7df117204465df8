package ibboot_test

import (
	"strings"
	"testing"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/lab/fixture"
)

func TestEveryFormatSeesTheSameSettings(t *testing.T) {
	configs := map[string]string{
		"#!ipxe\nchain vmlinuz a=${12},${hostname},${serial},${pkey},${ip}/${netmask}": "n001,n001,S1,0x8010,10.0.0.5/255.255.0.0",
		"net_get_dhcp_option h $net_default_interface 12 string\nsmbios -t 1 -s 7 --set s\n" +
			"linux /vmlinuz a=$h,$net_default_hostname,$s,$net_default_pkey,$net_pxe_ip\nboot": "n001,n001,S1,0x8010,10.0.0.5",
		"DEFAULT a\nLABEL a\n KERNEL /vmlinuz\n SYSAPPEND 0x81": "ip=10.0.0.5:127.0.0.1:10.0.0.1:255.255.0.0 SYSSERIAL=S1",
	}
	for _, settings := range []string{
		"hostname=n001 serial=S1 pkey=0x8010 ip=10.0.0.5 netmask=255.255.0.0 gateway=10.0.0.1",
		"12:hex=6e:30:30:31 smbios/1.7.0=S1 net0/pkey:hex=80:10 1=255.255.0.0 netX/ip=10.0.0.5 3:hex=0a:00:00:01",
	} {
		q := ibboot.Question{Settings: strings.Fields(settings)}
		for config, want := range configs {
			q.BootFile = serve(t, map[string]string{"/s": config}) + "/s"
			if r, console, err := plan(t, ibboot.Config{}, q); err != nil || !strings.HasSuffix(r.Cmdline, want) {
				t.Errorf("%s, with %q: %+v, %v; want %q\n%s", settings, config, r, err, want, console)
			}
		}
		r := judge(t, ibboot.Config{Handoff: "static"}, q, "root=nfs:head:/n", soundInitrd(t, fixture.Files{}))
		if want := "ip=10.0.0.5::10.0.0.1:255.255.0.0:n001:ib0.8010:"; !strings.Contains(r.Handoff.Cmdline, want) {
			t.Errorf("%s: the hand-over gives %q, want %q", settings, r.Handoff.Cmdline, want)
		}
	}
}

func TestAConfigsOwnOutputIsNoWarning(t *testing.T) {
	for _, config := range []string{
		"#!ipxe\necho warning: Friday\nchain vmlinuz root=/dev/sda1\n",
		"echo warning: Friday\nlinux /vmlinuz root=/dev/sda1\nboot\n",
		"SAY warning: Friday\nDEFAULT a\nLABEL a\n KERNEL /vmlinuz\n APPEND root=/dev/sda1\n",
	} {
		var level ibboot.Level
		cfg := ibboot.Config{Events: func(e ibboot.Event) {
			if e.Text == "warning: Friday" {
				level = e.Level
			}
		}}
		r, err := ibboot.Plan(t.Context(), cfg, ibboot.Question{BootFile: serve(t, map[string]string{"/s": config}) + "/s", Arch: "amd64"})
		if err != nil || len(r.Warnings) > 0 || level != ibboot.LevelOutput {
			t.Errorf("%q: %+v, %v, at the level %q", config, r, err, level)
		}
	}
}
