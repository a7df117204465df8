package sample

import (
	"bytes"
	"slices"

	"github.com/ulikunitz/xz/lzma"
)

// BootDisk returns the start of a disk on which GRUB is installed for BIOS. Its core
// image is in two runs of sectors, with a gap between them.
func BootDisk(code, prefix, early string) []byte {
	const sector, decompressorSize = 512, 48
	image := GRUBWith(code, prefix, early, nil)[Size:]
	var packed bytes.Buffer
	w, err := lzma.WriterConfig{Properties: &lzma.Properties{LC: 3, PB: 2}, DictCap: 1 << 16, Size: int64(len(image))}.NewWriter(&packed)
	if err == nil {
		_, err = w.Write(image)
	}
	if err != nil || w.Close() != nil {
		panic("packing into memory has failed")
	}
	core := append(make([]byte, decompressorSize), packed.Bytes()[lzma.HeaderLen:]...)
	le.PutUint32(core[8:], uint32(len(core)-decompressorSize))
	le.PutUint32(core[12:], uint32(len(image)))
	codes := sector + -len(core)&(sector-1)
	le.PutUint32(core[16:], uint32(codes))
	core = append(core, bytes.Repeat([]byte{0xec}, codes)...)

	mbr, first := make([]byte, sector), make([]byte, sector)
	copy(mbr, "\xeb\x63")
	mbr[0x5c], mbr[0x64] = 1, 0xff
	copy(mbr[0x180:], "GRUB ")
	copy(mbr[sector-2:], "\x55\xaa")
	copy(first[0x11b:], "loading")
	first[sector-12], first[sector-4] = 2, 1
	first[sector-24], first[sector-16] = 4, byte(len(core)/sector-1)
	return slices.Concat(mbr, first, core[:sector], make([]byte, sector), core[sector:])
}

// SystemdBoot returns a systemd-boot.
func SystemdBoot() []byte { return Unified(".sdmagic", "#### LoaderInfo: systemd-boot 257 ####") }
