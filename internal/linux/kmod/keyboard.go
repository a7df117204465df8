package kmod

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// Keyboard are the drivers of a USB keyboard, which is what a BMC's remote
// console presents, in the order of loading. The faster controllers come first
// because they take over the ports that they share with slower ones. A kernel
// need not have them all.
var Keyboard = []string{"hid_generic", "usbhid", "xhci_pci", "ehci_pci", "uhci_hcd", "ohci_pci"}

const classUSB = 0x0c03

// LoadKeyboard loads whichever of the Keyboard drivers the image has, and starts
// the USB controllers. Give it a Loader of its own, so that the adapters'
// drivers do not wait for it.
func (l *Loader) LoadKeyboard(ctx context.Context) error {
	names := l.available(Keyboard)
	if len(names) == 0 {
		return nil
	}
	var errs []error
	for _, name := range names {
		errs = append(errs, l.Probe(ctx, name))
	}
	return errors.Join(append(errs, l.probeUSBControllers())...)
}

// probeUSBControllers offers each controller without a driver to the drivers
// again. One that was loaded during another Loader's withoutProbing took none.
func (l *Loader) probeUSBControllers() error {
	dirs, err := filepath.Glob(l.path("sys/bus/pci/devices/*"))
	errs := []error{err}
	for _, dir := range dirs {
		// Load reports a device that cannot be read.
		if d, err := readPCI(sysfs.Dir(dir)); err == nil && d.class == classUSB && !d.dir.Has("driver") {
			if err := os.WriteFile(l.path("sys/bus/pci/drivers_probe"), []byte(d.address()), 0); err != nil {
				errs = append(errs, fmt.Errorf("starting USB controller %s: %w", d.address(), err))
			}
		}
	}
	return errors.Join(errs...)
}
