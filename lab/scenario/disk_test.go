package scenario

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// withDiskDrivers are mkibboot's flags for a node that can read disks.
var withDiskDrivers = []string{"-drivers", "disk"}

// unchanged checks, when the test ends, that nothing has written to the images.
func unchanged(t *testing.T, images ...string) {
	for _, image := range images {
		before := vm.DiskHash(t, image)
		t.Cleanup(func() {
			if vm.DiskHash(t, image) != before {
				t.Errorf("%s has been written to", filepath.Base(image))
			}
		})
	}
}

// The disks that Debian's installer would make take minutes, and are in disk_slow_test.go.
func TestAnUnknownNodeGoesOnToItsDisk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	kmodtest.Files{
		"root/vmlinuz": vm.Target(t), "root/initrd": vm.Initrd(t, nil),
		"root/grub/grub.cfg": "set timeout=0\nmenuentry installed {\n linux /vmlinuz console=ttyS0 root=/dev/nvme0n1p1\n initrd /initrd\n}\n",
	}.Write(t, dir)
	_, err := fixture.Exec(dir, "grub-mkimage", "-O", "i386-pc", "-p", "(,msdos1)/grub", "-o", "core.img", "biosdisk", "part_msdos", "ext2")
	check(t, err)
	start := []byte(fixture.ReadTool(t, "/usr/lib/grub/i386-pc/boot.img") + fixture.ReadFile(t, filepath.Join(dir, "core.img")))
	const table = "\x80\x00\x00\x00\x83\x00\x00\x00\x00\x08\x00\x00\x00\x40\x00\x00" // 8 MiB, from 1 MiB on
	copy(start[446:], append([]byte(table), make([]byte, 48)...))
	disk := filepath.Join(dir, "disk")
	check(t, os.WriteFile(disk, start, 0o644))
	check(t, os.Truncate(disk, 9<<20))
	_, err = fixture.Exec(dir, "mke2fs", "-q", "-F", "-t", "ext4", "-E", "offset=1048576,nodiscard", "-d", "root", disk, "8M")
	check(t, err)
	unchanged(t, disk)

	node := vm.NewHostServer(t, nil).Node(vm.Machine{Image: withDiskDrivers, QEMU: vm.Drive(disk, vm.NVMe, 8, "")}, "absent")
	if got, want := node.Report().Cmdline, "BOOT_IMAGE=/vmlinuz console=ttyS0 root=/dev/nvme0n1p1"; got != want {
		t.Errorf("the command line is %q, want %q", got, want)
	}
}
