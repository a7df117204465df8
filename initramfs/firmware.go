package initramfs

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/kmod"
)

// undeclaredFirmware lists fallback files that a driver loads but its modinfo omits.
var undeclaredFirmware = map[string][]string{
	"hfi1": {"hfi1_dc8051_d.fw", "hfi1_fabric_d.fw", "hfi1_sbus_d.fw", "hfi1_pcie_d.fw", "hfi1_platform.dat"},
}

func (b *builder) copyFirmware(from source, modules []*kmod.Module) error {
	b.begin("firmware")
	root, dir := from.root, from.firmware()
	if b.Firmware != "" {
		if root, dir = "", b.Firmware; !isDir(dir) {
			return fmt.Errorf("the firmware folder %s is not a folder", dir)
		}
	}
	copied := map[string]bool{}
	for _, m := range modules {
		var missing []string
		for _, name := range slices.Concat(m.Firmware, undeclaredFirmware[m.Name]) {
			source := kmod.FindFirmware(root, dir, b.report.Release, name)
			if source == "" && slices.Contains(m.Firmware, name) {
				missing = append(missing, name)
			}
			if source == "" || copied[name] {
				continue
			}
			content, err := kmod.ReadFile(source)
			if err == nil {
				err = b.file(path.Join("lib/firmware", name), content, 0o644)
			}
			if err != nil {
				return err
			}
			copied[name] = true
		}
		if missing != nil {
			b.warn("%s may need firmware that is not in %s: %s", m.Name, dir, strings.Join(missing, ", "))
		}
	}
	return nil
}
