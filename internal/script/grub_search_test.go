package script

import (
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/env"
)

const memdisk = "normal (memdisk)/grub.cfg\n"

var testNode = env.Node{Links: []env.Link{{MAC: net.HardwareAddr{0, 2, 0xc9, 0xaa, 0, 0x11}, GUID: 0x0002c90300aa0011}}}

func mustParse(t testing.TB, s string) *url.URL {
	u, err := url.Parse(s)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func TestWhereGRUBsConfigIsLookedFor(t *testing.T) {
	// Each place is a URL and its $prefix. A * stands for the node's own name.
	for name, test := range map[string]struct {
		loader string
		build  *sniff.GRUBBuild
		want   string
	}{
		"a prefix": {"tftp://h/efi/g", &sniff.GRUBBuild{Prefix: "/grub"},
			"tftp://h//grub/* (tftp,h)/grub, tftp://h//grub/grub.cfg (tftp,h)/grub, tftp://h/efi/* (tftp,h)/efi, tftp://h/efi/grub.cfg (tftp,h)/efi"},
		"the prefix is the loader's folder": {"tftp://h/grub/g", &sniff.GRUBBuild{Prefix: "/grub/"},
			"tftp://h//grub/* (tftp,h)/grub, tftp://h//grub/grub.cfg (tftp,h)/grub"},
		"an empty prefix": {"tftp://h:6969/g", &sniff.GRUBBuild{}, "tftp://h:6969/* (tftp,h:6969), tftp://h:6969/grub.cfg (tftp,h:6969)"},
		"an empty prefix in a platform's folder": {"http://h/grub/i386-pc/core.0", &sniff.GRUBBuild{},
			"http://h/grub/grub.cfg (http,h)/grub, http://h/grub/i386-pc/grub.cfg (http,h)/grub/i386-pc"},
		"Debian's signed build": {"tftp://h/grub/g", &sniff.GRUBBuild{Prefix: "/grub", Early: memdisk},
			"tftp://h//grub/grub.cfg (tftp,h)/grub, tftp://h//grub/* (tftp,h)/grub"},
		"Red Hat's": {"tftp://h/a/g", &sniff.GRUBBuild{Prefix: "/EFI", OwnFolderFirst: true},
			"tftp://h/a/* (tftp,h)/EFI, tftp://h/a/grub.cfg (tftp,h)/EFI, tftp://h//EFI/* (tftp,h)/EFI, tftp://h//EFI/grub.cfg (tftp,h)/EFI"},
		"Warewulf by HTTP": {"http://u:p@h:9873/efiboot/g?a=b", &sniff.GRUBBuild{Prefix: "/grub", Early: memdisk},
			"http://u:p@h:9873/efiboot/grub.cfg (http,h:9873)/efiboot, http://u:p@h:9873/grub/grub.cfg (http,h:9873)/grub"},
		"a prefix on another server": {"http://u:p@h/g", &sniff.GRUBBuild{Prefix: "(http,other:8080)/x"},
			"http://other:8080/x/grub.cfg (http,other:8080)/x, http://u:p@h/grub.cfg (http,h)"},
		"a prefix by another protocol": {"tftp://[fd00::1]:69/g", &sniff.GRUBBuild{Prefix: "(http)/x"},
			"http://[fd00::1]/x/grub.cfg (http,[fd00::1])/x, tftp://[fd00::1]:69/* (tftp,[fd00::1]:69), tftp://[fd00::1]:69/grub.cfg (tftp,[fd00::1]:69)"},
		"a prefix on a disk": {"http://h/a/g", &sniff.GRUBBuild{Prefix: "(hd0,gpt2)/grub"}, "http://h/a/grub.cfg (http,h)/a"},
		"a Windows server":   {`tftp://h/boot\g`, &sniff.GRUBBuild{}, `tftp://h/boot%5C* (tftp,h)/boot, tftp://h/boot%5Cgrub.cfg (tftp,h)/boot`},
		"a local file":       {"file:///srv/g", &sniff.GRUBBuild{Prefix: "/grub"}, "file:///srv/* , file:///srv/grub.cfg "},
		"an unreadable build": {"tftp://h/g", nil,
			"tftp://h/* (tftp,h), tftp://h/grub.cfg (tftp,h), tftp://h//grub/* (tftp,h)/grub, tftp://h//grub/grub.cfg (tftp,h)/grub"},
		"an unreadable build by HTTP": {"http://h/a/g", nil, "http://h/a/grub.cfg (http,h)/a"},
	} {
		loader := grubLoader{url: mustParse(t, test.loader), known: test.build != nil}
		if loader.known {
			loader.GRUBBuild = *test.build
		}
		var places []string
		for _, c := range loader.configs(testNode) {
			places = append(places, strings.Replace(c.url.String(), "grub.cfg-01-00-02-c9-aa-00-11", "*", 1)+" "+c.prefix)
		}
		if got := strings.Join(places, ", "); got != test.want {
			t.Errorf("%s: got\n%s, want\n%s", name, got, test.want)
		}
	}
}

func TestANodesNamesAreGRUBs(t *testing.T) {
	const mac = "01-00-02-c9-aa-00-11"
	for addr, want := range map[string]string{
		"192.0.2.100/24":   "00010203-0405-0607-0809-0a0b0c0d0e0f " + mac + " C0000264 C000026 C00002 C0000 C000 C00 C0 C",
		"2001:db8::a0/128": "00010203-0405-0607-0809-0a0b0c0d0e0f " + mac + " 2001-db8-0-0-0-0-0-a0",
	} {
		link := testNode.Links[0]
		link.Address.Prefix = netip.MustParsePrefix(addr)
		link.DHCP.Options = map[uint8][]byte{97: {0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}}
		if got := strings.Join(nodeSuffixes(env.Node{Links: []env.Link{link}}), " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestWhereShimsSecondStageIsLookedFor(t *testing.T) {
	for _, test := range []struct{ shim, arch, want string }{
		{"tftp://h/a/shim.efi", "amd64", "tftp://h/a/grubx64.efi tftp://h/a/grub.efi tftp://h/grubx64.efi tftp://h/grub.efi"},
		{"tftp://h//shim.efi", "arm64", "tftp://h//grubaa64.efi tftp://h//grub.efi"},
		{"http://h/a/shim.efi", "amd64", "http://h/a/grubx64.efi http://h/a/grub.efi"},
	} {
		var got []string
		for _, u := range secondStages(mustParse(t, test.shim), test.arch) {
			got = append(got, u.String())
		}
		if !slices.Equal(got, strings.Fields(test.want)) {
			t.Errorf("%s: got %s", test.shim, got)
		}
	}
}

// Whatever a binary holds, no node is named to an HTTP server, the loader's
// password stays with its server, and no local file is read.
func FuzzPrefix(f *testing.F) {
	for _, prefix := range []string{"", "/grub", "(http,h:80)/a", "(pxe)", "(,gpt1)/", "(", "(file)/etc"} {
		f.Add(prefix, memdisk, true)
	}
	f.Fuzz(func(t *testing.T, prefix, early string, ownFirst bool) {
		for _, from := range []string{"tftp://h/a/g", "http://u:p@h/a/g"} {
			loader := grubLoader{sniff.GRUBBuild{Prefix: prefix, Early: early, OwnFolderFirst: ownFirst}, true, mustParse(t, from)}
			for _, c := range loader.configs(testNode) {
				if byHTTP(c.url) && c.perNode || c.url.User != nil && c.url.Host != "h" || !byHTTP(c.url) && c.url.Scheme != "tftp" {
					t.Errorf("%s leads to %s", from, c.url)
				}
			}
		}
	})
}
