package grub_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub"
	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
)

func binary(dialect, prefix, early string, memdisk map[string]string) string {
	var disk []byte
	if memdisk != nil {
		disk = grubtest.Tar(memdisk)
	}
	return string(sample.GRUBWith(code(dialect), prefix, early, disk))
}

// The lab checks the same results against the real GRUB.
func TestLoaderCases(t *testing.T) {
	for _, dialect := range []string{"upstream", "debian13", "rhel9"} {
		for _, c := range grubtest.LoaderCases {
			r := grubtest.NewRig(c.Files())
			err := r.RunLoader(t.Context(), grubtest.LoaderPath, binary(dialect, c.Prefix, c.Early, c.Memdisk))
			if got, want := r.Result(err), c.WantOf(grubtest.Dialect(dialect)); got != want {
				t.Errorf("%s, as %s:\ngot  %s\nwant %s\n%v", c.Name, dialect, got, want, err)
			}
		}
	}
}

// search returns what a binary at a URL asks a server for that has nothing.
func search(t *testing.T, location string, l grub.Loader) (requests []string, err error) {
	r := grubtest.NewRig(map[string]string{})
	r.Node.Links[0].Address = env.Address{} // which leaves the name with the MAC
	r.Files["g"], r.Files["a/g"], r.Files["a/i386-pc/g"] = "", "", ""
	err = r.RunFrom(t.Context(), location, func(f *payload.File) error {
		l.URL = f.URL
		return grub.RunLoader(t.Context(), r.Env, l)
	})
	return r.Requests, err
}

func TestWhereABinaryLooks(t *testing.T) {
	// H stands for the server, and * for the node's own name.
	for _, c := range []struct{ dialect, loader, prefix, want string }{
		{"upstream", "tftp://H/a/g", "/grub/", "tftp://H//grub/* tftp://H//grub/grub.cfg"},
		{"upstream2.04", "tftp://H/a/g", "/grub", "tftp://H//grub/grub.cfg"},
		{"rhel7", "tftp://H/a/g", "/EFI", "tftp://H/a/* tftp://H/a/grub.cfg tftp://H//EFI/* tftp://H//EFI/grub.cfg"},
		{"rhel9", "tftp://H//a/g", "/a", "tftp://H//a/* tftp://H//a/grub.cfg"},
		{"upstream", "tftp://H:6969/g", "", "tftp://H:6969//* tftp://H:6969//grub.cfg"},
		{"upstream", "http://H/a/i386-pc/g", "", "http://H/a/grub.cfg"},
		{"rhel9", "http://u:p@H:81/a/g?b", "(http,other:8080)/x", "http://u:p@H:81/a/grub.cfg http://other:8080/x/grub.cfg"},
		{"upstream", "tftp://[fd00::1]:69/g", "(http)/x", "http://[fd00::1]/x/grub.cfg"},
		{"upstream", "tftp://192.0.2.2/g", "(pxe)/x", "tftp://192.0.2.2//x/grub.cfg"},
		{"upstream", "file:///a/g", "/grub", "file:///a/grub/* file:///a/grub/grub.cfg"},
	} {
		asked, err := search(t, strings.Replace(c.loader, "H", grubtest.Server, 1), grub.Loader{GRUBBuild: sniff.GRUBBuild{Prefix: c.prefix}, Dialect: grubtest.Dialect(c.dialect)})
		got := strings.NewReplacer("grub.cfg-01-00-02-c9-aa-00-11", "*", grubtest.Server, "H").Replace(strings.Join(asked, " "))
		if none, ok := errors.AsType[*grub.NoConfigError](err); got != c.want || !ok || len(none.Tried) != len(asked) {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
	for _, prefix := range []string{"(hd0,gpt2)/grub", "(,gpt2)/grub"} {
		if asked, err := search(t, "tftp://h/g", grub.Loader{GRUBBuild: sniff.GRUBBuild{Prefix: prefix}}); !errors.Is(err, env.ErrLocalDisk) || asked != nil {
			t.Errorf("%s: asked for %q, %v", prefix, asked, err)
		}
	}
}

func TestANodesNamesAreGRUBs(t *testing.T) {
	const start = "00010203-0405-0607-0809-0a0b0c0d0e0f 01-00-02-c9-aa-00-11 "
	for addr, want := range map[string]string{
		"192.0.2.100/24":   start + "C0000264 C000026 C00002 C0000 C000 C00 C0 C",
		"2001:db8::a0/128": start + "2001-db8-0-0-0-0-0-a0",
	} {
		node := newRig("").Node
		node.Links[0].Address.Prefix = netip.MustParsePrefix(addr)
		node.Links[0].DHCP.Options[97] = []byte{0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
		if got := strings.ReplaceAll(strings.Join(slices.Concat(grub.NodeNames(node), grub.NetworkNames(node)), " "), "grub.cfg-", ""); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// Whatever the prefix, no node is named to a web server, the loader's password stays
// with its server, and no local file is read.
func FuzzPrefix(f *testing.F) {
	for _, prefix := range []string{"", "/grub", "(http,h:80)/a", "(pxe)", "(,gpt1)/", "(", "(file)/etc", "(host)/etc", "(memdisk)/"} {
		f.Add(prefix)
	}
	f.Fuzz(func(t *testing.T, prefix string) {
		for _, from := range []string{"tftp://h/a/g", "http://u:p@h/a/g"} {
			asked, err := search(t, from, grub.Loader{GRUBBuild: sniff.GRUBBuild{Prefix: prefix}, Dialect: grubtest.Dialect("rhel9")})
			for _, u := range asked {
				byHTTP := strings.HasPrefix(u, "http")
				if err == nil || byHTTP && strings.Contains(u, "grub.cfg-01-00") || !byHTTP && !strings.HasPrefix(u, "tftp:") ||
					strings.HasPrefix(u, "http://u:p@") && !strings.HasPrefix(u, "http://u:p@h/") {
					t.Errorf("%s leads to %s, %v", from, u, err)
				}
			}
		}
	})
}

const toMemdisk = "normal (memdisk)/grub.cfg\n"

func TestAnUnsignedBinaryOnlyPicksAConfig(t *testing.T) {
	errUnsigned := errors.New("it has no signature")
	const signed = "linux /k0 signed\nboot"
	for _, c := range []struct {
		early, inside, config string
		boots                 bool
	}{
		{"serial\nterminal_output serial\n", "", signed, true},
		{toMemdisk, "if [ -e $prefix/x ]; then source $prefix/x; else source $prefix/grub.cfg; fi", signed, true},
		{"set v=1\n", "", signed, false},
		{"v=1\n", "", signed, false},
		{"source /part\n", "", signed, false},
		{toMemdisk, "v=1; source $prefix/grub.cfg", signed, false},
		{toMemdisk, "for v in 1; do source $prefix/grub.cfg; done", signed, false},
		{toMemdisk, "function f { true; }\nsource $prefix/grub.cfg", signed, false},
		{toMemdisk, "source /part; source $prefix/grub.cfg", signed, false},
		{toMemdisk, "menuentry E { true; }; source $prefix/grub.cfg", signed, false},
		{"", "", "linux (memdisk)/kernel; boot", false},
		{"", "v=1", "source (memdisk)/grub.cfg\n" + signed, false},
	} {
		r := newRig(c.config)
		r.Files["part"], r.Locked, r.Unsigned = "debug=1", true, errUnsigned
		err := r.RunLoader(t.Context(), "g", binary("upstream", "/grub", c.early, map[string]string{"grub.cfg": c.inside, "kernel": string(sample.BzImage())}))
		if (r.Booted != "") != c.boots || !c.boots && !errors.Is(err, errUnsigned) {
			t.Errorf("%+v: %v, and booted %q", c, err, r.Booted)
		}
	}
}

func TestAKernelOnTheMemdisk(t *testing.T) {
	r := newRig("")
	inside := map[string]string{"grub.cfg": "linux /kernel a; initrd /initrd (tftp)/i0; boot", "kernel": string(sample.BzImage()), "initrd": "x"}
	if err := r.RunLoader(t.Context(), "g", binary("upstream", "(memdisk)/", "", inside)); r.Result(err) != "kernel initrd i0 | BOOT_IMAGE=/kernel a" {
		t.Errorf("%v, and booted %q", err, r.Booted)
	}
}

func TestABinaryDoesNotGoOnToTheConfigForAllNodes(t *testing.T) {
	for want, b := range map[string]string{
		"is not tar, cpio, FAT or SquashFS": string(sample.GRUBWith("", "/grub", "configfile (memdisk)/grub.cfg\n", make([]byte, 2048))),
		"grub.cfg-C0000264":                 binary("upstream", "/grub", "", nil),
		"/node":                             binary("upstream", "/grub", "configfile /node\n", nil),
	} {
		r := newRig("linux /k0; boot")
		r.Errors = map[string]error{"grub/grub.cfg-C0000264": fetch.ErrTimedOut, "node": fetch.ErrTimedOut}
		if err := r.RunLoader(t.Context(), "g", b); !strings.Contains(fmt.Sprint(err), want) || r.Booted != "" {
			t.Errorf("%v, and booted %q; want %q", err, r.Booted, want)
		}
	}
}
