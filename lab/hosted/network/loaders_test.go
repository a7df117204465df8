package network

import (
	"regexp"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

// A loader needs no signature, so what is built into it is anybody's.
func TestNoWayRoundTheKeysInsideALoader(t *testing.T) {
	t.Parallel()
	site := fixture.NewSite(t)
	key, err := trust.ParseKey([]byte(fixture.ReadFile(t, site.Key)))
	check(t, err)
	const (
		config = "linux /kernel own\ninitrd /initrd\nboot\n"
		early  = "linux /kernel early\ninitrd /initrd\nboot\n"
		script = "#!ipxe\nkernel " + headURL + "/kernel script\ninitrd " + headURL + "/initrd\nboot\n"
	)
	grub := func(prefix, early string) string { return string(sample.GRUB(prefix, early)) }
	// A real GRUB has its prefix some megabytes in.
	large := strings.Replace(grub("/", ""), "mimg", strings.Repeat("\x00", 3<<20)+"mimg", 1)
	layout := fixture.Files{
		"loader":   string(sample.EFI(sample.AMD64, ".data", "UEFI SHIM\nshim.ipxe,1,iPXE\n")),
		"ipxe.efi": string(sample.EFI(sample.AMD64, ".data", "#!ipxe\x00autoexec.ipxe\x00")),
	}
	stock := site.Sign(stock)
	for name, c := range map[string]struct {
		signed, unsigned fixture.Files // the boot file is "loader"
		cmdline, fault   string
	}{
		"shim and GRUB": {
			unsigned: fixture.Files{"loader": string(sample.Shim()), "grubx64.efi": large}, signed: fixture.Files{"grub.cfg": config},
			cmdline: "BOOT_IMAGE=/kernel own",
		},
		"an unsigned config":       {unsigned: fixture.Files{"loader": grub("", ""), "grub.cfg": config}, fault: "bad-signature: .*/grub.cfg"},
		"a kernel as second stage": {unsigned: fixture.Files{"loader": string(sample.Shim()), "grubx64.efi": stock["kernel"]}, fault: "bad-signature: .*/grubx64.efi"},
		"a prefix that holds arguments": {
			unsigned: fixture.Files{"loader": grub("/ init=sh x/..", "")}, signed: fixture.Files{"grub.cfg": "linux /kernel from=$prefix\ninitrd /initrd\nboot\n"},
			fault: "bad-signature: .*outside",
		},
		"an unsigned early config": {unsigned: fixture.Files{"loader": grub("", early)}, fault: "bad-signature: .*built into it"},
		"a signed early config":    {signed: fixture.Files{"loader": grub("", early)}, cmdline: "BOOT_IMAGE=/kernel early"},
		"an unsigned script":       {unsigned: fixture.Files{"loader": string(sample.IPXE(script))}, fault: "bad-signature: .*built into it"},
		"a signed autoexec.ipxe":   {unsigned: layout, signed: fixture.Files{"autoexec.ipxe": script}, cmdline: "script"},
		"an unsigned autoexec.ipxe": {
			unsigned: fixture.Files{"loader": layout["ipxe.efi"], "autoexec.ipxe": script}, fault: "bad-signature: .*/autoexec.ipxe",
		},
		"a signed script": {signed: fixture.Files{"loader": string(sample.IPXE(script))}, cmdline: "script"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			head, node := netns.Pair(t)
			head.Nginx(publish(t, stock, site.Sign(c.signed), c.unsigned))
			head.Dnsmasq(pool, "dhcp-boot="+headURL+"/loader")
			command := builtIn(t, image.Config{Keys: []string{key}}, dryRun(t))
			if c.fault != "" {
				if log := fails(t, node, command); !regexp.MustCompile(c.fault).MatchString(log) {
					t.Errorf("%q is missing from:\n%s", c.fault, log)
				}
			} else if cmdline, log := boots(t, node, command); cmdline != c.cmdline {
				t.Errorf("the command line is %q:\n%s", cmdline, log)
			}
		})
	}
}
