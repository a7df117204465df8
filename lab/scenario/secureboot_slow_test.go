//go:build slow

package scenario

import (
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// This is the recipe in docs/secure-boot.md. The firmware's db holds Microsoft's two
// certificates of 2011 and nothing else. It takes Debian's shim by Ethernet PXE, and
// ibboot then boots over the ConnectX.
func TestSecureBootWithFactoryKeys(t *testing.T) {
	debian, dir := vm.Debian(t), t.TempDir()
	report := runIn(t, dir, fixture.Program(t, "./cmd/mkibboot"), "-ibboot", fixture.Program(t, "./cmd/ibboot"),
		"-root", fixture.Root(t, "build/kernel"), "-drivers", "mlx5", "-shell=false", "-o", "ibboot.img")
	loader := regexp.MustCompile(`kernel: (/.*)`).FindStringSubmatch(report)
	if loader == nil {
		t.Fatal("mkibboot names no kernel:\n", report)
	}
	other := fixture.NewIssuer(t, "Other CA").Sign(t, "Other Linux", fixture.ReadFile(t, debian.Image))

	f := vm.New(t)
	head := f.Head(vm.Servers{
		Machine: vm.Machine{NIC: vm.E1000, Ports: 1, Memory: 512},
		DNSMasq: vm.Pool + "dhcp-boot=tag:eth0,shimx64.efi\ndhcp-boot=tag:!eth0," + vm.HeadURL + "/boot.ipxe\n",
		Publish: vm.Files{
			"shimx64.efi":    fixture.ReadFile(t, fixture.Root(t, "build/shim/usr/lib/shim/shimx64.efi.signed")),
			"grubx64.efi":    fixture.ReadFile(t, fixture.Root(t, "build/grub-signed/usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed")),
			"grub/grub.cfg":  "linux /ibboot/vmlinuz " + vm.FastBoot + "\ninitrd /ibboot/ibboot.img\nboot\n",
			"ibboot/vmlinuz": fixture.ReadFile(t, loader[1]), "ibboot/ibboot.img": fixture.ReadFile(t, filepath.Join(dir, "ibboot.img")),

			"debian": fixture.ReadFile(t, debian.Image), "other": other, "other-initrd": "never asked for",
			"other.efi": fixture.ReadFile(t, objcopyUnified(t, ".linux", other)),
			"boot.ipxe": "#!ipxe\nkernel other\ninitrd other-initrd\nboot\n",
		},
	})
	node := f.Start(vm.Machine{ConnectX: &vm.ConnectX{}, NIC: vm.Virtio + ",bootindex=0", Memory: 768, QEMU: slices.Concat(
		[]string{"-machine", "q35,smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"},
		vm.Flash(t, "/usr/share/OVMF/OVMF_CODE_4M.ms.fd", "/usr/share/OVMF/OVMF_VARS_4M.ms.fd"),
	)})
	contains(t, node.Fault("kexec-refused"), `it is signed by "Other Linux" under "Other CA"`, `enrol "Other CA"`)
	contains(t, node.Wait(`the running one trusts: `).Text, `"Debian Secure Boot CA"`, `Microsoft Corporation UEFI CA 2011"`)
	node.Wait(`attempt 2: `)
	if n := len(head.Lines(`GET /boot.ipxe`)); n < 2 {
		t.Errorf("the server's log shows the script %d times", n)
	}

	head.Publish(vm.Files{"boot.ipxe": "#!ipxe\nchain other.efi\n"})
	node.Wait(`the kernel inside the unified kernel image is refused: .*"Other Linux"`)
	node.Wait(`other.efi: not fetched again`)
	contains(t, node.Fault("kexec-refused"), "other.efi: the kernel inside", `"Other Linux"`)

	head.Publish(vm.Files{"boot.ipxe": "#!ipxe\nkernel other\ninitrd other-initrd\nboot || goto fallback\n" +
		":fallback\nimgfree\nkernel debian " + vm.FastBoot + "\ninitrd initrd\nboot\n"})
	node.Boots(vm.FastBoot)
	head.Wait(`GET /initrd`)
	head.Never(`other-initrd`)
}
