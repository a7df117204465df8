package sample

import "slices"

// GRUB returns a GRUB for UEFI that has a prefix, and an early config unless
// that is empty. Nothing in it tells its vendor.
func GRUB(prefix, early string) []byte { return GRUBWith("", prefix, early, nil) }

// GRUBWith is GRUB with the text of its code, and a memory disk unless that is nil.
func GRUBWith(code, prefix, early string, memdisk []byte) []byte {
	record := func(kind uint32, data string) []byte {
		return append(le.AppendUint32(le.AppendUint32(nil, kind), uint32(len(data)+9)), data+"\x00"...)
	}
	records := record(0, "\x7fELF"+code)
	if memdisk != nil {
		records = append(records, record(1, string(memdisk))...)
	}
	if early != "" {
		records = append(records, record(2, early)...)
	}
	records = append(records, record(3, prefix)...)
	header := le.AppendUint64(le.AppendUint64([]byte("mimg\x00\x00\x00\x00"), 24), uint64(24+len(records)))
	return EFI(AMD64, "mods", string(slices.Concat(header, records)))
}

// Shim returns a shim.
func Shim() []byte { return EFI(AMD64, ".text", "UEFI SHIM") }

// IPXE returns an iPXE for UEFI with a script built in, unless that is empty.
func IPXE(script string) []byte { return EFI(AMD64, ".data", "#!gpxe\x00#!ipxe\x00"+script+"\x00\x01") }
