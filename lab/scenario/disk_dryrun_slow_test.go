//go:build slow

package scenario

import (
	"slices"
	"testing"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/lab/vm"
)

// A running system with a TPM changes its disks with Debian's tools, and asks a dry
// run each time. nvme0n1 has Debian, and sda has Rocky.
func TestDiskDryRunNeverGuesses(t *testing.T) {
	t.Parallel()
	server := diskServer(t)
	drives := slices.Concat(vm.Drive(vm.Disk(t, vm.DebianBIOS), vm.NVMe, 8, ""), vm.Drive(vm.Disk(t, vm.Rocky), vm.SATA, 9, ""))
	const findTPM = "tpm_tis.force=1 tpm_tis.interrupts=0" // this guest gets no ACPI tables
	m := vm.WithDiskTools(t, vm.Machine{Args: findTPM, Modules: []string{"raid1", "ata_piix"}, QEMU: append(drives, softwareTPM(t)...)})
	system := vm.New(t).Shell(server.Attach(m))
	system.MountDiskTools()
	system.Until("mkdir -p /tmp/m && [ -d /sys/class/tpm/tpm0 -a -b /dev/sda4 -a -b /dev/nvme0n1p5 ]")
	tools := func(script string) string {
		t.Helper()
		system.Write(vm.Files{"/tmp/script": script})
		return system.Run("chroot /tools /usr/bin/env PATH=/usr/sbin:/usr/bin sh -e /tmp/script")
	}
	command := "ibboot boot -dry-run -port eth0 -url " + server.URL + "/exit "
	dryRun := func(flags string) (r ibboot.Result) {
		t.Helper()
		if statusJSON(t, system, command+"-json "+flags, &r); r.Action != ibboot.LocalBoot || r.Disk == nil {
			t.Fatalf("got %+v", r)
		}
		return r
	}
	starts := func(flags, kernel string) {
		t.Helper()
		if r := dryRun(flags); r.Disk.Firmware != "" || r.Kernel.URL != kernel {
			t.Errorf("%s: got %s and %+v, want %s", flags, r.Kernel.URL, r.Disk, kernel)
		}
	}
	leaves := func(flags string, why ...string) {
		t.Helper()
		r := dryRun(flags)
		t.Log(r.Disk.Firmware)
		if contains(t, r.Disk.Firmware, why...); r.Kernel.URL != "" {
			t.Errorf("%s would start %s", flags, r.Kernel.URL)
		}
	}
	const debian, rocky = "-disk nvme0n1", "-disk 00:09.0"

	leaves("", "more than one disk has a system: nvme0n1", "sda")
	leaves("-disk firmware", "disk=firmware")
	leaves("-disk LABEL=absent", "there is no disk LABEL=absent")
	starts(debian, "disk://nvme0n1p1/boot/vmlinuz-6.1.0-10-amd64")

	// Mounted file systems are dirty on the disk, which does not yet have these changes.
	tools(`mount -o strictatime /dev/sda3 /tmp/m; grub-editenv /tmp/m/grub2/grubenv set saved_entry=1`)
	const state = `grep -v loop /proc/mounts; cat /sys/class/block/[sn]*/ro; stat -c %x /tmp/m/vmlinuz*; losetup -a`
	before := tools(state)
	starts(rocky, "disk://sda3/vmlinuz-5.14.0-70.el9.x86_64")
	output := system.Run(command + rocky)
	t.Log(output)
	contains(t, output, "action   local-boot\ndisk     sda\n", "entry    Rocky Linux (5.14.0-70.el9.x86_64) 9\n")
	if after := tools(state); after != before {
		t.Errorf("the system was\n%s\nand is now\n%s", before, after)
	}
	tools(`grub-editenv /tmp/m/grub2/grubenv set next_entry=0`)
	leaves(rocky, "next_entry")
	tools(`grub-editenv /tmp/m/grub2/grubenv unset next_entry; echo garbled >/tmp/m/vmlinuz-5.14.0-70.el9.x86_64`)
	leaves(rocky, "vmlinuz-5.14.0-70")
	tools(`printf 'set timeout=1\nmenuentry Windows {\n chainloader +1\n}\n' >/tmp/m/grub2/grub.cfg`)
	leaves(rocky, "chainloader")
	tools(`umount /tmp/m`)

	// Each of these takes the place of Rocky's /boot.
	const mirror = "mdadm -q --create --run /dev/md0 -l 1 -n 2 /dev/sda3 missing -e $version; mdadm -q --stop /dev/md0"
	const luks = "echo key | cryptsetup -q luksFormat --pbkdf pbkdf2 --pbkdf-force-iterations 1000 --luks2-keyslots-size 256k /dev/sda3"
	for _, version := range []string{"1.0", "0.90", "1.2"} {
		tools("version=" + version + "; " + mirror)
		leaves(rocky, "sda3", "member of a RAID")
		tools("mdadm --zero-superblock /dev/sda3")
	}
	tools("wipefs -qa /dev/sda3; pvcreate -q /dev/sda3")
	leaves(rocky, "sda3", "LVM")
	tools("wipefs -qa /dev/sda3; " + luks)
	leaves(rocky, "sda3", "LUKS")
	leaves(debian, "sda3 is encrypted, and the TPM")

	tools("wipefs -qa /dev/sda3; printf x | dd of=/dev/sda bs=1 seek=1030 conv=fsync")
	leaves("", "the partition table of sda cannot be used: its GPT entries have a wrong checksum")
	tools("dd if=/dev/zero of=/dev/sda bs=1M count=1 conv=fsync")
	starts("", "disk://nvme0n1p1/boot/vmlinuz-6.1.0-10-amd64")
}
