//go:build slow

package menus

import (
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
	"github.com/ibboot/ibboot/lab/fixture"
)

// Debian 13's signed GRUB runs under UEFI as it is shipped, from the config on its
// memory disk on. It must pass over the configs that Red Hat's would take.
func TestSignedGRUBOfDebian13(t *testing.T) {
	const path, next = "efi/grubx64.efi", "grub/next.cfg"
	binary := fixture.ReadFile(t, fixture.Root(t, "build/grub-signed-13/usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed"))
	if got := dialectOf(t, binary).String(); got != "debian13" {
		t.Fatalf("the dialect is %s", got)
	}
	arrange := func(configs map[string]string) {
		configs[next], configs[grubtest.Config] = configs[grubtest.Config], "true\nsource /"+next
		for _, decoy := range []string{"efi/grub.cfg", "grub/grub.cfg-01-" + strings.ReplaceAll(mac, ":", "-")} {
			configs[decoy] = "linux /k0 " + decoy + "\nboot\n"
		}
	}

	// The binary cannot be given an early config, so its first config pauses.
	g := newGRUBGuest(t)
	g.resume, g.resumed, g.left = "\x1b", "[go]", "BdsDxe: "
	first := map[string]string{}
	arrange(first)
	first[grubtest.Config] = "echo [ready]\nsleep --interruptible 100000\necho [go]\n" + first[grubtest.Config]
	g.publish(t, first)
	write(t, g.root, path, binary)
	g.start(t, []string{
		"-nodefaults", "-accel", "tcg", "-m", "128", "-no-reboot", "-display", "none",
		"-drive", "if=pflash,format=raw,readonly=on,file=" + fixture.Tool(t, "/usr/share/OVMF/OVMF_CODE_4M.fd"),
		"-drive", "if=pflash,format=raw,snapshot=on,file=" + fixture.Tool(t, "/usr/share/OVMF/OVMF_VARS_4M.fd"),
		"-drive", "if=none,format=raw,snapshot=on,file=" + fixture.TempFile(t, strings.Repeat("\x00", 512)), // holds the snapshot
		"-netdev", "user,id=net,ipv6=off,restrict=on,net=192.0.2.0/24,host=" + server + ",dhcpstart=" + address + ",tftp=" + g.root + ",bootfile=" + path,
		"-device", "virtio-net-pci,netdev=net,romfile=,bootindex=0,mac=" + mac, "-device", "virtio-rng-pci",
	})
	compareGenerated(t, g, path, binary, arrange)
}
