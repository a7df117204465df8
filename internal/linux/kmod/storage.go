package kmod

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// Disk is the name, beside those of the Families, of the storage drivers.
const Disk = "disk"

// Loop is the module through which every volume is mounted.
const Loop = "loop"

// storageDrivers are in the order of loading: a driver comes before those of the
// devices that it finds.
var storageDrivers = []struct {
	bus     string
	modules []string
}{
	{"pci", []string{"vmd", "nvme", "ahci", "virtio_pci", "ata_piix", "megaraid_sas", "mpt3sas", "mpi3mr", "smartpqi", "hpsa", "aacraid"}},
	{"virtio", []string{"virtio_blk", "virtio_scsi"}},
	{"scsi", []string{"sd_mod"}},
}

// FileSystems lists the modules for each type of mount. The character set that FAT
// asks for depends on the kernel's configuration.
var FileSystems = map[string][]string{
	"ext4": {"ext4"},
	"xfs":  {"xfs"},
	"vfat": {"vfat", "nls_cp437", "nls_ascii", "nls_iso8859_1", "nls_utf8"},
}

// DiskModules returns those of the storage and file system drivers that a kernel has.
func DiskModules(x *Index) []string {
	names := []string{Loop}
	for _, drivers := range storageDrivers {
		names = append(names, drivers.modules...)
	}
	for _, modules := range FileSystems {
		names = append(names, modules...)
	}
	slices.Sort(names)
	return x.Only(names)
}

// Has reports whether the image has a module.
func (l *Loader) Has(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.walker.Index.Has(name)
}

// LoadStorage loads the drivers of the storage controllers and the disks that have
// none. Call it again for devices that appear late. Each failure is returned once.
//
// The kernel holds the load of a module until the scans that it began have ended.
// Busy tells of one that was left running.
func (l *Loader) LoadStorage(ctx context.Context) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, drivers := range storageDrivers {
		for _, name := range l.walker.Index.Only(drivers.modules) {
			// A module is unpacked to read its aliases, so none is read in vain.
			waiting := l.unboundStorage(drivers.bus)
			if _, tried := l.failed[name]; tried || len(waiting) == 0 || ctx.Err() != nil {
				continue
			}
			if m, unreadable := l.walker.Index.Module(name); unreadable != nil || slices.ContainsFunc(waiting, m.answersTo) {
				err = errors.Join(err, l.load(ctx, name))
			}
		}
	}
	return errors.Join(err, l.collect())
}

// IsStorageController reports whether a PCI function is one, by its class.
func IsStorageController(function sysfs.Dir) bool {
	const classStorage = 0x01
	return function.Number("class")>>16 == classStorage
}

// unboundStorage returns the aliases of a bus's devices that have no driver. Of PCI's
// it takes only the storage controllers.
func (l *Loader) unboundStorage(bus string) (aliases []string) {
	devices, err := filepath.Glob(l.path("sys/bus", bus, "devices/*"))
	if err != nil {
		return nil
	}
	for _, device := range devices {
		dir := sysfs.Dir(device)
		if alias := dir.Text("modalias"); alias != "" && !dir.Has("driver") && (bus != "pci" || IsStorageController(dir)) {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}
