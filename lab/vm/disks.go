package vm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/ibboot/ibboot/lab/fixture"
)

// The installed disks that Disk knows. lab/setup/make-disks gives their layouts.
// Each has two entries for Target. Their initrds have the mark "initrd", which is
// "old" or "new", and come with a second part that has the mark "extra".
const (
	DebianBIOS = "debian-bios"
	DebianUEFI = "debian-uefi"
	Rocky      = "rocky"
)

// The controllers that Drive knows.
const (
	NVMe       = "nvme"
	SATA       = "ahci"
	VirtioDisk = "virtio-blk-pci"
	MegaRAID   = "megasas-gen2"
)

// DiskModules are what a shell needs for those controllers and disks.
var DiskModules = []string{
	"crc32c_generic", "crct10dif_generic", "crc64_rocksoft_generic", "virtio_blk", "nvme", "sd_mod", "ahci",
	"loop", "squashfs", "ext4", "xfs", "vfat", "nls_cp437", "nls_ascii",
}

// Drive returns QEMU's arguments for an image behind a controller of its own, in a
// PCI slot. The disk's properties, such as ",bootindex=1", may be empty.
func Drive(image, controller string, slot int, properties string) []string {
	id := fmt.Sprint("disk", slot)
	args := []string{"-drive", fmt.Sprintf("if=none,id=%s,format=raw,cache=unsafe,file=%s", id, image)}
	device, drive := fmt.Sprintf("%s,id=%s-hba,addr=%x", controller, id, slot), ",drive="+id+properties
	switch controller {
	case SATA:
		return append(args, "-device", device, "-device", "ide-hd,bus="+id+"-hba.2"+drive)
	case MegaRAID:
		return append(args, "-device", device, "-device", "scsi-hd,bus="+id+"-hba.0"+drive)
	case NVMe:
		device += ",serial=" + id
	}
	return append(args, "-device", device+drive)
}

// BlankDisk returns the path of an empty image of so many MiB.
func BlankDisk(t T, mib int64) string {
	t.Helper()
	path := fixture.TempFile(t, "")
	fixture.Check(t, os.Truncate(path, mib<<20))
	return path
}

// Disk returns the path of a fresh copy of an installed disk.
func Disk(t T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	copySparse(t, filepath.Join(installedDisks(t), name), path)
	return path
}

func copySparse(t T, from, to string) {
	t.Helper()
	_, err := fixture.Exec("", "cp", "--sparse=always", from, to)
	fixture.Check(t, err)
}

// DiskHash returns the SHA-256 of an image.
func DiskHash(t T, path string) string {
	t.Helper()
	sums, err := hashFiles(path)
	fixture.Check(t, err)
	return sums[0]
}

// WithDiskTools returns a shell's machine with Debian's disk tools on its first
// virtio disk. After MountDiskTools, "chroot /tools" runs them.
func WithDiskTools(t T, m Machine) Machine {
	t.Helper()
	script := fixture.Root(t, "lab/setup/disk-tools")
	tools, err := cachedFrom("disk-tools", []string{script}, func(output string) error {
		_, err := fixture.Exec("", script, output)
		return err
	})
	fixture.Check(t, err)
	m.Memory, m.Modules = 768, slices.Concat(DiskModules, m.Modules)
	m.QEMU = slices.Concat(Drive(tools+",readonly=on", VirtioDisk, 7, ""), m.QEMU)
	return m
}

// MountDiskTools mounts the tools of WithDiskTools. They share the guest's /tmp.
func (s *Shell) MountDiskTools() {
	s.t.Helper()
	s.Run(`set -e; mkdir /tools; mount -t squashfs -o ro /dev/vda /tools
		for dir in dev proc sys run tmp; do mount --bind /$dir /tools/$dir; done`)
}

// installedDisks returns the folder of the disks, which a guest makes once.
func installedDisks(t T) string {
	t.Helper()
	files := Files{
		"/tmp/make-disks":   fixture.ReadFile(t, fixture.Root(t, "lab/setup/make-disks")),
		"/tmp/parts/kernel": Target(t),
		"/tmp/parts/old":    Initrd(t, Files{"marks/initrd": "old"}),
		"/tmp/parts/new":    Initrd(t, Files{"marks/initrd": "new"}),
		"/tmp/parts/extra":  fixture.Archive(t, Files{"marks/extra": "there"}),
	}
	m := WithDiskTools(t, Machine{Name: "disk-maker", Ports: NoAdapter, Files: files})
	dir, err := cached("disks", append([]string{fixture.Hash(fixture.Archive(t, files))}, m.QEMU...), func(output string) error {
		names, images := []string{DebianBIOS, DebianUEFI, Rocky}, []string{BlankDisk(t, 64), BlankDisk(t, 96), BlankDisk(t, 368)}
		for i, image := range images {
			m.QEMU = append(m.QEMU, Drive(image, VirtioDisk, 8+i, "")...)
		}
		maker := New(t).System(m)
		maker.Timeout *= 3
		maker.MountDiskTools()
		maker.Run("chroot /tools /tmp/make-disks && sync")
		maker.PowerOff()
		fixture.Check(t, os.Mkdir(output, 0o755))
		for i, image := range images {
			copySparse(t, image, filepath.Join(output, names[i]))
		}
		return nil
	})
	fixture.Check(t, err)
	return dir
}

// ModuleFiles returns a lib/modules in which modprobe finds the named modules of Debian's kernel.
func ModuleFiles(t T, names ...string) Files {
	t.Helper()
	return Debian(t).moduleFiles(t, names...)
}

// FirstBootEntry returns QEMU's arguments for a disk that starts a UEFI program.
func FirstBootEntry(t T, program string) []string {
	t.Helper()
	esp := t.TempDir()
	fixture.Check(t, os.MkdirAll(filepath.Join(esp, "EFI/BOOT"), 0o755))
	copySparse(t, program, filepath.Join(esp, "EFI/BOOT/BOOTX64.EFI"))
	return Drive("fat:"+esp+",readonly=on", VirtioDisk, 6, ",bootindex=0")
}
