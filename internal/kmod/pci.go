package kmod

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// pciDevice is a PCI function that may be an RDMA adapter.
type pciDevice struct {
	dir            string // in sysfs
	modalias       string
	vendor, device uint32
	class          uint16 // base class and subclass
}

const (
	classNetwork       = 0x02
	classInfiniBand    = 0x0207
	classFabric        = 0x0208
	classOldInfiniBand = 0x0c06
)

func readPCI(dir string) (pciDevice, error) {
	data, err := os.ReadFile(filepath.Join(dir, "modalias"))
	if err != nil {
		return pciDevice{}, err
	}
	d := pciDevice{dir: dir, modalias: strings.TrimSpace(string(data))}
	var subVendor, subDevice uint32
	var base, sub uint16
	if _, err := fmt.Sscanf(d.modalias, "pci:v%8Xd%8Xsv%8Xsd%8Xbc%2Xsc%2X", &d.vendor, &d.device, &subVendor, &subDevice, &base, &sub); err != nil {
		return pciDevice{}, fmt.Errorf("%s/modalias: %w", dir, err)
	}
	d.class = base<<8 | sub
	return d, nil
}

func (d pciDevice) mayBeAdapter() bool {
	return d.class>>8 == classNetwork || d.class == classOldInfiniBand
}

// boundTo reports whether the named driver has the device.
func (d pciDevice) boundTo(driver string) bool {
	link, err := os.Readlink(filepath.Join(d.dir, "driver"))
	return err == nil && filepath.Base(link) == driver
}

// family names the driver that a device needs, or is "". It goes by the ids,
// since an image that lacks the driver lacks its aliases too.
func (d pciDevice) family() string {
	const mellanox, topspin, qlogic, intel = 0x15b3, 0x1867, 0x1077, 0x8086
	is := func(ids ...uint32) bool { return slices.Contains(ids, d.device) }
	switch {
	case (d.vendor == mellanox || d.vendor == topspin) && is(0x5a44, 0x5e8c, 0x6274, 0x6278, 0x6282):
		return "mthca"
	case d.vendor == mellanox && (d.device <= 0x1010 || d.device>>12 == 6):
		return "mlx4"
	case d.vendor == mellanox:
		return "mlx5"
	case d.vendor == qlogic && is(0x7220, 0x7322), d.vendor == 0x1fc1 && is(0x0010):
		return "qib"
	case d.vendor == intel && is(0x24f0, 0x24f1):
		return "hfi1"
	}
	return ""
}

// Missing is a PCI adapter that has not become an RDMA device.
type Missing struct {
	Address string // as 0000:3b:00.0
	ID      string // as 15b3:101b
	Cause   string
}

func (m Missing) String() string {
	return fmt.Sprintf("PCI adapter %s (%s): %s", m.Address, m.ID, m.Cause)
}

// Missing returns the adapters that Load saw and that offer no RDMA device.
func (l *Loader) Missing() []Missing {
	l.mu.Lock()
	defer l.mu.Unlock()
	var missing []Missing
	for _, d := range l.devices {
		if exists(filepath.Join(d.dir, "infiniband")) {
			continue
		}
		if cause := l.whyMissing(d); cause != "" {
			missing = append(missing, Missing{filepath.Base(d.dir), fmt.Sprintf("%04x:%04x", d.vendor, d.device), cause})
		}
	}
	return missing
}

func (l *Loader) whyMissing(d pciDevice) string {
	at := slices.IndexFunc(Families, func(f Family) bool { return f.Name == d.family() })
	if at < 0 {
		if slices.Contains([]uint16{classInfiniBand, classFabric, classOldInfiniBand}, d.class) {
			return "ibboot knows no driver for it; name one with mkibboot -add-module"
		}
		return ""
	}
	family, x := Families[at], l.walker.Index
	if l.unusable != nil {
		return l.unusable.Error()
	}
	for _, name := range family.Modules {
		if err := l.failed[name]; err != nil && x.Has(name) {
			return err.Error()
		}
		if !x.Has(name) && !d.boundTo(name) {
			return fmt.Sprintf("the image lacks its driver, %s; build one with mkibboot -drivers %s", name, family.Name)
		}
	}
	driver := family.Modules[0]
	if m, err := x.Module(driver); err == nil {
		for _, name := range m.Firmware {
			if FindFirmware(l.path("lib/firmware"), l.release, name) == "" {
				return fmt.Sprintf("the image lacks the firmware %s for %s; build one with mkibboot -firmware", name, driver)
			}
		}
	}
	if !l.drives(family, d) {
		return fmt.Sprintf("this kernel's %s does not know it; build the image from a newer kernel", driver)
	}
	return fmt.Sprintf("%s has made no RDMA device of it; see the kernel's messages", driver)
}
