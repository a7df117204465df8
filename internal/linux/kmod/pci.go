package kmod

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// pciDevice is a PCI function that may be an RDMA adapter.
type pciDevice struct {
	dir            sysfs.Dir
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

func readPCI(dir sysfs.Dir) (pciDevice, error) {
	modalias, err := dir.Read("modalias")
	if err != nil {
		return pciDevice{}, err
	}
	d := pciDevice{dir: dir, modalias: modalias}
	var subVendor, subDevice uint32
	var base, sub uint16
	if _, err := fmt.Sscanf(d.modalias, "pci:v%8Xd%8Xsv%8Xsd%8Xbc%2Xsc%2X", &d.vendor, &d.device, &subVendor, &subDevice, &base, &sub); err != nil {
		return pciDevice{}, fmt.Errorf("%s/modalias: %w", dir, err)
	}
	d.class = base<<8 | sub
	return d, nil
}

func (d pciDevice) address() string { return filepath.Base(string(d.dir)) }

func (d pciDevice) mayBeAdapter() bool {
	return d.class>>8 == classNetwork || d.class == classOldInfiniBand
}

// boundTo reports whether the named driver has the device.
func (d pciDevice) boundTo(driver string) bool { return d.dir.Link("driver") == driver }

// leaveStub frees a device from pci-stub, with which a kernel keeps its built-in
// driver from starting every adapter.
func (d pciDevice) leaveStub() error {
	if !d.boundTo("pci-stub") {
		return nil
	}
	if err := os.WriteFile(string(d.dir.In("driver/unbind")), []byte(d.address()), 0); err != nil {
		return fmt.Errorf("taking PCI adapter %s from pci-stub: %w", d.address(), err)
	}
	return nil
}

// family names the driver that a device needs, or is "". It uses the PCI ids,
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
