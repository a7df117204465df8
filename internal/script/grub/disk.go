package grub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/linux/efi"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// This file gives GRUB its disks. A GRUB that is on a disk boots from them. One from
// a server only looks at them, and gives local-boot where it would run their files.

// RunDisk is RunLoader for the binary that a Start names. Its dialect must be known.
func RunDisk(ctx context.Context, e env.Env, l Loader, start env.Start) error {
	return run(ctx, e, l.Dialect, func(m *machine) {
		m.loader, m.home = l, start.Disk
		m.describePlatform()
		if _, err := m.listDisks(); err != nil {
			m.result = err
			return
		}
		// BIOS calls the disk that it boots its first.
		if i := slices.Index(m.disks, m.home); i > 0 && !m.Node.UEFI() {
			m.disks = slices.Concat(m.disks[i:i+1], m.disks[:i], m.disks[i+1:])
		}
		device, dir := m.deviceName(m.home, start.Volume), ""
		if start.Volume != nil {
			dir = strings.TrimSuffix(path.Dir(start.Path), "/")
		}
		if folder := env.Mark("("+device+")"+dir, env.Given); !m.dialect.has(fwPath) {
			m.setExported("cmdpath", folder)
		} else if start.Volume != nil {
			m.setExported("fw_path", folder)
		}
		m.startLoader(device, dir)
	})
}

// errNoDisks means that a server's config has asked about a disk where none can be read.
var errNoDisks = errors.New("ibboot cannot look at the local disks here")

func (m *machine) listDisks() (_ []*env.Disk, err error) {
	if m.Disks == nil {
		return nil, m.cannotLook(errNoDisks)
	}
	if m.disks == nil {
		if m.disks, err = m.Disks(m.ctx); err != nil {
			return nil, m.cannotLook(fmt.Errorf("%w: %s", errNoDisks, text.OneLine(err)))
		}
	}
	return m.disks, nil
}

// cannotLook is for a question about disks that gets no answer. A server's config
// goes on as on a node that has none, which gaveUpOnDisk makes up for.
func (m *machine) cannotLook(why error) error {
	if m.home != nil {
		return env.Abort(why)
	}
	if !m.unansweredDisk {
		m.printf("%v", m.at.wrap(why))
	}
	m.unansweredDisk = true
	return exitStatus(notFound)
}

// gaveUpOnDisk reports whether an unanswered question about a disk is all that has gone
// wrong. Red Hat's configs ask one as a matter of course, which must hide no real fault.
func (m *machine) gaveUpOnDisk() bool {
	return m.unansweredDisk && len(m.unanswered) == 0 && (m.cause == nil || !errors.Is(m.cause, errSyntax))
}

// inDoubt makes any error but a missing file end the run, since GRUB may have done
// otherwise. For a server's config, that end is local-boot.
func (m *machine) inDoubt(err error) error {
	switch {
	case err == nil || errors.Is(err, fetch.ErrNotFound) || m.ctx.Err() != nil:
		return err
	case m.home != nil:
		return env.Abort(err)
	}
	return env.Abortf("%s, so %w", text.OneLine(err), env.ErrLocalDisk)
}

// deviceName spells a disk, or one of its volumes, as in hd0,gpt2.
func (m *machine) deviceName(d *env.Disk, v *env.Volume) string {
	name := "hd" + strconv.Itoa(slices.Index(m.disks, d))
	if v != nil && v.Partition > 0 {
		name += "," + d.Table + strconv.Itoa(v.Partition)
	}
	return name
}

// isOnDisk reports whether a path is on a local disk.
func (m *machine) isOnDisk(name word) bool {
	_, err := m.resolve(name)
	return errors.Is(err, errOnDisk)
}

// mayBeOnDisk also counts a path on $root after an unanswered search, which was to set that.
func (m *machine) mayBeOnDisk(name word) bool {
	device, _, err := m.cutDevice(name)
	return m.isOnDisk(name) || m.unansweredDisk && err == nil && (device.Text == "" || device.Text == m.get("root").Text)
}

// A diskFile is a path on a volume.
type diskFile struct {
	*env.Volume
	disk *env.Disk
	path string
}

// findVolume returns the volume of a path that is on a disk.
func (m *machine) findVolume(name word) (diskFile, error) {
	m.Pacer.Work(memdiskCost)
	device, rest, err := m.cutDevice(name)
	if err != nil {
		return diskFile{}, err
	}
	disks, err := m.listDisks()
	if err != nil {
		return diskFile{}, err
	}
	drive, partition, _ := strings.Cut(device.Text, ",")
	switch {
	case !strings.HasPrefix(drive, "hd"):
		return diskFile{}, m.inDoubt(fmt.Errorf("%s is on the device %s, and ibboot reads only plain partitions: no LVM, RAID, LUKS or network",
			text.Brief(rest.Text), text.Brief(device.Text)))
	// A number that search or the prefix has given is ibboot's own, and so is right.
	case !device.Slice(0, len(drive)).Outside() && len(disks) > 1 && (drive != "hd0" || m.home == nil || m.Node.UEFI()):
		return diskFile{}, m.inDoubt(fmt.Errorf("only the firmware knows which of the %d disks is %s", len(disks), text.Brief(drive)))
	case rest.Text != "" && rest.Text[0] != '/':
		return diskFile{}, m.inDoubt(fmt.Errorf("the path %s does not start with a slash", text.Brief(rest.Text)))
	}
	for _, d := range disks {
		for _, v := range d.Volumes {
			if m.deviceName(d, v) == device.Text || m.deviceName(d, nil) == drive && v.Partition > 0 && partition == strconv.Itoa(v.Partition) {
				return diskFile{v, d, rest.Text}, nil
			}
		}
	}
	return diskFile{}, fmt.Errorf("the device %s: %w", text.Brief(device.Text), fetch.ErrNotFound)
}

// statOnDisk returns nil for a file that is not found.
func (m *machine) statOnDisk(name word) fs.FileInfo {
	var info fs.FileInfo
	f, err := m.findVolume(name)
	if err == nil {
		info, err = f.Stat(m.ctx, f.path)
		err = m.inDoubt(err)
	}
	if !m.Absent(err) {
		m.settle(err)
	}
	return info
}

// readOnDisk returns a small file as it is.
func (m *machine) readOnDisk(name word) (script, error) {
	f, err := m.findVolume(name)
	if err != nil {
		return script{}, err
	}
	source, err := f.ReadConfig(m.ctx, f.path)
	if err != nil {
		return script{}, m.inDoubt(err)
	}
	return script{place{f.URL(f.path).String(), 1}, source}, m.countRead(1, len(source))
}

func (m *machine) openOnDisk(name word) (*payload.File, error) {
	if m.home == nil {
		return nil, m.leaveForDisk(name, false)
	}
	f, err := m.findVolume(name)
	if err != nil {
		return nil, err
	}
	file, err := f.Load(m.ctx, f.path)
	return file, m.inDoubt(err)
}

// leaveForDisk is for a server's config that would run or boot a disk's file. That
// gives local-boot, unless the file is known to be missing.
func (m *machine) leaveForDisk(name word, chain bool) error {
	f, err := m.findVolume(name)
	if err == nil && m.statOnDisk(name) == nil {
		err = fmt.Errorf("%s: %w", f.URL(f.path), fetch.ErrNotFound)
	}
	switch {
	case m.Absent(err) || env.Aborted(err):
		return err
	case err == nil && chain:
		return env.Abort(&env.Chainload{Start: env.Start{Disk: f.disk, Volume: f.Volume, Path: f.path}})
	}
	return env.Abortf("%s is on a local disk, so %w", text.Brief(name.Text), env.ErrLocalDisk)
}

// onDisk is a command that a server's config may pass over, and a disk's may not.
func onDisk(run func(*machine, call) error, otherwise command) command {
	passOver := otherwise.run
	otherwise.run = func(m *machine, c call) error {
		if m.home == nil {
			return passOver(m, c)
		}
		return run(m, c)
	}
	return otherwise
}

func onlyGRUB(*machine, call) error { return env.Abortf("only GRUB itself can do this") }

// hasSetup is fwsetup --is-supported, which decides whether the menu has an entry more.
func (m *machine) hasSetup(c call) error {
	if len(c.args) != 1 || c.args[0].Text != "--is-supported" {
		return onlyGRUB(m, c)
	}
	const bootToSetup = 1
	supported, err := m.Variable("OsIndicationsSupported", efi.GlobalVendor)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return env.Abort(err)
	}
	return truth(len(supported) > 0 && supported[0]&bootToSetup != 0)
}
