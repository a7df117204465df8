package smc

import (
	"slices"

	"github.com/ibboot/ibboot/smc/internal/mad"
)

// Planes returns the ports of the SMI device that belongs to a multi-plane port,
// such as a ConnectX-8's. They take that port's SMPs, each into its own plane of
// the fabric, and carry nothing else. Other ports have none, and nor does this
// one until an administrator adds the device.
func Planes(p Port) ([]Port, error) { return rdmaClass.planes(p) }

func (class dir) planes(parent Port) ([]Port, error) {
	all, err := class.scan()
	return slices.DeleteFunc(all, func(p Port) bool { return !class.isParent(parent, p) }), err
}

// isPlane reports whether p belongs to an SMI device, which sysfs does not mark.
// Its ports share one GUID, and that shows even if the parent cannot be read.
func (class dir) isPlane(p Port, all []Port) bool {
	return slices.ContainsFunc(all, func(other Port) bool {
		sibling := other.Device == p.Device && other.Number != p.Number && sameGUID(p, other)
		return sibling || class.isParent(other, p)
	})
}

// isParent reports whether a port has left its subnet management to a plane: to
// another device on the same hardware.
func (class dir) isParent(parent, plane Port) bool {
	samePCI := plane.PCI != "" && plane.PCI == parent.PCI && plane.LinkLayer == InfiniBand && parent.LinkLayer == InfiniBand
	return plane.Device != parent.Device && (samePCI || sameGUID(plane, parent)) && class.smDisabled(parent) && !class.smDisabled(plane)
}

func sameGUID(a, b Port) bool {
	return a.GUID != 0 && a.GUID == b.GUID && a.LinkLayer == InfiniBand && b.LinkLayer == InfiniBand
}

// smDisabled costs the adapter a firmware command.
func (class dir) smDisabled(p Port) bool {
	return mad.Capabilities(class.of(p).Number("cap_mask"))&mad.CapSMDisabled != 0
}
