package ipxe

import (
	"bytes"
	"io/fs"
	"strings"

	"github.com/ibboot/ibboot/internal/script/smbios"
)

// smbiosFiles are the kernel's copies of the named settings. Unlike the table,
// most can be read without being root.
var smbiosFiles = map[string]string{
	"manufacturer": "sys_vendor",
	"product":      "product_name",
	"serial":       "product_serial",
	"uuid":         "product_uuid",
	"board-serial": "board_serial",
	"asset":        "chassis_asset_tag",
}

// smbiosSetting reads a tag of the form instance.type.offset.length. A length of
// 0 means the string that the byte at the offset numbers, and an offset of 0
// means the string that the length numbers.
func smbiosSetting(sys fs.FS, key setting) (value, bool) {
	if key.family != "smbios" {
		return value{}, false
	}
	table := readSys(sys, smbios.TableFile)
	if len(table) == 0 {
		return smbiosFile(sys, key)
	}
	s, _ := smbios.Find(table, int(uint8(key.tag>>24)), func(s smbios.Structure) bool { return s.Type() == uint8(key.tag>>16) })
	fields := s.Fields
	offset, length := int(uint8(key.tag>>8)), int(uint8(key.tag))
	switch {
	case key.tag == 0 || offset >= len(fields):
		return value{}, false
	case offset == 0 && length == 0:
		return provided(key, fields, hexType)
	case offset == 0 || length == 0:
		if length == 0 {
			length = int(fields[offset])
		}
		return provided(key, s.Text(length), stringType)
	}
	raw := fields[offset:min(offset+length, len(fields))]
	if len(raw) == 16 && (key.typ == uuidType || key.typ == guidType) && littleEndianUUID(sys) {
		raw = swapUUID(raw)
	}
	return provided(key, raw, hexType)
}

func smbiosFile(sys fs.FS, key setting) (value, bool) {
	name, ok := smbiosFiles[key.name]
	if !ok {
		return value{}, false
	}
	return smbiosText(key, strings.TrimSuffix(string(readSys(sys, "class/dmi/id/"+name)), "\n"))
}

func smbiosText(key setting, content string) (value, bool) {
	if key.name != "uuid" {
		return provided(key, content, stringType)
	}
	raw, err := uuidType.parse(content)
	if err != nil {
		return value{}, false
	}
	return provided(key, raw, uuidType)
}

// littleEndianUUID reports SMBIOS 2.6 or later.
func littleEndianUUID(sys fs.FS) bool {
	entry := readSys(sys, "firmware/dmi/tables/smbios_entry_point")
	if bytes.HasPrefix(entry, []byte("_SM_")) && len(entry) >= 8 {
		return bytes.Compare(entry[6:8], []byte{2, 6}) >= 0
	}
	return !bytes.HasPrefix(entry, []byte("_DMI_"))
}
