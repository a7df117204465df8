package ibboot

import (
	"context"
	"io/fs"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/disk"
	"github.com/ibboot/ibboot/internal/linux/efi"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/script/env"
)

// A diskMachine is a *disk.Machine.
type diskMachine interface {
	HasDrivers() bool
	Disks(context.Context) ([]*disk.Disk, error)
	Open(context.Context, *disk.Disk, *disk.Volume) (fs.FS, error)
	Close() error
}

// localDisks are this machine's disks, and what its firmware knows of them. Nothing
// is loaded or read until look is called.
type localDisks struct {
	diskMachine
	disk.Option
	uefi     bool
	order    func() (efi.Order, error)
	variable func(name, vendor string) ([]byte, error) // nil under BIOS
	hasTPM   func() bool

	knownOrder *efi.Order // nil until it has been read

	looked bool
	found  []localDisk
	doubt  error // why there may be more
}

// A localDisk is a disk, and the same as a boot loader sees it.
type localDisk struct {
	*disk.Disk
	seen *env.Disk
}

func newLocalDisks(machine diskMachine, option disk.Option) *localDisks {
	d := &localDisks{diskMachine: machine, Option: option, uefi: efi.Present(), order: efi.ReadOrder, hasTPM: hasTPM}
	if d.uefi {
		d.variable = efi.Variable
	}
	return d
}

// hasTPM goes by the firmware's tables too, since the kernel may lack the driver.
func hasTPM() bool {
	return sysfs.Root.Has("class/tpm/tpm0") || sysfs.Root.Has("firmware/acpi/tables/TPM2") || sysfs.Root.Has("firmware/acpi/tables/TCPA")
}

// look finds the disks, once. It fails only if ctx ends.
func (d *localDisks) look(ctx context.Context) error {
	if d.looked {
		return nil
	}
	found, doubt := d.Disks(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	d.looked, d.doubt = true, doubt
	for _, one := range found {
		seen := &env.Disk{Name: one.Name, Table: one.Table, Content: one.Content}
		for _, v := range one.Volumes {
			seen.Volumes = append(seen.Volumes, &env.Volume{
				Name: v.Name, Partition: v.Number, Type: v.PartType, PartUUID: v.PartUUID,
				Format: v.Type, UUID: v.UUID, Label: v.Label, Open: d.opener(one, v),
			})
		}
		d.found = append(d.found, localDisk{one, seen})
	}
	return nil
}

// opener mounts a volume at most once.
func (d *localDisks) opener(on *disk.Disk, v *disk.Volume) func(context.Context) (fs.FS, error) {
	var files fs.FS
	var err error
	return func(ctx context.Context) (fs.FS, error) {
		if files == nil && err == nil {
			opened, openErr := d.Open(ctx, on, v)
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			files, err = opened, openErr
		}
		return files, err
	}
}

// forget lets go of the disks, which may have changed by the next look.
func (d *localDisks) forget() error {
	if d == nil {
		return nil
	}
	d.looked, d.found, d.doubt = false, nil, nil
	return d.Close()
}

// forServer returns the disks as a server's config may search them, or nil.
func (d *localDisks) forServer() env.Disks {
	if d == nil || d.Firmware || !d.HasDrivers() {
		return nil
	}
	return func(ctx context.Context) ([]*env.Disk, error) {
		all, err := d.all(ctx)
		if err == nil && d.doubt != nil {
			return nil, d.doubt
		}
		return all, err
	}
}

// forLoader returns the disks as a loader on one of them sees them. One that may be
// missing is there as a volume that cannot be opened, so that no search is sure to
// have failed, and no disk's number is sure.
func (d *localDisks) forLoader(ctx context.Context) ([]*env.Disk, error) {
	all, err := d.all(ctx)
	if doubt := d.doubt; doubt != nil {
		const name = "an unseen disk"
		unseen := &env.Volume{Name: name, Open: func(context.Context) (fs.FS, error) { return nil, doubt }}
		all = append(all, &env.Disk{Name: name, Content: strings.NewReader(""), Volumes: []*env.Volume{unseen}})
	}
	return all, err
}

// all returns the disks that can be seen.
func (d *localDisks) all(ctx context.Context) (all []*env.Disk, err error) {
	err = d.look(ctx)
	for _, one := range d.found {
		all = append(all, one.seen)
	}
	return all, err
}
