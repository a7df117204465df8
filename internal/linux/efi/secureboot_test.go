package efi

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

func TestSecureBootIsOnUnlessItIsKnownToBeOff(t *testing.T) {
	type values = map[string]string
	x86 := func(finding string) values {
		return values{"firmware/efi/systab": "", "kernel/boot_params/data": strings.Repeat("\x00", 0x1ec) + finding}
	}
	arm64 := values{"firmware/efi/systab": ""}
	on, off, unreadable := values{"SecureBoot": "\x01"}, values{"SecureBoot": "\x00"}, values{}
	for name, c := range map[string]struct {
		sys, variables values
		want, doubt    bool
	}{
		"BIOS":                     {values{"kernel/boot_params/data": strings.Repeat("\x00", 4096)}, unreadable, false, false},
		"both say off":             {x86("\x02"), off, false, false},
		"only the stub says on":    {x86("\x03"), off, true, false},
		"only the firmware does":   {x86("\x02"), on, true, false},
		"on, with no efivarfs":     {x86("\x03"), unreadable, true, false},
		"off, with no efivarfs":    {x86("\x02"), unreadable, false, false},
		"neither knows":            {x86("\x01"), unreadable, true, true},
		"on, with efi=noruntime":   {values{"kernel/boot_params/data": x86("\x03")["kernel/boot_params/data"]}, unreadable, true, false},
		"arm64, on":                {arm64, on, true, false},
		"arm64, off":               {arm64, off, false, false},
		"arm64, unreadable":        {arm64, unreadable, true, true},
		"arm64, a damaged value":   {arm64, values{"SecureBoot": ""}, true, true},
		"arm64, no such feature":   {arm64, values{"BootOrder": ""}, false, false},
		"arm64, by the stub alone": {values{"firmware/efi/systab": "", "firmware/devicetree/base/chosen/linux,uefi-secure-boot": "\x00\x00\x00\x03"}, off, true, false},
	} {
		sys, files := t.TempDir(), fstest.MapFS{}
		for file, content := range c.sys {
			files[file] = &fstest.MapFile{Data: []byte(content)}
		}
		if err := os.CopyFS(sys, files); err != nil {
			t.Fatal(err)
		}
		if got, err := secureBoot(sysfs.Dir(sys), firmware(t, c.variables).secureBoot); got != c.want || (err != nil) != c.doubt {
			t.Errorf("%s: got %t, %v", name, got, err)
		}
	}
}
