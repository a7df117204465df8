package scenario

import (
	"os"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// The guest's root is its initramfs, as on many diskless nodes. The head would boot it.
func TestARunningSystemIsRefused(t *testing.T) {
	t.Parallel()
	disk := fixture.TempFile(t, "")
	check(t, os.Truncate(disk, 8<<20))
	f := vm.New(t)
	f.Head(vm.Servers{})
	shell := f.Shell(vm.Machine{
		Modules: []string{"virtio_blk", "crc32c_generic", "ext4"},
		QEMU:    []string{"-drive", "if=virtio,format=raw,file=" + disk},
		// An init would load this module, whatever the hardware.
		Files: vm.Files{"/etc/modules-load.d/lab.conf": "dummy\n", "/etc/resolv.conf": "nameserver 203.0.113.53\n"},
	})
	shell.Write(vm.Files{"/lib/modules/" + vm.Debian(t).Release + "/dummy.ko": vm.Debian(t).Module(t, "dummy")})
	joinOnce(shell, "ib0")

	const state = snapshot + "; cut -d' ' -f1 /proc/modules; cat /proc/mounts /proc/sys/kernel/random/boot_id; ls -li /etc/resolv.conf"
	refused := func(why string) {
		t.Helper()
		before := shell.Run(state)
		for _, command := range []string{"ibboot boot", "ibboot boot -init -on-fail reboot"} {
			output, status := shell.Try(command)
			if contains(t, output, "running-system: ", why, "next: ", "-dry-run"); status != 1 {
				t.Errorf("%s: exit status %d, want 1", command, status)
			}
		}
		contains(t, shell.Run("ibboot boot -dry-run"), vm.Cmdline)
		if after := shell.Run(state); after != before {
			t.Errorf("the system has changed from\n%s\nto\n%s", before, after)
		}
	}

	shell.Run("mkdir /mnt && mke2fs /dev/vda && mount -t ext4 /dev/vda /mnt && echo unsaved >/mnt/work")
	refused(`"/mnt" (ext4) is mounted read-write`)
	contains(t, shell.Run("cat /mnt/work && umount /mnt"), "unsaved")

	shell.Run("setsid sleep 1000 & echo $! >/run/service.pid")
	shell.Until("grep -q sleep /proc/$(cat /run/service.pid)/comm")
	refused(`"sleep" (process `)

	// With neither, the guest is only an initramfs with a script for its init.
	shell.Run("kill $(cat /run/service.pid)")
	shell.Spawn("ibboot boot")
	shell.Boots(vm.Cmdline)
}
