package kmod

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// A BMC's remote console presents a USB keyboard.
var usbKeyboard = []string{"hid_generic", "usbhid"}

// usbControllers are in the order of loading. The faster ones come first because
// they take over the ports that they share with slower ones.
var usbControllers = []struct {
	class  int // PCI's, with the programming interface
	module string
}{{0x0c0330, "xhci_pci"}, {0x0c0320, "ehci_pci"}, {0x0c0300, "uhci_hcd"}, {0x0c0310, "ohci_pci"}}

// KeyboardModules returns all the drivers that a keyboard may need.
func KeyboardModules() []string {
	names := slices.Clone(usbKeyboard)
	for _, c := range usbControllers {
		names = append(names, c.module)
	}
	return names
}

// LoadKeyboard is LoadOptional for those of them that this machine can use.
func (l *Loader) LoadKeyboard(ctx context.Context) error {
	devices, err := filepath.Glob(l.path("sys/bus/pci/devices/*"))
	if err != nil {
		return err
	}
	var classes []int
	for _, device := range devices {
		classes = append(classes, sysfs.Dir(device).Number("class"))
	}
	var drivers []string
	for _, c := range usbControllers {
		if slices.Contains(classes, c.class) {
			drivers = append(drivers, c.module)
		}
	}
	if drivers == nil {
		return nil
	}
	return l.LoadOptional(ctx, slices.Concat(usbKeyboard, drivers))
}
