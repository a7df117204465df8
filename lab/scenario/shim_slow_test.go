//go:build slow

package scenario

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// The site serves only UEFI clients, with Debian's signed shim and GRUB. Only the
// prefix inside that GRUB says where the config is.
func TestSignedShimAndGRUB(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := f.Node(vm.Machine{GUID: 0x0002c90300ac0010, ConnectX: &vm.ConnectX{}})
	f.Head(vm.Servers{
		DNSMasq: vm.Pool + "dhcp-match=set:efi,option:client-arch,7\ndhcp-boot=tag:efi,efi/bootx64.efi\n",
		Publish: vm.Files{
			"efi/bootx64.efi": fixture.ReadFile(t, fixture.Root(t, "build/shim/usr/lib/shim/shimx64.efi.signed")),
			"efi/grubx64.efi": fixture.ReadFile(t, fixture.Root(t, "build/grub-signed/usr/lib/grub/x86_64-efi-signed/grubnetx64-installer.efi.signed")),

			"debian-installer/amd64/grub/grub.cfg": "configfile (http)/nodes/$net_default_mac\n",
			"nodes/00:02:c9:ac:00:11": "set timeout=1\nmenuentry compute {\n\tlinux (http)/kernel " + vm.Cmdline + " on=$grub_platform\n" +
				"\tinitrd (http)/initrd /mark\n}\n",
			"mark": fixture.Archive(t, vm.Files{"marks/second": "initrd"}),
		},
	})
	node.Wait(`booting as UEFI`)
	report := node.Boots("BOOT_IMAGE=(http)/kernel " + vm.Cmdline + " on=efi")
	if got := report.Marks["second"]; got != "initrd" {
		t.Errorf("the second initrd's mark is %q", got)
	}
}

// The files are laid out as xCAT does it, with Debian's signed GRUB for arm64.
func TestARM64FromAGRUBConfig(t *testing.T) {
	args := strings.Replace(vm.FastBoot, "ttyS0", "ttyAMA0", 1)
	kernel, image := fixture.Root(t, "build/arm64/vmlinuz"), filepath.Join(t.TempDir(), "image")
	f := vm.New(t)
	f.Head(vm.Servers{
		Machine: slowHead,
		DNSMasq: vm.Pool + "dhcp-match=set:arm,option:client-arch,11\ndhcp-boot=tag:arm,/boot/grub2/grub2-n01\n",
		Publish: vm.Files{
			"boot/grub2/grub2-n01": fixture.ReadFile(t, fixture.Root(t, "build/arm64/grub-signed/usr/lib/grub/arm64-efi-signed/grubnetaa64.efi.signed")),
			"boot/grub2/grub.cfg-01-02-00-00-00-a6-40": "set timeout=0\nmenuentry os {\n\tset root=http," + vm.HeadIP + "\n" +
				"\tlinux /kernel-$grub_cpu " + args + "\n\tinitrd /initrd\n}",
			"kernel-arm64": fixture.ReadFile(t, kernel),
			"initrd":       vm.InitrdFor(t, "arm64", nil),
		},
	})
	runIn(t, fixture.Root(t, ""), "build/mkibboot", "-ibboot", "build/arm64/ibboot",
		"-drivers", "rxe", "-add-module", "virtio_pci,virtio_net", "-set", "rxe=eth0", "-o", image)
	node := f.Start(vm.Machine{Arch: "arm64", NIC: vm.Virtio, MAC: "02:00:00:00:a6:40", Memory: 768, Kernel: kernel, Initrd: image})
	node.Boots("BOOT_IMAGE=/kernel-arm64 " + args)
}
