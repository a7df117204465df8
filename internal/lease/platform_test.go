package lease

import "testing"

func TestParsePlatform(t *testing.T) {
	const refused = "refused"
	for _, test := range []struct{ option, arch, want string }{
		{"", "amd64", ""}, {"Auto", "amd64", ""}, {"pcbios", "amd64", "pcbios"}, {"EFI", "amd64", "efi"}, {"uefi", "amd64", refused},
		{"", "arm64", "efi"}, {"efi", "arm64", "efi"}, {"pcbios", "arm64", refused},
	} {
		got, err := ParsePlatform(test.option, test.arch)
		if err != nil {
			got = refused
		}
		if got != test.want {
			t.Errorf("%q on %s gives %q, %v; want %q", test.option, test.arch, got, err, test.want)
		}
	}
}
