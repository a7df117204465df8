package script

import (
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/script/env"
)

var testNode = env.Node{Links: []env.Link{{MAC: net.HardwareAddr{0, 2, 0xc9, 0xaa, 0, 0x11}, GUID: 0x0002c90300aa0011}}}

func mustParse(t testing.TB, s string) *url.URL {
	u, err := url.Parse(s)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

// A grub.cfg that a known build does not read is never among these.
func TestWhereElseGRUBsConfigIsLookedFor(t *testing.T) {
	// A * stands for the node's own name.
	for name, test := range map[string]struct{ loader, tried, want string }{
		"Debian's signed build":       {"tftp://h/efi/g", "tftp://h//grub/grub.cfg", "tftp://h//grub/* tftp://h/efi/*"},
		"one folder":                  {"tftp://h/grub/g", "tftp://h//grub/grub.cfg", "tftp://h//grub/*"},
		"by HTTP":                     {"http://h/efi/g", "http://h/grub/grub.cfg", ""},
		"Warewulf":                    {"tftp://h/warewulf/g", "tftp://h//grub/grub.cfg", "tftp://h//grub/* tftp://h/warewulf/* tftp://h/warewulf/grub.cfg"},
		"a local file":                {"file:///srv/g", "file:///srv/grub/grub.cfg", "file:///srv/grub/* file:///srv/* file:///srv/grub.cfg"},
		"an unreadable build":         {"tftp://h/g", "", "tftp://h/* tftp://h/grub.cfg tftp://h//grub/* tftp://h//grub/grub.cfg"},
		"an unreadable build by HTTP": {"http://u:p@h/a/g?b", "", "http://u:p@h/a/grub.cfg"},
	} {
		var tried []*url.URL
		if test.tried != "" {
			tried = append(tried, mustParse(t, test.tried))
		}
		var places []string
		for _, u := range guesses(mustParse(t, test.loader), tried != nil, tried, testNode) {
			places = append(places, strings.Replace(u.String(), "grub.cfg-01-00-02-c9-aa-00-11", "*", 1))
		}
		if got := strings.Join(places, " "); got != test.want {
			t.Errorf("%s: got\n%s, want\n%s", name, got, test.want)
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
