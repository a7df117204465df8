package pxelinux

import (
	"testing"
	"testing/fstest"
)

const pick = "default pick\n" + two + "label pick\n"

var moduleConfigs = []example{
	{"whichsys.c32", pick + "com32 whichsys.c32\nappend -iso- a -pxe- b net -sys- a\n", bootsB + " net"},
	{"whichsys.c32 to another module", pick + "com32 whichsys\nappend -pxe- config more os\n", "os/kc |"},
	{"ifcpu.c32", pick + "com32 ifcpu.c32\nappend debug 64 pae smp -- b -- a\n", bootsB},
	{"IPAPPEND does not reach a module", "ipappend 2\ndefault m\nlabel m\nconfig more\n", "kc |"},
	{"a module's labels are the prompt's", "default menu.c32 ~ more\nlabel pick\nkernel ifcpu64.c32\nappend c\n", "c |"},
	{"the last initrd= of linux.c32", "default linux.c32 k initrd=i initrd=j\n", "k j | initrd=i initrd=j"},
	{"a module with a digest", "default menu.c32#sha256=00\n" + two, bootsA},
}

func TestIfCPU(t *testing.T) {
	for _, c := range []struct{ test, flags, inPackage, want string }{
		{"hvm", ",0001,0085", "", bootsA},
		{"hvm", ",00C2,0100", "", bootsA},
		{"hvm", ",009F", "", bootsB},
		{"hypervisor", ",009F", "", bootsA},
		{"hypervisor hvm", ",0085", "", bootsB},
		{"multicore", "", "0-7", bootsA},
		{"multicore", "", "0-1", bootsB},
	} {
		s := serve(pick + "com32 ifcpu.c32\nappend " + c.test + " -- a -- b\n")
		s.sys = fstest.MapFS{
			cpuFolder + "modalias":                           {Data: []byte("cpu:type:x86,ven0000fam0006mod0085:feature:" + c.flags + "\n")},
			cpuFolder + "cpu0/topology/core_siblings_list":   {Data: []byte(c.inPackage)},
			cpuFolder + "cpu0/topology/thread_siblings_list": {Data: []byte("0-1")},
		}
		if got, err := s.boot(t, start{}); err != nil || got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
	if got, err := bootConfig(t, pick+"com32 ifcpu.c32\nappend hvm -- a -- b\n"); err == nil {
		t.Errorf("with an unknown processor: got %q", got)
	}
}

func TestPxechn(t *testing.T) {
	const second = "tftp://192.0.2.2/"
	for _, c := range []struct{ args, config, want string }{
		{"192.0.2.2::site/pxelinux.0", second + "site/pxelinux.cfg/default", second + "site/k " + second + "i"},
		{"-r 192.0.2.2::pxelinux.0", second + "pxelinux.cfg/default", second + "k " + second + "i"},
		{`192.0.2.2::site\pxelinux.0`, second + "site%5Cpxelinux.cfg/default", second + "site%5Ck " + second + "i"},
		{"site/pxelinux.0", root + "site/pxelinux.cfg/default", "site/k i"},
		{"pxelinux.0 -c n1 -t 9 -pos/", root + "os/n1", "os/k i"},
		{"pxelinux.0 -o 0xd1.s=n1", root + "n1", "k i"},
		{"http://192.0.2.2/a/lpxelinux.0", "http://192.0.2.2/a/pxelinux.cfg/default", "http://192.0.2.2/a/k " + second + "i"},
	} {
		s := &server{files: map[string]string{
			root + "bios/pxelinux.cfg/default": "default on\nlabel on\ncom32 pxechn.c32\nappend " + c.args,
			c.config:                           "default k initrd=::i",
		}}
		if got, err := s.boot(t, start{url: parseURL(t, root+"bios/pxelinux.0")}); err != nil || got != c.want+" | initrd=::i" {
			t.Errorf("%s: got %q, %v", c.args, got, err)
		}
	}
}
