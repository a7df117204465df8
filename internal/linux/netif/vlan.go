package netif

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// MaxVLAN is the highest tag of a VLAN. The lowest is 1.
const MaxVLAN = 4094

// ownGroup marks the interfaces that AddVLAN has made. Unlike an alias, a group is
// there from the moment that the interface appears.
const ownGroup = 0x69626274

// AddVLAN creates the interface of an 802.1Q VLAN on parent, and leaves it down. The
// Undo deletes it. On a kernel without VLANs, the error wraps unix.EOPNOTSUPP.
func AddVLAN(parent Link, tag int) (Undo, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.ParentIndex, attrs.Group = parent.Index, ownGroup
	attrs.Name = fmt.Sprintf("%s.%d", parent.Name, tag)
	if _, err := Get(attrs.Name); len(attrs.Name) >= unix.IFNAMSIZ || !errors.Is(err, unix.ENODEV) {
		attrs.Name = fmt.Sprintf("if%d.%d", parent.Index, tag)
	}
	vlan := &netlink.Vlan{LinkAttrs: attrs, VlanId: tag}
	if err := netlink.LinkAdd(vlan); err != nil {
		return nil, fmt.Errorf("creating VLAN %d on %s: %w", tag, parent.Name, err)
	}
	return func() error { return undone("deleting "+attrs.Name, netlink.LinkDel(vlan)) }, nil
}

// SetPriority sets the 802.1p priority, from 0 to 7, of what a VLAN's interface sends.
func SetPriority(vlan Link, priority int) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = vlan.Name // beside an index this would be a rename, which Linux 6.1 refuses while it is up
	// A packet's own priority is 0, unless its socket has asked for another.
	change := &netlink.Vlan{LinkAttrs: attrs, VlanId: vlan.VLAN, EgressQosMap: map[uint32]uint32{0: uint32(priority)}}
	if err := netlink.LinkModify(change); err != nil {
		return fmt.Errorf("giving %s the priority %d: %w", vlan.Name, priority, err)
	}
	return nil
}
