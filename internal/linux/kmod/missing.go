package kmod

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/text"
)

// Missing is a PCI adapter that has not become an RDMA device.
type Missing struct {
	Address string // as 0000:3b:00.0
	ID      string // as 15b3:101b
	Cause   string
	Next    string // what to try
}

func (m Missing) String() string {
	return fmt.Sprintf("PCI adapter %s (%s): %s", m.Address, m.ID, m.Cause)
}

// Missing returns the adapters that Load saw and that offer no RDMA device, but
// for the Functions that nobody has asked for.
func (l *Loader) Missing() []Missing {
	l.mu.Lock()
	defer l.mu.Unlock()
	var missing []Missing
	for _, d := range l.devices {
		if cause, next := l.whyMissing(d); cause != "" {
			missing = append(missing, Missing{d.address(), fmt.Sprintf("%04x:%04x", d.vendor, d.device), cause, next})
		}
	}
	return missing
}

func (l *Loader) whyMissing(d pciDevice) (cause, next string) {
	f := l.function(d.address())
	switch {
	case f != nil && f.renameErr != nil:
		return "it cannot be given its name: " + text.OneLine(f.renameErr), "wait if another adapter is starting; otherwise leave out of the image the driver whose device has that name"
	case d.dir.Has("infiniband"), f != nil && f.since.IsZero() && !l.probed(f):
		return "", ""
	}
	at := slices.IndexFunc(Families, func(f Family) bool { return f.Name == d.family() })
	if at < 0 {
		if slices.Contains([]uint16{classInfiniBand, classFabric, classOldInfiniBand}, d.class) {
			return "ibboot knows no driver for it", "name its driver with mkibboot -add-module"
		}
		return "", ""
	}
	if cause, next = l.whyNoDriver(Families[at], d); cause != "" {
		return cause, next
	}
	return l.whyNotStarted(Families[at], d)
}

// whyNoDriver looks for a fault in the image or the kernel's arguments.
func (l *Loader) whyNoDriver(family Family, d pciDevice) (cause, next string) {
	if l.unusable != nil {
		return l.unusable.Error(), "build the image from the modules of the kernel that it runs on"
	}
	index := l.walker.Index
	for _, name := range family.Modules {
		if err := l.failed[name]; err != nil && index.Has(name) {
			return err.Error(), "check the kernel's arguments, and that the image was built from this kernel's modules"
		}
		if !index.Has(name) && !d.boundTo(name) {
			return "the image lacks its driver, " + name, "build the image with mkibboot -drivers " + family.Name
		}
	}
	driver := family.Modules[0]
	if m, err := index.Module(driver); err == nil {
		for _, name := range m.Firmware {
			if FindFirmware("", l.path("lib/firmware"), l.release, name) == "" {
				return fmt.Sprintf("the image lacks the firmware %s for %s", name, driver), "build the image with mkibboot -firmware"
			}
		}
	}
	if !l.drives(family, d) {
		return fmt.Sprintf("this kernel's %s does not know it", driver), "build the image from a newer kernel"
	}
	return "", ""
}

// whyNotStarted explains an adapter whose driver is loaded, and quotes the kernel's log.
func (l *Loader) whyNotStarted(family Family, d pciDevice) (cause, next string) {
	const powerCycle = "power-cycle the node, and check the adapter's firmware and its slot"
	driver, probe := family.Modules[0], l.probes[d.address()]
	switch f := l.function(d.address()); {
	case f != nil && probe == nil && !l.probed(f):
		cause, next = "its firmware is still starting", "wait: a BlueField's waits for the card's own system; otherwise "+powerCycle
	case probe != nil && probe.running():
		cause, next = driver+" is still starting it", "wait: a driver may give the firmware two minutes; then "+powerCycle
	case probe != nil && probe.err != nil:
		cause, next = fmt.Sprintf("%s could not start it (%v)", driver, probe.err), powerCycle
	default:
		cause, next = driver+" offers no RDMA device for it", "wait if its firmware is being reset; otherwise "+powerCycle
	}
	log, err := readKernelLog(l.path("dev/kmsg"))
	if err != nil {
		return fmt.Sprintf("%s; the kernel's log cannot be read: %v", cause, err), next
	}
	// The RDMA half of a driver does not name the PCI address.
	subjects := append([]string{d.address(), "infiniband " + family.Name}, family.Modules[1:]...)
	if said := complaints(log, subjects...); len(said) > 0 {
		cause += `; the kernel says "` + strings.Join(said, `", "`) + `"`
	}
	return cause, next
}
