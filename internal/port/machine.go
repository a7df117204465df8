package port

import (
	"context"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/ipoib"
	"github.com/ibboot/ibboot/smc"
)

// This file lists all that a port acts through, so that tests can replace it.

// A machine is the kernel's RDMA devices and network interfaces.
type machine struct {
	sys         sysfs.Dir
	ports       func() ([]smc.Port, error)
	openClient  func(smc.Port, smc.Config) (fabric, error)
	openIPoIB   func(context.Context, smc.Info, ipoib.Config) (*ipoibLink, error)
	ipoibNames  func(smc.GUID) ([]string, error)
	links       func() ([]netif.Link, error)
	addrs       func(name string) ([]netip.Prefix, error)
	linkByName  func(name string) (netif.Link, error)
	linkByIndex func(index int) (netif.Link, error)
	waitCarrier func(ctx context.Context, name string) error
	up, ownARP  func(name string) (netif.Undo, error)
	setIPv6     func(name string, on bool) (netif.Undo, error)
	addSoftRoCE func(device, ethernet string) (netif.Undo, error)
	addVLAN     func(parent netif.Link, tag int) (netif.Undo, error)
	setPriority func(vlan netif.Link, priority int) error
	functions   func() []kmod.Function // nil if the drivers are not ours to load
}

// A fabric is an *smc.Client.
type fabric interface {
	Update(ctx context.Context) (smc.Info, error)
	WaitActive(ctx context.Context, waiting func(smc.Info)) (smc.Info, error)
	Neighbour(ctx context.Context) (smc.Neighbour, error)
	Group(ctx context.Context, key smc.PKey) (smc.Group, error)
	CreateGroup(ctx context.Context, key smc.PKey) (smc.Group, error)
	Close() error
}

// A driver is the part of a *kmod.Loader that restarts an adapter.
type driver interface {
	CanRestart(pci string) bool
	Restart(ctx context.Context, pci string) error
}

// An ipoibLink is an *ipoib.Link, with its calls to the kernel apart from its fields.
type ipoibLink struct {
	*ipoib.Link
	waitCarrier func(context.Context) error
	maxMTU      func() int
	close       netif.Undo
}

var linux = &machine{
	sys: sysfs.Root, ports: smc.Ports, ipoibNames: ipoib.Interfaces,
	openClient: func(p smc.Port, cfg smc.Config) (fabric, error) { return smc.Open(p, cfg) },
	openIPoIB: func(ctx context.Context, info smc.Info, cfg ipoib.Config) (*ipoibLink, error) {
		l, err := ipoib.Open(ctx, info, cfg)
		if err != nil {
			return nil, err
		}
		return &ipoibLink{l, l.WaitCarrier, l.MaxMTU, l.Close}, nil
	},
	links: netif.List, addrs: netif.Addrs, linkByName: netif.Get, linkByIndex: netif.ByIndex, waitCarrier: netif.WaitCarrier,
	up: netif.Up, ownARP: netif.OwnARP, setIPv6: netif.SetIPv6, addSoftRoCE: netif.AddSoftRoCE,
	addVLAN: netif.AddVLAN, setPriority: netif.SetPriority,
}

// ownInterface returns the name of a port's own IPoIB interface, as against its
// children's, or "" if it has none.
func (m *machine) ownInterface(port smc.GUID) string {
	if names, err := m.ipoibNames(port); err == nil && len(names) > 0 {
		return names[0]
	}
	return ""
}

// nodeGUID returns zero if the GUID cannot be read.
func (m *machine) nodeGUID(device string) (guid smc.GUID) {
	if guid.UnmarshalText([]byte(m.sys.In("class/infiniband", device).Text("node_guid"))) != nil {
		return 0
	}
	return guid
}

func (m *machine) isEthernet(name string) bool {
	link, err := m.linkByName(name)
	return err == nil && link.Type == unix.ARPHRD_ETHER
}
