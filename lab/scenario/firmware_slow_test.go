//go:build slow

package scenario

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// The second build unpacks and compiles the kernel afresh, in another directory.
func TestMakeFirmwareIsReproducible(t *testing.T) {
	first := fixture.ReadFile(t, vm.Firmware(t, "ibboot.efi"))
	if len(first) > 8<<20 {
		t.Errorf("ibboot.efi has %d bytes, which is over 8 MiB", len(first))
	}
	out := t.TempDir()
	runIn(t, fixture.Root(t, ""), "env", "TZ=Asia/Tokyo", "KBUILD_BUILD_USER=other", "KCFLAGS=-O1",
		"make", "firmware", "IMAGEFLAGS=", "FIRMWARE="+out, "FIRMWARE_CACHE="+t.TempDir())
	for _, name := range []string{"vmlinuz", "initramfs.img", "ibboot.efi"} {
		one, other := fixture.ReadFile(t, vm.Firmware(t, name)), fixture.ReadFile(t, filepath.Join(out, name))
		if t.Logf("%s: %d bytes, SHA-256 %s", name, len(one), fixture.Hash(one)); one != other {
			t.Errorf("the second build's %s has %d bytes, SHA-256 %s", name, len(other), fixture.Hash(other))
		}
	}
}

func TestMakeFirmwareRefuses(t *testing.T) {
	kernel := vm.Firmware(t, "vmlinuz")
	refusal := func(t *testing.T, variable string) string {
		out := t.TempDir()
		_, err := fixture.Exec(fixture.Root(t, ""), "make", "firmware", "IMAGEFLAGS=", "FIRMWARE="+out, variable)
		if left, globErr := filepath.Glob(out + "/*.efi"); err == nil || globErr != nil || left != nil {
			t.Fatalf("make firmware %s gave the error %v, and left %v (%v)", variable, err, left, globErr)
		}
		return err.Error()
	}
	t.Run("options that do not take", func(t *testing.T) {
		// One is misspelt, one needs the block layer, and KEXEC selects the last.
		const dropped = "CONFIG_MLX5_INFINIBANG=y\nCONFIG_EXT4_FS=y\n# CONFIG_KEXEC_CORE is not set\n"
		config := fixture.ReadFile(t, fixture.Root(t, "cmd/packaging/linuxboot.config")) + dropped
		contains(t, refusal(t, "FIRMWARE_CONFIG="+fixture.TempFile(t, config)), "did not take effect:\n"+dropped+"Each")
	})
	t.Run("an executable over the limit", func(t *testing.T) {
		limit := strconv.Itoa(len(fixture.ReadFile(t, kernel)))
		contains(t, refusal(t, "FIRMWARE_LIMIT="+limit), "the limit is "+limit)
	})
}

// This is the executable as it is shipped, with its own kernel arguments.
func TestMakeFirmwareUnderUEFI(t *testing.T) {
	executable := vm.Firmware(t, "ibboot.efi")
	f := vm.New(t)
	networkHead(t, f)
	machine := uefiMachine(t, []string{"-kernel", executable})
	machine.ConnectX, machine.Reboots = &vm.ConnectX{}, false
	node := f.Start(machine)
	node.Wait(`mlx5_0/1: active: .*\(source smp\)`)
	contains(t, node.ReachesHead(), "ib0 of mlx5_0")
	node.Never(`warning: |Linux version`)
}

// Only enhanced IPoIB has to lower a child's MTU to its parent's.
func TestMakeFirmwareHasEnhancedIPoIB(t *testing.T) {
	machine := vm.Machine{
		ConnectX: &vm.ConnectX{}, Args: largeMTUArgs + " ibboot.kexec=direct",
		Kernel: vm.Firmware(t, "vmlinuz"), Initrd: vm.Firmware(t, "initramfs.img"),
	}
	f := vm.New(t)
	networkHead(t, f)
	contains(t, f.Start(machine).ReachesHead(), "ib0.8010 of mlx5_0, 198.18.16.100, MTU 2044")
}

// The server has two NUMA nodes, an IOMMU, a screen, a USB keyboard and Secure
// Boot. It uses Ethernet, since the emulated ConnectX cannot sit behind an IOMMU.
func TestMakeFirmwareOnSecureServer(t *testing.T) {
	key := vm.SnakeOil(t)
	dir := t.TempDir()
	runIn(t, dir, fixture.Program(t, "./cmd/mkibboot"), "-ibboot", fixture.Program(t, "./cmd/ibboot"), "-shell=false", "-set", "port=eth0",
		"-modules", vm.Firmware(t, "modules"), "-kernel", vm.Firmware(t, "vmlinuz"), "-o", "ibboot.efi",
		"-cmdline", "console=tty0 console=ttyS0 console=ttyS1 loglevel=7 no_timer_check")
	runIn(t, dir, "openssl", "pkey", "-in", key+".key", "-passin", "pass:snakeoil", "-out", "db.key")
	runIn(t, dir, "mkdir", "-p", "esp/EFI/BOOT")
	runIn(t, dir, "cp", vm.Debian(t).Image, "debian")
	runIn(t, dir, "sbattach", "--remove", "debian")
	for file, signed := range map[string]string{"ibboot.efi": "esp/EFI/BOOT/BOOTX64.EFI", "debian": "resigned"} {
		runIn(t, dir, "sbsign", "--key", "db.key", "--cert", key+".pem", "--output", signed, file)
	}

	f := vm.New(t)
	boots := func(kernel string) vm.Files {
		return vm.Files{"boot.ipxe": "#!ipxe\nkernel " + kernel + " " + vm.FastBoot + " nokaslr\ninitrd initrd\nboot\n"}
	}
	head := f.Head(vm.Servers{Machine: slowHead, Publish: vm.Files{
		"boot.ipxe": "#!ipxe\nprompt --key k Press k\nchain unsigned.ipxe\n", "unsigned.ipxe": vm.Script,
		"debian": fixture.ReadFile(t, vm.Debian(t).Image), "resigned": fixture.ReadFile(t, filepath.Join(dir, "resigned")),
	}})
	node := startServer(t, f.Start, vm.Machine{NIC: vm.Virtio + ",disable-legacy=on,iommu_platform=on", Memory: 512, QEMU: slices.Concat(
		strings.Fields(`-machine q35,smm=on -global driver=cfi.pflash01,property=secure,value=on -device intel-iommu,intremap=on
			-smp 2,sockets=2 -object memory-backend-ram,id=m0,size=256M -object memory-backend-ram,id=m1,size=256M
			-numa node,memdev=m0,cpus=0 -numa node,memdev=m1,cpus=1 -device virtio-blk-pci,drive=esp,bootindex=0`),
		[]string{"-drive", "if=none,id=esp,format=raw,readonly=on,file=fat:" + filepath.Join(dir, "esp")},
		vm.Flash(t, "/usr/share/OVMF/OVMF_CODE_4M.snakeoil.fd", "/usr/share/OVMF/OVMF_VARS_4M.snakeoil.fd"),
	)})
	node.Prompt(`Press k`)
	node.ttyS1.wait("Press k")
	node.monitor.send("sendkey k\n")
	contains(t, node.Fault("kexec-refused"), "the new kernel is not signed")
	for _, pattern := range []string{
		`Kernel is locked down from EFI Secure Boot`, `Brought up 2 nodes, 2 CPUs`, `DMAR-IR: Enabled IRQ remapping`,
		`DMAR: Intel\(R\) Virtualization Technology for Directed I/O`, `Console: switching to colour frame buffer`,
	} {
		if node.Lines(pattern) == nil {
			t.Errorf("the kernel never said `%s`", pattern)
		}
	}

	// The kernel has no key of its own, not even Debian's.
	head.Publish(boots("debian"))
	node.Wait(`kexec-refused: .*not signed with a key that it trusts`)
	head.Publish(boots("resigned"))
	node.Boots(vm.FastBoot)
}
