package disk

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// A survey is what sysfs shows at one moment.
type survey struct {
	devices []device
	// starting says which disks are yet to appear, and driverless which never will.
	starting, driverless []error
}

type device struct {
	name string
	Place
}

// survey leaves out USB, Fibre Channel and the network's disks, since they are behind
// no storage controller.
func (m *Machine) survey() (s survey) {
	blocks := glob(m.sys, "block/*")
	for _, controller := range glob(m.sys, "bus/pci/devices/*") {
		if !kmod.IsStorageController(controller) {
			continue
		}
		if !controller.Has("driver") {
			s.driverless = append(s.driverless, fmt.Errorf("no driver has taken the storage controller %s (%04x:%04x)",
				base(controller), controller.Number("vendor"), controller.Number("device")))
		}
		own := slices.DeleteFunc(slices.Clone(blocks), func(block sysfs.Dir) bool { return !isBehind(block, controller) })
		if !m.hasShownAll(controller, len(own)) {
			s.starting = append(s.starting, fmt.Errorf("the storage controller %s has not shown all its disks", base(controller)))
		}
		for _, block := range own {
			known := slices.ContainsFunc(s.devices, func(d device) bool { return d.name == base(block) }) // by its other port
			if !known && block.Text("size") != "0" && !strings.HasPrefix(base(block), "sr") {
				s.devices = append(s.devices, device{base(block), placeOf(block, controller)})
			}
		}
	}
	slices.SortStableFunc(s.devices, func(a, b device) int {
		return cmp.Or(cmp.Compare(a.Controller, b.Controller), a.Unit-b.Unit, len(a.name)-len(b.name))
	})
	return s
}

func base(dir sysfs.Dir) string { return filepath.Base(string(dir)) }

var pciAddress = regexp.MustCompile(`^[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)

// controllerOf returns the nearest PCI device above dir, or "".
func controllerOf(dir sysfs.Dir) sysfs.Dir {
	for ; dir != "/"; dir = dir.In("..") {
		if pciAddress.MatchString(base(dir)) {
			return dir
		}
	}
	return ""
}

// isBehind also knows an NVMe namespace that may have several paths. That lies in its
// subsystem, which links to the controllers, and each path is a hidden disk.
func isBehind(block, controller sysfs.Dir) bool {
	return block.Number("hidden") == 0 && slices.ContainsFunc(append(glob(block, "device/nvme[0-9]*"), block),
		func(dir sysfs.Dir) bool { return controllerOf(dir) == controller })
}

// hasShownAll covers what can outlast the load of a driver: NVMe's start and its scan,
// and the probe of a SCSI disk.
func (m *Machine) hasShownAll(controller sysfs.Dir, shown int) bool {
	if controller.Link("driver") == "nvme" {
		return slices.ContainsFunc(glob(controller, "nvme/nvme*"), func(nvme sysfs.Dir) bool {
			return nvme.Text("state") == "live" && shown >= m.namespaces(base(nvme))
		})
	}
	return !slices.ContainsFunc(glob(m.sys, "bus/scsi/drivers/sd/*:*"), func(scsi sysfs.Dir) bool {
		return controllerOf(scsi) == controller && !scsi.Has("block")
	})
}

var ataPort = regexp.MustCompile(`^.*/(ata\d+)/`)

func placeOf(block, controller sysfs.Dir) Place {
	place := Place{Controller: base(controller), Root: -1, Unit: -1}
	dir := controller
	for ; pciAddress.MatchString(base(dir)); dir = dir.In("..") {
		var slot, function byte
		if _, err := fmt.Sscanf(base(dir)[len(base(dir))-4:], "%x.%x", &slot, &function); err == nil {
			place.Route = slices.Insert(place.Route, 0, slot<<3|function)
		}
	}
	if uid, err := strconv.Atoi(dir.Text("firmware_node/uid")); err == nil {
		place.Root = uid
	}
	if port := ataPort.FindStringSubmatch(string(block)); port != nil {
		place.Unit = sysfs.Dir(port[0]).In("ata_port", port[1]).Number("port_no") - 1
	} else if block.Has("nsid") {
		place.Unit = block.Number("nsid")
	}
	return place
}
