//go:build slow

package scenario

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// The firmware trusts OVMF's published test key, and both images are signed by it.
func TestUnifiedKernelImageUnderSecureBoot(t *testing.T) {
	key := vm.SnakeOil(t)
	dir := t.TempDir()
	runIn(t, dir, "openssl", "pkey", "-in", key+".key", "-passin", "pass:snakeoil", "-out", "db.key")
	sign := func(path string) string {
		runIn(t, dir, "sbsign", "--key", "db.key", "--cert", key+".pem", "--output", path, path)
		return path
	}
	around := func(kernel string) string {
		return fixture.ReadFile(t, sign(objcopyUnified(t, ".cmdline", vm.FastBoot+" from=image", ".initrd", vm.Initrd(t, nil), ".linux", kernel)))
	}
	node := vm.Machine{NIC: vm.E1000, Memory: 512, Image: overSoftRoCE}
	loader := sign(buildImage(t, "EFI/BOOT/BOOTX64.EFI", node, "-cmdline", vm.FastBoot))
	node.QEMU = slices.Concat(
		[]string{"-machine", "q35,smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"},
		vm.Flash(t, "/usr/share/OVMF/OVMF_CODE_4M.snakeoil.fd", "/usr/share/OVMF/OVMF_VARS_4M.snakeoil.fd"),
		[]string{"-drive", "if=none,id=esp,format=raw,readonly=on,file=fat:" + filepath.Join(loader, "../../..")},
		[]string{"-device", "virtio-blk-pci,drive=esp,bootindex=0"},
	)
	kernel := fixture.TempFile(t, fixture.ReadFile(t, vm.Debian(t).Image))
	runIn(t, dir, "sbattach", "--remove", kernel)

	f := vm.New(t)
	f.Head(vm.Servers{Machine: slowHead, Publish: vm.Files{
		"unsigned-inside.efi": around(fixture.ReadFile(t, kernel)),
		"signed-inside.efi":   around(fixture.ReadFile(t, sign(kernel))),
		"boot.ipxe":           "#!ipxe\nimgfetch unsigned-inside.efi\nboot unsigned-inside.efi || boot unsigned-inside.efi ||\nimgfree\nchain signed-inside.efi from=script\n",
	}})
	guest := f.Start(node)
	guest.Wait(`Secure Boot does not check the image's signature`)
	for range 2 { // the first refusal has left the image whole
		guest.Wait(`the kernel inside the unified kernel image is refused: .*the new kernel is not signed`)
	}
	guest.Wait(`the config's arguments are dropped`)
	if got := guest.Report().Cmdline; got != vm.FastBoot+" from=image" {
		t.Errorf("the command line is %q", got)
	}
}
