package ipxe

import (
	"bytes"
	"io/fs"
	"strings"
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
	table := readSys(sys, "firmware/dmi/tables/DMI")
	if len(table) == 0 {
		return smbiosFile(sys, key)
	}
	fields, texts := smbiosStructure(table, uint8(key.tag>>16), uint8(key.tag>>24))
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
		if length == 0 || length > len(texts) {
			return value{}, false
		}
		return provided(key, texts[length-1], stringType)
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
	content := strings.TrimSuffix(string(readSys(sys, "class/dmi/id/"+name)), "\n")
	if key.name != "uuid" {
		return provided(key, content, stringType)
	}
	raw, err := uuidType.parse(content)
	if err != nil {
		return value{}, false
	}
	return provided(key, raw, uuidType)
}

// smbiosStructure returns a structure's formatted part and its strings.
func smbiosStructure(table []byte, kind, instance uint8) (fields []byte, texts [][]byte) {
	const header = 4
	for len(table) >= header && table[1] >= header && int(table[1]) <= len(table) {
		fields = table[:table[1]]
		var tail []byte
		tail, table, _ = bytes.Cut(table[len(fields):], []byte{0, 0})
		if fields[0] == kind {
			if instance == 0 {
				return fields, bytes.Split(tail, []byte{0})
			}
			instance--
		}
	}
	return nil, nil
}

// littleEndianUUID reports SMBIOS 2.6 or later.
func littleEndianUUID(sys fs.FS) bool {
	entry := readSys(sys, "firmware/dmi/tables/smbios_entry_point")
	if bytes.HasPrefix(entry, []byte("_SM_")) && len(entry) >= 8 {
		return bytes.Compare(entry[6:8], []byte{2, 6}) >= 0
	}
	return !bytes.HasPrefix(entry, []byte("_DMI_"))
}
