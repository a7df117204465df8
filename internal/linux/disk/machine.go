package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/u-root/u-root/pkg/mount/block"
	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/retry"
)

const (
	// settleTimeout is how long the controllers have to show their disks, once their
	// drivers are loaded.
	settleTimeout = 30 * time.Second
	// announceAfter is when that wait is logged.
	announceAfter = 2 * time.Second
)

// A Machine gives access to this machine's disks. Its methods must not be called at
// the same time.
type Machine struct {
	modules *kmod.Loader
	log     kmod.Logger
	sys     sysfs.Dir
	// open and namespaces ask a device.
	open       func(name string) (_ *io.SectionReader, sectorSize int64, _ error)
	namespaces func(controller string) int

	held []io.Closer
}

// New returns a Machine that loads drivers with modules, unless that is nil. It
// touches nothing yet.
func New(modules *kmod.Loader, log kmod.Logger) *Machine {
	m := &Machine{modules: modules, log: log, sys: sysfs.Root, namespaces: countNamespaces}
	m.open = m.openDevice
	return m
}

// HasDrivers reports whether the kernel can read a disk, or can be made to.
func (m *Machine) HasDrivers() bool {
	return m.sys.Has("class/block") && (m.modules == nil || m.modules.Has(kmod.Loop) || m.sys.Has("class/misc/loop-control"))
}

// Close lets go of every disk and file system.
func (m *Machine) Close() (err error) {
	for _, held := range slices.Backward(m.held) {
		err = errors.Join(err, held.Close())
	}
	m.held = nil
	return err
}

// Disks returns the disks behind the PCI storage controllers, in the order of their
// places. It waits until each controller has shown all that it has. An error says
// why there may be more disks than those, which are still good.
func (m *Machine) Disks(ctx context.Context) (disks []*Disk, err error) {
	began, announced := time.Now(), false
	var deadline time.Time
	var found survey
	for backoff := retry.New(0, 10*time.Millisecond, 500*time.Millisecond); ; {
		var busy []string
		if m.modules != nil {
			err = errors.Join(err, m.modules.LoadStorage(ctx))
			busy = slices.DeleteFunc(m.modules.Busy(), func(doing string) bool { return !strings.HasPrefix(doing, "loading ") })
		}
		found = m.survey()
		for _, doing := range busy {
			found.starting = append(found.starting, fmt.Errorf("the kernel is still %s", doing))
		}
		if deadline = cmp.Or(deadline, time.Now().Add(settleTimeout)); found.starting == nil || time.Now().After(deadline) {
			break
		}
		if !announced && time.Since(began) > announceAfter {
			announced = true
			m.log.Printf("waiting up to %v for the disks: %v", settleTimeout, found.starting[0])
		}
		if err := backoff.Wait(ctx); err != nil {
			return nil, fmt.Errorf("waiting for the disks: %w", err)
		}
	}
	err = errors.Join(err, errors.Join(found.starting...), errors.Join(found.driverless...))
	for _, device := range found.devices {
		d, readErr := m.read(device)
		if err = errors.Join(err, readErr); readErr == nil {
			disks = append(disks, d)
		}
	}
	return disks, err
}

func (m *Machine) read(device device) (*Disk, error) {
	content, sectorSize, err := m.open(device.name)
	if err != nil {
		return nil, err
	}
	d, err := Read(device.name, content, sectorSize)
	if err == nil {
		d.Place = device.Place
	}
	return d, err
}

// openDevice takes only sizes from package block. Its list opens every device, even
// a SAN's, and its GPT reader panics on a garbled header.
func (m *Machine) openDevice(name string) (*io.SectionReader, int64, error) {
	device := block.BlockDev{Name: name}
	size, sizeErr := device.Size()
	sectorSize, err := device.BlockSize()
	if err = cmp.Or(sizeErr, err); err != nil {
		return nil, 0, err
	}
	file, err := os.Open(device.DevicePath())
	if err != nil {
		return nil, 0, err
	}
	m.held = append(m.held, file)
	// What a running system writes to a partition does not show in the whole disk's cache.
	return io.NewSectionReader(file, 0, int64(size)), int64(sectorSize), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}

// glob returns the folders that match a pattern under dir, with their links followed.
func glob(dir sysfs.Dir, pattern string) (dirs []sysfs.Dir) {
	paths, _ := filepath.Glob(string(dir.In(pattern))) //nolint:errcheck // only a bad pattern fails
	for _, path := range paths {
		if target, err := filepath.EvalSymlinks(path); err == nil { // or else the device has just gone
			dirs = append(dirs, sysfs.Dir(target))
		}
	}
	return dirs
}
