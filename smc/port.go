package smc

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/smc/internal/mad"
)

// A LinkLayer is the kind of network that a port is on.
type LinkLayer string

// The link layers, as the kernel spells them.
const (
	InfiniBand LinkLayer = "InfiniBand" // and Omni-Path
	Ethernet   LinkLayer = "Ethernet"   // RoCE and iWARP
)

// A Port is one port of a local RDMA device.
type Port struct {
	Device    string    `json:"device"` // such as mlx5_0
	Number    int       `json:"port"`   // from 1
	LinkLayer LinkLayer `json:"link_layer"`
	GUID      GUID      `json:"port_guid"`
	PCI       string    `json:"pci_address,omitempty"` // such as 0000:3b:00.0
	Driver    string    `json:"driver,omitempty"`      // of the PCI function, such as mlx5_core
	Virtual   bool      `json:"virtual_function,omitempty"`
	Interface string    `json:"interface,omitempty"` // of an Ethernet port; package ipoib finds the others'
}

// String returns text such as "mlx5_0/1".
func (p Port) String() string { return fmt.Sprintf("%s/%d", p.Device, p.Number) }

func (p Port) omniPath() bool { return p.Driver == "hfi1" || strings.HasPrefix(p.Device, "hfi1_") }

// Ports lists the local ports from sysfs, in order of name, and sends nothing.
// It leaves out the [Planes] of a multi-plane adapter, which carry no
// data. A machine without RDMA has no ports, and that is no error.
func Ports() ([]Port, error) { return rdmaClass.ports() }

// ports lists the ports that carry data.
func (class dir) ports() ([]Port, error) {
	all, err := class.scan()
	return slices.DeleteFunc(slices.Clone(all), func(p Port) bool { return class.isPlane(p, all) }), err
}

// scan lists every port under the class directory.
func (class dir) scan() ([]Port, error) {
	devices, err := class.List()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("listing RDMA devices: %w", err)
	}
	var ports []Port
	for _, device := range devices {
		for _, number := range class.in(device, "ports").numbers() {
			// A device that is being added or removed is left for the next scan.
			if port, err := class.port(device, number); err == nil {
				ports = append(ports, port)
			}
		}
	}
	slices.SortStableFunc(ports, func(a, b Port) int { // mlx5_2 before mlx5_10
		stem := func(p Port) string { return strings.TrimRight(p.Device, "0123456789") }
		return cmp.Or(cmp.Compare(stem(a), stem(b)), cmp.Compare(len(a.Device), len(b.Device)))
	})
	return ports, nil
}

// of returns the directory of a port.
func (class dir) of(p Port) dir { return class.in(p.Device, "ports", strconv.Itoa(p.Number)) }

// port describes one port.
func (class dir) port(device string, number int) (Port, error) {
	p := Port{Device: device, Number: number}
	_, guid := mad.SplitGID(class.of(p).gid())
	p.GUID = GUID(guid)

	hardware := class.in(device, "device")
	p.Driver = hardware.Link("driver")
	p.Virtual = hardware.virtualFunction()
	if hardware.Link("subsystem") == "pci" {
		p.PCI = class.in(device).Link("device")
	}
	// The kernel removes a device's ports before its link to the hardware, so
	// this read comes last: it shows that the others saw a whole device.
	layer, err := class.of(p).Read("link_layer")
	if err != nil {
		return Port{}, err
	}
	p.LinkLayer = LinkLayer(layer)
	if p.LinkLayer == Ethernet {
		p.Interface = class.ethernetInterface(p)
	}
	return p, nil
}

// virtualFunction reports whether a PCI function is virtual. Only the host sees
// its parent; a guest can go by the device ids that mlx4 and mlx5 keep for them.
func (function dir) virtualFunction() bool {
	const mellanox = 0x15b3
	virtual := []int{0x1002, 0x1004, 0x1012, 0x1014, 0x1016, 0x1018, 0x101a, 0x101c, 0x101e, 0xa2d3}
	return function.Link("physfn") != "" ||
		function.Number("vendor") == mellanox && slices.Contains(virtual, function.Number("device"))
}

// ethernetInterface returns the network interface of a RoCE port, if it has one.
func (class dir) ethernetInterface(p Port) string {
	// The GID table can be empty while the interface is down. Soft-RoCE then
	// still names its parent, and hardware lists its interfaces.
	if name := cmp.Or(class.of(p).Text("gid_attrs/ndevs/0"), class.in(p.Device).Text("parent")); name != "" {
		return name
	}
	net := class.in(p.Device, "device", "net")
	names, err := net.List()
	if err != nil {
		return ""
	}
	for _, name := range names {
		if net.in(name).Number("dev_port") == p.Number-1 {
			return name
		}
	}
	return ""
}

// find returns a port as it is now. A device that registers again may come back
// under another name, and a virtual function may be given another GUID.
func (class dir) find(old Port) (Port, error) {
	named, err := class.port(old.Device, old.Number)
	if err == nil && (old.GUID == 0 || named.GUID == old.GUID) {
		return named, nil
	}
	ports, listErr := class.ports()
	if listErr != nil {
		return Port{}, listErr
	}
	for _, p := range ports {
		if p.GUID != 0 && p.GUID == old.GUID {
			return p, nil
		}
	}
	if err != nil {
		return Port{}, fmt.Errorf("%w: %w", ErrGone, err)
	}
	return named, nil
}
