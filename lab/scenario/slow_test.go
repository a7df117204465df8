//go:build slow

package scenario

import (
	"bytes"
	"compress/gzip"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// The software adapter is built only for amd64 and is not signed, so these
// nodes use soft-RoCE.
var slowHead = vm.Machine{NIC: vm.E1000, Memory: 512}

func TestARM64(t *testing.T) {
	kernel := fixture.Root(t, "build/arm64/vmlinuz")
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	check(t, err)
	_, err = w.Write([]byte(fixture.ReadFile(t, kernel)))
	check(t, errors.Join(err, w.Close()))

	args := strings.Replace(vm.FastBoot, "ttyS0", "ttyAMA0", 1)
	f := vm.New(t)
	head := f.Head(vm.Servers{Machine: slowHead, Publish: vm.Files{
		"boot.ipxe":    "#!ipxe\nkernel kernel-${buildarch} " + args + "\ninitrd initrd\nboot\n",
		"kernel-arm64": packed.String(),
		"initrd":       vm.InitrdFor(t, "arm64", nil),
	}})
	mkibboot := func(name string, flags ...string) string {
		output := filepath.Join(t.TempDir(), name)
		runIn(t, fixture.Root(t, ""), append([]string{"build/mkibboot", "-ibboot", "build/arm64/ibboot",
			"-drivers", "rxe", "-add-module", "virtio_pci,virtio_net", "-set", "rxe=eth0", "-o", output}, flags...)...)
		return output
	}
	node := vm.Machine{Arch: "arm64", NIC: vm.Virtio, Memory: 768}

	t.Run("initramfs into a gzip kernel, by kexec=direct", func(t *testing.T) {
		node := node
		node.Kernel, node.Initrd = kernel, mkibboot("image", "-set", "kexec=direct")
		f.For(t).Start(node).Boots(args)
	})
	t.Run("ISO into a zboot kernel", func(t *testing.T) {
		head.For(t).Publish(vm.Files{"kernel-arm64": string(sample.Zboot("gzip", packed.Bytes()))})
		iso := mkibboot("ibboot.iso", "-cmdline", args, "-stub", "build/arm64/stub/usr/lib/systemd/boot/efi/linuxaa64.efi.stub")
		node := node
		node.QEMU = append(vm.Flash(t, "/usr/share/AAVMF/AAVMF_CODE.fd", "/usr/share/AAVMF/AAVMF_VARS.fd"), uefiDisc(iso)...)
		f.For(t).Start(node).Boots(args)
	})
}

// The firmware trusts OVMF's published test key. The signed executable is on a
// USB stick, which tries the ISO's partition table.
func TestSecureBoot(t *testing.T) {
	key := vm.SnakeOil(t)
	node := vm.Machine{NIC: vm.E1000, Memory: 512, Image: overSoftRoCE}
	dir := filepath.Dir(buildImage(t, "ibboot.efi", node, "-cmdline", vm.FastBoot))
	runIn(t, dir, "openssl", "pkey", "-in", key+".key", "-passin", "pass:snakeoil", "-out", "db.key")
	runIn(t, dir, "sbsign", "--key", "db.key", "--cert", key+".pem", "--output", "signed.efi", "ibboot.efi")
	runIn(t, dir, fixture.Program(t, "./cmd/mkibboot"), "-uki", "signed.efi", "-o", "stick.iso")

	f := vm.New(t)
	head := f.Head(vm.Servers{Machine: slowHead})
	node.QEMU = slices.Concat(
		[]string{"-machine", "q35,smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"},
		vm.Flash(t, "/usr/share/OVMF/OVMF_CODE_4M.snakeoil.fd", "/usr/share/OVMF/OVMF_VARS_4M.snakeoil.fd"),
		[]string{"-drive", "if=none,id=stick,format=raw,file=" + filepath.Join(dir, "stick.iso")},
		[]string{"-device", "qemu-xhci", "-device", "usb-storage,drive=stick,bootindex=0"},
	)
	guest := f.Start(node)
	contains(t, guest.Fault("kexec-refused"), "the new kernel is not signed")

	// The node has a tenth of this, so a download would have failed in another way.
	// The initrd comes first, or the kernel's refusal would spare it.
	head.Run("truncate -s 5G /srv/5G")
	head.Publish(vm.Files{"boot.ipxe": "#!ipxe\ninitrd 5G\nkernel kernel\nboot\n"})
	contains(t, guest.Fault("too-large"), "5.00 GiB, over the 4.00 GiB", "Secure Boot forbids kexec=direct", "two stages")

	// Without shim, the running kernel trusts only the firmware's keys.
	head.Publish(vm.Files{"debian": fixture.ReadFile(t, vm.Debian(t).Image)})
	head.Publish(vm.Files{"boot.ipxe": "#!ipxe\nkernel debian " + vm.FastBoot + "\ninitrd initrd\nboot\n"})
	guest.Wait(`kexec-refused: .*does not know the key`)

	runIn(t, dir, "cp", vm.Debian(t).Image, "debian")
	runIn(t, dir, "sbattach", "--remove", "debian")
	runIn(t, dir, "sbsign", "--key", "db.key", "--cert", key+".pem", "--output", "resigned", "debian")
	head.Publish(vm.Files{"debian": fixture.ReadFile(t, filepath.Join(dir, "resigned"))})
	guest.Boots(vm.FastBoot)
}

// The executable has its default arguments and no adapter. It is passed its own name
// as load options, as by iPXE or the UEFI shell.
func TestUEFIConsolesAndPanic(t *testing.T) {
	executable := vm.Image(t, vm.Machine{Image: []string{"-shell", "-format", "uki", "-set", "timeout=1", "-set", "on-fail=shell"}})
	machine := uefiMachine(t, []string{"-kernel", executable, "-append", "ibboot.efi"})
	machine.Ports, machine.Reboots = vm.NoAdapter, false
	guest := startServer(t, vm.New(t).Start, machine)
	guest.checkConsoles("no-adapter")

	guest.Prompt(`\$ `)
	guest.Type("echo c >/proc/sysrq-trigger\n")
	guest.Wait(`Kernel panic - `)
	guest.Wait(`Rebooting in 10 seconds`)
	guest.WaitExit()
}
