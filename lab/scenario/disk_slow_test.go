//go:build slow

package scenario

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

const exitScript = "#!ipxe\nexit\n"

func diskServer(t *testing.T) *vm.HostServer {
	return vm.NewHostServer(t, vm.Files{"exit": exitScript, "boot": vm.Script, "kernel": vm.Target(t), "initrd": vm.Initrd(t, nil)})
}

// diskNode starts ibboot with a script, and with the disk drivers unless m has other
// flags. With firmware, which is QEMU's arguments for OVMF, ibboot is its first entry.
func diskNode(t *testing.T, server *vm.HostServer, firmware []string, m vm.Machine, script string) *vm.Guest {
	if m.Image == nil {
		m.Image = withDiskDrivers
	}
	if firmware == nil {
		return server.For(t).Node(m, script)
	}
	args := strings.Join([]string{vm.FastBoot, server.BootArgs(script), m.Args}, " ")
	executable := buildImage(t, "ibboot.efi", vm.Machine{NIC: vm.Virtio, Image: m.Image}, "-cmdline", args)
	m.Memory, m.QEMU = 512, slices.Concat(firmware, vm.FirstBootEntry(t, executable), m.QEMU)
	return vm.New(t).Start(server.Attach(m))
}

// onESP runs a command of mtools on the first partition of a disk.
func onESP(t *testing.T, disk, command string, args ...string) {
	runIn(t, "", append([]string{command, "-i", disk + "@@1M"}, args...)...)
}

// sameBoot checks that two kernels got the same command line and files.
func sameBoot(t *testing.T, got, want vm.Report) {
	t.Helper()
	if t.Log(got.Cmdline, got.Marks); got.Cmdline != want.Cmdline || !maps.Equal(got.Marks, want.Marks) || !maps.Equal(got.Payload, want.Payload) {
		t.Errorf("the disk's own loader gives %s %v", want.Cmdline, want.Marks)
	}
}

// No guest here survives a reset.
func TestDiskBootsAsByItsOwnLoader(t *testing.T) {
	server := diskServer(t)
	shimsFallback := func(t *testing.T, disk string) { // it makes the boot entry that grub-install would
		onESP(t, disk, "mcopy", "::EFI/debian/fbx64.efi", "::EFI/BOOT")
	}
	systemdBoot := func(t *testing.T, disk string) {
		onESP(t, disk, "mmd", "::loader", "::loader/entries")
		entry := "title Debian\nversion %d\nlinux /linux\ninitrd /initrd\noptions " + vm.FastBoot + " nokaslr root=/dev/sda2 entry=%[1]d\n"
		for name, content := range (vm.Files{
			"EFI/BOOT/BOOTX64.EFI": fixture.ReadTool(t, "/usr/lib/systemd/boot/efi/systemd-bootx64.efi"),
			"linux":                fixture.ReadFile(t, vm.Debian(t).Image), "initrd": vm.Initrd(t, vm.Files{"marks/initrd": "new"}),
			"loader/entries/debian-9.conf": fmt.Sprintf(entry, 9), "loader/entries/debian-10.conf": fmt.Sprintf(entry, 10),
		}) {
			onESP(t, disk, "mcopy", "-o", fixture.TempFile(t, content), "::"+name)
		}
	}
	for name, c := range map[string]struct {
		disk, controller, entry string
		change                  func(*testing.T, string)
	}{
		"BIOS NVMe":         {disk: vm.DebianBIOS, controller: vm.NVMe},
		"BIOS SATA":         {disk: vm.DebianBIOS, controller: vm.SATA},
		"UEFI NVMe":         {vm.DebianUEFI, vm.NVMe, "debian", shimsFallback},
		"UEFI SATA":         {vm.DebianUEFI, vm.SATA, "UEFI QEMU HARDDISK", nil},
		"UEFI systemd-boot": {vm.DebianUEFI, vm.VirtioDisk, "UEFI Misc Device", systemdBoot},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := vm.Disk(t, c.disk)
			if c.change != nil {
				c.change(t, disk)
			}
			// The other disk is blank under BIOS. Under UEFI it has an old system, and is later in the order.
			var firmware []string
			other := vm.BlankDisk(t, 8)
			if c.disk == vm.DebianUEFI {
				firmware, other = vm.OVMF(t), vm.Disk(t, vm.Rocky)
			}
			drives := slices.Concat(vm.Drive(other, vm.SATA, 8, ",bootindex=2"), vm.Drive(disk, c.controller, 9, ",bootindex=1"))
			screen := []string{"-device", "VGA"} // under BIOS, Debian's GRUB boots nothing without one
			own := vm.New(t).Start(vm.Machine{Memory: 512, Ports: vm.NoAdapter, QEMU: slices.Concat(firmware, drives, screen)})
			want := own.Report()
			own.PowerOff()
			if c.entry == "debian" {
				onESP(t, disk, "mdeltree", "::EFI/BOOT")
			}

			unchanged(t, disk, other)
			node := diskNode(t, server, firmware, vm.Machine{QEMU: drives}, "exit")
			contains(t, node.Wait(`following the boot loader`).Text, c.entry)
			sameBoot(t, node.Report(), want)
			if want.Marks["initrd"] != "new" {
				t.Errorf("the initrd has the marks %v", want.Marks)
			}
		})
	}
}

// Debian's GRUB cannot judge these, since it has no blscfg.
func TestDiskInRockysLayout(t *testing.T) {
	server := diskServer(t)
	for name, controller := range map[string]string{"BIOS SATA": vm.SATA, "BIOS MegaRAID": vm.MegaRAID, "UEFI NVMe": vm.NVMe} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var firmware []string
			if strings.HasPrefix(name, "UEFI") {
				firmware = vm.OVMF(t)
			}
			disk := vm.Disk(t, vm.Rocky)
			unchanged(t, disk)
			got := diskNode(t, server, firmware, vm.Machine{QEMU: vm.Drive(disk, controller, 8, ",bootindex=1")}, "exit").Report()
			const want = "gpt3)/vmlinuz-5.14.0-427.el9.x86_64 root=/dev/mapper/rl-root ro rd.lvm.lv=rl/root console=ttyS0 skew_tick=1"
			if !strings.HasSuffix(got.Cmdline, want) || got.Marks["initrd"] != "new" || got.Marks["extra"] != "there" {
				t.Errorf("got %s %v", got.Cmdline, got.Marks)
			}
		})
	}
}

// crashed returns disks whose power was cut while the given devices were mounted.
func crashed(t *testing.T, devices string, names ...string) (disks []string) {
	m := vm.Machine{Ports: vm.NoAdapter, Modules: vm.DiskModules}
	for i, name := range names {
		disks = append(disks, vm.Disk(t, name))
		m.QEMU = append(m.QEMU, vm.Drive(disks[i], vm.VirtioDisk, 8+i, "")...)
	}
	system := vm.New(t).System(m)
	system.Run("set -e; for d in " + devices + "; do mkdir /$d; mount /dev/$d /$d; echo unsaved >/$d/file; done; sync")
	system.PowerOff()
	return disks
}

func TestDiskThatIsDirty(t *testing.T) {
	disks := crashed(t, "vda1 vdb3 vdc2", vm.DebianBIOS, vm.Rocky, vm.DebianUEFI)
	t.Run("BIOS", func(t *testing.T) {
		t.Parallel()
		unchanged(t, disks[:2]...)
		f := vm.New(t)
		ext4 := f.Node(vm.Machine{Image: withDiskDrivers, QEMU: vm.Drive(disks[0], vm.SATA, 8, "")})
		xfs := f.Node(vm.Machine{Image: withDiskDrivers, QEMU: vm.Drive(disks[1], vm.NVMe, 8, "")})
		head := headWithIbboot(t, f, vm.Servers{Publish: vm.Files{"boot.ipxe": exitScript}})
		contains(t, ext4.Fault("disk-refused"), "sda1", "dirty", "BIOS")
		contains(t, xfs.Fault("disk-refused"), "nvme0n1p3", "dirty")
		ext4.Wait(published + `"ibboot disk-refused `)
		xfs.Wait(published + `"ibboot disk-refused `)
		expectStuck(t, head, map[string]string{portGUID(ext4, 1): "disk-refused on port 1", portGUID(xfs, 1): "disk-refused on port 2"})
	})
	t.Run("UEFI", func(t *testing.T) {
		t.Parallel()
		drives := slices.Concat(vm.Drive(vm.BlankDisk(t, 8), vm.NVMe, 8, ",bootindex=1"), vm.Drive(disks[2], vm.SATA, 9, ",bootindex=2"))
		node := diskNode(t, diskServer(t), vm.OVMF(t), vm.Machine{Reboots: true, QEMU: drives}, "exit")
		node.Wait(`leaving the disk to the firmware: .*sda2.*dirty`)
		node.Wait(`going on to UEFI boot entry .*HARDDISK`)
		node.Wait(`BdsDxe: starting .*HARDDISK`)
		node.Boots("ro console=ttyS0 quiet")
	})
}

// Debian's kernel is signed, but ibboot has been started without shim.
func TestDiskUnderSecureBoot(t *testing.T) {
	t.Parallel()
	server, disk := diskServer(t), vm.Disk(t, vm.DebianUEFI)
	onESP(t, disk, "mcopy", vm.Debian(t).Image, "::vmlinuz")
	onESP(t, disk, "mcopy", "-o", fixture.TempFile(t, "linux /vmlinuz root=/dev/sda2\nboot\n"), "::EFI/debian/grub.cfg")
	unchanged(t, disk)
	key := vm.SnakeOil(t)
	dir := filepath.Dir(buildImage(t, "ibboot.efi", vm.Machine{NIC: vm.Virtio, Image: withDiskDrivers}, "-cmdline", vm.FastBoot+" "+server.BootArgs("exit")))
	runIn(t, dir, "openssl", "pkey", "-in", key+".key", "-passin", "pass:snakeoil", "-out", "db.key")
	runIn(t, dir, "sbsign", "--key", "db.key", "--cert", key+".pem", "--output", "signed.efi", "ibboot.efi")
	node := vm.New(t).Start(server.Attach(vm.Machine{Memory: 512, QEMU: slices.Concat(
		[]string{"-machine", "q35,smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"},
		vm.Flash(t, "/usr/share/OVMF/OVMF_CODE_4M.snakeoil.fd", "/usr/share/OVMF/OVMF_VARS_4M.snakeoil.fd"),
		vm.FirstBootEntry(t, filepath.Join(dir, "signed.efi")), vm.Drive(disk, vm.NVMe, 8, ",bootindex=1"),
	)}))
	node.Wait(`leaving the disk to the firmware: nvme0n1: .*shim did not start ibboot`)
	node.Wait(`going on to UEFI boot entry .*NVMe`)
	node.WaitExit()
}

func TestDiskOnlyWhenTheServerSaysSo(t *testing.T) {
	server := diskServer(t)
	node := func(t *testing.T, m vm.Machine, script string) *vm.Guest {
		t.Parallel()
		if m.QEMU == nil {
			disk := vm.Disk(t, vm.DebianBIOS)
			unchanged(t, disk)
			m.QEMU = vm.Drive(disk, vm.NVMe, 8, "")
		}
		return diskNode(t, server, nil, m, script)
	}
	t.Run("a diskless boot loads no driver", func(t *testing.T) {
		n := node(t, vm.Machine{Args: "loglevel=7"}, "boot")
		n.Wait(`kexec_core: Starting new kernel`)
		n.Never(`nvme|SCSI subsystem|loop: `)
	})
	t.Run("a server that is away", func(t *testing.T) {
		n := node(t, vm.Machine{Args: "loglevel=7 ibboot.timeout=3"}, "exit ibboot.url=http://10.0.2.99/exit")
		n.Wait(`giving up`)
		n.Wait(`trying again`)
		n.Never(`nvme|SCSI subsystem|loop: `)
	})
	t.Run("the same with on-fail and a key in the menu", func(t *testing.T) {
		disk := vm.Disk(t, vm.DebianBIOS)
		runIn(t, "", "sed", "-i", "s/set timeout=1$/timeout=99999/", disk)
		n := node(t, vm.Machine{Args: "ibboot.timeout=3 ibboot.on-fail=local-boot", QEMU: vm.Drive(disk, vm.NVMe, 8, "")}, "exit ibboot.url=http://10.0.2.99/exit")
		n.Wait(`giving up`)
		n.Wait(`Advanced options`)
		n.Type("2\r")
		n.Wait(`6\.1\.0-9-amd64 \(recovery`)
		n.Type("4\r")
		if got := n.Boots("ro single"); got.Marks["initrd"] != "old" {
			t.Errorf("got %s %v", got.Cmdline, got.Marks)
		}
	})
	t.Run("no boot file and no system", func(t *testing.T) {
		n := node(t, vm.Machine{QEMU: vm.Drive(vm.BlankDisk(t, 8), vm.NVMe, 8, "")}, "absent")
		n.Fault("fetch-failed")
		n.Fault("fetch-failed")
		n.Never("local-boot")
	})
}

func TestDiskIsInstalledAndThenBooted(t *testing.T) {
	t.Parallel()
	// The installed system mounts something from the head, and so needs the hand-over.
	system := strings.ReplaceAll(fixture.ReadFile(t, vm.Disk(t, vm.DebianBIOS)), "console=ttyS0 quiet", "console=ttyS0 ip=on")
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(system))
	check(t, err)
	check(t, w.Close())
	installer := vm.ModuleFiles(t, "nvme", "crct10dif_generic")
	installer["disk.gz"], installer["bin/busybox"] = packed.String(), fixture.ReadFile(t, "/bin/busybox")
	installer["init"] = `#!/bin/busybox sh
		busybox mount -t devtmpfs none /dev; busybox modprobe -a crct10dif_generic nvme
		until [ -b /dev/nvme0n1 ]; do busybox usleep 100000; done
		busybox zcat /disk.gz | busybox dd of=/dev/nvme0n1 bs=1M conv=fsync && echo installed; busybox poweroff -f`

	f := vm.New(t)
	disk := vm.BlankDisk(t, 64)
	machine := vm.Machine{ConnectX: &vm.ConnectX{}, GUID: 0x0002c90300d10010, QEMU: vm.Drive(disk, vm.NVMe, 8, "")}
	node := f.Node(machine)
	head := f.Head(vm.Servers{Publish: vm.Files{
		"boot.ipxe": bootScript("kernel", vm.FastBoot+" nokaslr", "initrd"),
		"kernel":    fixture.ReadFile(t, vm.Debian(t).Image), "initrd": fixture.Archive(t, installer),
	}})
	node.Wait(`^installed`)
	head.Publish(vm.Files{"boot.ipxe": exitScript})
	node.PowerOff()
	node = f.Node(machine)
	node.Wait(`local-boot: `)
	node.Wait(`following the boot loader of nvme0n1`)
	contains(t, node.Boots("ro console=ttyS0").Cmdline, "BOOT_IMAGE=/boot/vmlinuz-6.1.0-10-amd64 ", "rd.driver.pre=mlx5_ib,ib_ipoib")
	if vm.DiskHash(t, disk) != fixture.Hash(system) {
		t.Error("the disk is not as it was installed")
	}
}
