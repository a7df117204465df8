package disk

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const sectors = 1024

type image []byte

func (im image) reader() *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(im), 0, int64(len(im)))
}

func (im image) with(offset int, data string) image {
	im = slices.Clone(im)
	copy(im[offset:], data)
	return im
}

// withMBR puts a table in a sector. Each entry is a type, a first sector and a count.
func (im image) withMBR(sector int, entries ...[3]uint32) image {
	im = im.with(512*sector+510, "\x55\xaa")
	for i, e := range entries {
		raw := im[512*sector+446+16*i:]
		raw[4] = byte(e[0])
		le.PutUint32(raw[8:], e[1])
		le.PutUint32(raw[12:], e[2])
	}
	return im
}

func mbrDisk() image {
	return make(image, 512*sectors).with(440, "\x78\x56\x34\x12").
		withMBR(0, [3]uint32{0x83, 8, 92}, [3]uint32{0x05, 100, 900}).
		withMBR(100, [3]uint32{0x82, 4, 96}, [3]uint32{0x05, 200, 700}).
		withMBR(300, [3]uint32{0x8e, 8, 600})
}

// gptDisk has the entries 1 and 3. Its checksums are made after edit.
func gptDisk(sectorSize int, edit func(header, entries []byte)) image {
	im := make(image, sectorSize*sectors).withMBR(0, [3]uint32{0xee, 1, sectors - 1}).with(sectorSize, gptMagic)
	header, entries := im[sectorSize:][:92], im[2*sectorSize:][:4*128]
	for offset, value := range map[int]uint32{12: 92, 48: sectors - 3, 72: 2, 80: 4, 84: 128} {
		le.PutUint32(header[offset:], value)
	}
	for i, first := range map[int]uint64{0: 8, 2: 500} {
		copy(entries[128*i:], "\x28\x73\x2a\xc1\x1f\xf8\xd2\x11\xba\x4b\x00\xa0\xc9\x3e\xc9\x3b"+string(rune(i+1)))
		le.PutUint64(entries[128*i+32:], first)
		le.PutUint64(entries[128*i+40:], first+399)
	}
	if edit != nil {
		edit(header, entries)
	}
	le.PutUint32(header[88:], crc32.ChecksumIEEE(entries))
	le.PutUint32(header[16:], crc32.ChecksumIEEE(header))
	return im
}

func describe(name string, im image, sectorSize int64) string {
	d, err := Read(name, im.reader(), sectorSize)
	if err != nil {
		return err.Error()
	}
	words := []string{d.Table}
	for _, v := range d.Volumes {
		words = append(words, fmt.Sprintf("%s=%d+%d,%.8s,%.11s", v.Name, v.Start/sectorSize, v.Size/sectorSize, v.PartType, v.PartUUID))
	}
	return strings.Join(words, " ")
}

func TestTables(t *testing.T) {
	const gpt = "gpt nvme0n1p1=8+400,c12a7328,00000001-00 nvme0n1p3=500+400,c12a7328,00000003-00"
	for _, c := range [][2]string{
		{describe("sda", mbrDisk(), 512), "msdos sda1=8+92,83,12345678-01 sda5=104+96,82,12345678-05 sda6=308+600,8e,12345678-06"},
		{describe("nvme0n1", gptDisk(512, nil), 512), gpt},
		{describe("nvme0n1", gptDisk(4096, nil), 4096), gpt},
		{describe("vda", make(image, 512*sectors), 512), " vda=0+1024,,"},
		{describe("vda", make(image, 512*sectors).withMBR(0).with(54, "FAT16   ").with(446, "boot code"), 512), " vda=0+1024,,"},
	} {
		if c[0] != c[1] {
			t.Errorf("got  %s\nwant %s", c[0], c[1])
		}
	}
}

func TestDamagedTables(t *testing.T) {
	gpt := gptDisk(512, nil)
	for want, im := range map[string]image{
		"its first two sectors: it reaches past the end of the disk":           gpt[:700],
		"it reaches past the end of the disk":                                  gpt[:512*950],
		"its GPT has no protective MBR":                                        gpt.with(510, "\x00"),
		"its GPT header is missing":                                            gpt.with(512, "x"),
		"its GPT header has a wrong checksum":                                  gpt.with(512+12, "\xff\xff"),
		"its GPT entries have a wrong checksum":                                gpt.with(1024+32, "\x09"),
		"its GPT header claims 4278190084 entries of 128 bytes":                gptDisk(512, func(header, _ []byte) { header[83] = 0xff }),
		"its GPT header claims 4 entries of 0 bytes":                           gptDisk(512, func(header, _ []byte) { header[84] = 0 }),
		"partition 1 ends before it starts":                                    gptDisk(512, func(_, entries []byte) { entries[39] = 1 }),
		"partition 1: it reaches past the end of the disk":                     gptDisk(512, func(_, entries []byte) { copy(entries[40:], strings.Repeat("\xff", 8)) }),
		"its entry 2 is garbled":                                               mbrDisk().with(446+16, "\x33"),
		"partition 6: it reaches past the end of the disk":                     mbrDisk()[:512*800],
		"the chain of logical partitions: it lacks its signature":              mbrDisk().with(512*300+510, "\x00"),
		"the chain of logical partitions: it does not end":                     mbrDisk().withMBR(300, [3]uint32{0x05, 0, 900}),
		"the chain of logical partitions: it reaches past the end of the disk": mbrDisk()[:512*200],
	} {
		if got := describe("sda", im, 512); got != "the partition table of sda cannot be used: "+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func checkVolumesFit(t *testing.T, im image) {
	d, err := Read("sda", im.reader(), 512)
	if err != nil {
		return
	}
	for _, v := range d.Volumes {
		if v.Start < 0 || v.Size <= 0 || v.Start+v.Size > int64(len(im)) {
			t.Errorf("%s has %d bytes from %d on, and the disk has %d", v.Name, v.Size, v.Start, len(im))
		}
	}
}

func TestVolumesAlwaysFit(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	garble := func(data []byte) { data[dice.IntN(len(data))] = byte(dice.Uint32()) }
	for range 300 {
		mbr := mbrDisk()
		garble(mbr[512*[]int{0, 100, 300}[dice.IntN(3)]+446:][:32])
		checkVolumesFit(t, mbr[:len(mbr)-dice.IntN(2)*dice.IntN(len(mbr))])
		checkVolumesFit(t, gptDisk(512, func(header, entries []byte) { garble(header[72:88]); garble(entries[32:48]) }))
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(mbrDisk()[:2048]), uint16(sectors))
	f.Add([]byte(gptDisk(512, nil)[:2048]), uint16(sectors))
	f.Fuzz(func(t *testing.T, head []byte, count uint16) {
		checkVolumesFit(t, make(image, 512*int(count%2048)).with(0, string(head)))
		// The fuzzer would never find the checksums.
		checkVolumesFit(t, gptDisk(512, func(header, entries []byte) { copy(entries, head[copy(header[48:], head):]) }))
	})
}
