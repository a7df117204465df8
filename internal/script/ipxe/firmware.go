package ipxe

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/efi"
	"github.com/ibboot/ibboot/internal/script/env"
)

// firmwareScopes returns the read-only scopes that describe the machine.
func firmwareScopes(node env.Node) []*scope {
	readOnly := func(name string, read func(fs.FS, setting) (value, bool)) *scope {
		return &scope{
			name: name, family: name, fixed: always, explicit: name != "smbios",
			provide: func(key setting) (value, bool) {
				if given, ok := node.SMBIOS[key.name]; ok && name == "smbios" {
					return smbiosText(key, given)
				}
				return read(node.Sys, key)
			},
		}
	}
	return []*scope{
		readOnly("smbios", smbiosSetting), readOnly("pci", pciSetting), readOnly("acpi", acpiSetting),
		readOnly("efi", efiSetting), readOnly("cpuid", cpuidSetting),
	}
}

// readSys returns nothing for a file that is missing or unreadable, because to a
// script both mean that the setting is not set.
func readSys(sys fs.FS, name string) []byte {
	if sys != nil {
		if data, err := fs.ReadFile(sys, name); err == nil {
			return data
		}
	}
	return nil
}

// listSys is readSys for the sorted names in a directory.
func listSys(sys fs.FS, dir string) (names []string) {
	if sys != nil {
		if entries, err := fs.ReadDir(sys, dir); err == nil {
			for _, entry := range entries {
				names = append(names, entry.Name())
			}
		}
	}
	return names
}

// cut returns a copy of as much of a field as data holds.
func cut(data []byte, offset, length uint64) []byte {
	end := uint64(len(data))
	return slices.Clone(data[min(offset, end):min(offset+length, end)])
}

const pciDevices = "bus/pci/devices"

func pciAddress(n uint64) string {
	return fmt.Sprintf("%04x:%02x:%02x.%x", uint16(n>>16), uint8(n>>8), uint8(n)>>3, n&7)
}

func parsePCIAddress(s string) (uint64, bool) {
	if s == "" {
		return 0, false
	}
	var segment, bus, slot, function uint64
	_, err := fmt.Sscanf(s, "%x:%x:%x.%x", &segment, &bus, &slot, &function)
	return segment<<16 | bus<<8 | slot<<3 | function, err == nil
}

// pciSetting reads busdevfn.offset.length from configuration space, as a number.
func pciSetting(sys fs.FS, key setting) (value, bool) {
	config := readSys(sys, pciDevices+"/"+pciAddress(key.tag>>16)+"/config")
	raw := cut(config, key.tag>>8&0xff, key.tag&0xff)
	slices.Reverse(raw)
	return provided(key, raw, hexrawType)
}

// pciscan steps a setting on to the next PCI device.
func (m *machine) pciscan(c call) error {
	r, err := m.destination(c.args[0])
	if err != nil {
		return err
	}
	var from uint64
	typ := cmp.Or(r.typ, uint16Type)
	if v, ok := r.get(); ok {
		if from, err = number([]byte(v.Text), false); err != nil {
			return err
		}
		from, typ = from+1, v.typ
	}
	if typ.width == 0 {
		return fmt.Errorf("%s has the type %s, which is no integer", r.name, typ.name)
	}
	for _, name := range listSys(m.Node.Sys, pciDevices) {
		if n, ok := parsePCIAddress(name); ok && n >= from && n>>(8*typ.width) == 0 {
			return m.storeBytes(r, bigEndian(n, typ.width), typ, env.Given)
		}
	}
	return no("there are no more devices")
}

// acpiSetting reads signature.index.0.offset.length from an ACPI table.
func acpiSetting(sys fs.FS, key setting) (value, bool) {
	name := "firmware/acpi/tables/" + string(bigEndian(key.tag>>32, 4))
	index := uint8(key.tag >> 24)
	table := readSys(sys, fmt.Sprint(name, int(index)+1)) // Linux numbers them only if there are several
	if table == nil && index == 0 {
		table = readSys(sys, name)
	}
	raw := cut(table, key.tag>>8&0xffff, cmp.Or(key.tag&0xff, env.MaxLine))
	if key.typ != nil && key.typ.width > 0 {
		slices.Reverse(raw)
	}
	return provided(key, raw, hexrawType)
}

// efiSetting reads the EFI variable of that name, preferring the global one.
func efiSetting(sys fs.FS, key setting) (value, bool) {
	const dir, global, attributes = "firmware/efi/efivars", "-" + efi.GlobalVendor, 4
	for _, name := range slices.Concat([]string{key.name + global}, listSys(sys, dir)) {
		if strings.HasPrefix(name, key.name+"-") && len(name) == len(key.name+global) && !strings.Contains(name, "/") {
			if data := readSys(sys, dir+"/"+name); len(data) > attributes {
				return provided(key, data[attributes:], hexType)
			}
		}
	}
	return value{}, false
}

// memoryMiB adds up the RAM in the firmware's memory map.
func memoryMiB(sys fs.FS) uint64 {
	var total uint64
	for _, region := range listSys(sys, "firmware/memmap") {
		read := func(name string) string {
			return strings.TrimSpace(string(readSys(sys, "firmware/memmap/"+region+"/"+name)))
		}
		start, startOK := parseUnsigned(read("start"))
		end, endOK := parseUnsigned(read("end"))
		if startOK && endOK && read("type") == "System RAM" {
			total += end - start + 1
		}
	}
	return total >> 20
}
