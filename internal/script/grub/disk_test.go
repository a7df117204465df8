package grub_test

import (
	"context"
	"errors"
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
)

func oneDisk(format string, closed error) env.Disks {
	files := fstest.MapFS{"EFI/shim.efi": {Data: []byte("MZ")}, "env": {Data: []byte("# GRUB Environment Block\nstate=installed\n")}}
	disks := []*env.Disk{{Name: "sda", Table: "gpt", Volumes: []*env.Volume{
		{Name: "sda1", Partition: 1, Format: format, Open: func(context.Context) (fs.FS, error) { return files, closed }},
	}}}
	return func(context.Context) ([]*env.Disk, error) { return disks, nil }
}

func TestAServersConfigAsksTheDisks(t *testing.T) {
	const (
		installOnce = "if search -f /EFI/shim.efi; then exit; else linux /k0; fi"
		installs    = "k0 | BOOT_IMAGE=/k0"
		chains      = "sda1 /EFI/shim.efi"
	)
	clean, dirty, lvm := oneDisk("vfat", nil), oneDisk("vfat", errors.New("dirty")), oneDisk("LVM2_member", errors.New("LVM"))
	unlisted := func(context.Context) ([]*env.Disk, error) { return nil, errors.New("no driver") }
	for _, c := range []struct {
		config string
		disks  env.Disks
		want   string
	}{
		{inEntry(installOnce), clean, grubtest.LocalBoot},
		{inEntry(installOnce), dirty, grubtest.LocalBoot},
		{inEntry(installOnce), nil, installs},
		{inEntry("search -f /absent -s; linux /k0"), clean, installs},
		{inEntry("search -l DVD -s; linux /k0"), dirty, installs},
		{inEntry("search -l DVD -s; linux /k0"), lvm, installs},
		{inEntry("search -f /EFI/shim.efi --set=esp; if [ -f ($esp)/EFI/shim.efi ]; then chainloader ($esp)/EFI/shim.efi; fi"), clean, chains},
		{"search -f /EFI/shim.efi -s\n" + inEntry("chainloader /EFI/shim.efi"), clean, chains},
		{inEntry("load_env -f (hd0,1)/env; linux /k0 $state"), clean, installs + " installed"},
		{inEntry("configfile (hd0,1)/env; linux /k0"), clean, grubtest.LocalBoot},
		{inEntry("configfile (hd0,1)/absent; linux /k0"), clean, installs},
		{inEntry("linux /k0; initrd (hd0,1)/env"), clean, grubtest.LocalBoot},
		{inEntry("search -f /absent; halt"), clean, grubtest.Nothing},
		{inEntry("search -f /absent; halt"), lvm, grubtest.LocalBoot},
		{inEntry("search -f /absent; halt"), unlisted, grubtest.LocalBoot},
	} {
		r := newRig(c.config)
		r.Disks = c.disks
		err := r.Run(t.Context())
		got := r.Result(err)
		if chain, ok := errors.AsType[*env.Chainload](err); ok && got == grubtest.LocalBoot {
			got = chain.Volume.Name + " " + chain.Path
		}
		if got != c.want {
			t.Errorf("%q gives %s, want %s: %v\n%s", c.config, got, c.want, err, &r.Log)
		}
	}
}

func TestADisklessBootListsNoDisk(t *testing.T) {
	r := newRig("load_env; save_env a; insmod part_gpt; if [ -f /x -o -s /x ]; then true; fi\n" + inEntry("linux /k0"))
	r.Disks = func(context.Context) ([]*env.Disk, error) {
		t.Error("the disks were listed")
		return nil, errors.ErrUnsupported
	}
	wantResult(t, r, "k0 | BOOT_IMAGE=/k0")
}
