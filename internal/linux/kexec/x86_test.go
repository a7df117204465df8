package kexec

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
)

var testSeed = []byte("a seed of forty bytes, none of it random")

// relocatable is sample.BzImage with the fields that only a loader reads.
func relocatable() []byte {
	b := sample.BzImage()
	le.PutUint32(b[0x230:], 2*mib)
	le.PutUint64(b[0x258:], 16*mib)
	return b
}

// place returns l's segments at base, and checks what kexec_load would.
func place(t *testing.T, l layout, base uint64) (entry uint64, segments []segment) {
	t.Helper()
	entry, segments, err := l.at(base)
	must(t, err)
	sorted := slices.SortedStableFunc(slices.Values(segments), func(a, b segment) int { return cmp.Compare(a.at, b.at) })
	end, entered := base, false
	for _, s := range sorted {
		if s.at < end || (s.at|s.span)%uint64(os.Getpagesize()) != 0 || length(s.data) > s.span {
			t.Fatalf("%d bytes in a span of %#x at %#x, after %#x", len(s.data), s.span, s.at, end)
		}
		end, entered = s.at+s.span, entered || span{s.at, s.at + length(s.data)}.has(entry)
	}
	if end > base+l.size || !entered {
		t.Fatalf("the segments end at %#x, and the entry is %#x; the layout has %#x bytes at %#x", end, entry, l.size, base)
	}
	return entry, segments
}

// memory is what the new kernel finds.
type memory []segment

func (m memory) from(t *testing.T, address uint64) []byte {
	t.Helper()
	for _, s := range m {
		if (span{s.at, s.at + length(s.data)}).has(address) {
			return s.data[address-s.at:]
		}
	}
	t.Fatalf("nothing is loaded at %#x", address)
	return nil
}

// zeroPage is Linux's struct boot_params. It is spelled out by its fields' sizes,
// so that it shares no offset with the code under test.
type zeroPage struct {
	Screen                                       [64]byte
	_                                            [48]byte
	RSDP                                         uint64
	_                                            [72]byte
	InitrdHigh, InitrdSizeHigh, CmdlineHigh      uint32
	_                                            [244]byte
	EFISignature                                 [4]byte
	SystemTable, RangeSize, RangeVersion         uint32
	EFIMap, EFIMapSize, SystemTableHigh, MapHigh uint32
	AltMem, _                                    uint32
	E820Count, EDDCount, SignatureCount, _       uint8
	SecureBoot, _, _, Sentinel, _                uint8
	_                                            [17]byte
	Magic                                        [4]byte
	_                                            [10]byte
	Loader, LoadFlags                            uint8
	_                                            [6]byte
	Initrd, InitrdSize                           uint32
	_                                            [8]byte
	Cmdline                                      uint32
	_                                            [36]byte
	SetupData, Preferred                         uint64
	InitSize                                     uint32
	_                                            [44]byte
	Signatures                                   [16]uint32
	E820                                         [128]rawE820
	_                                            [48]byte
	EDD                                          [6][82]byte
	_                                            [276]byte
}

type rawE820 struct {
	Start, Size uint64
	Kind        uint32
}

func joined(low, high uint32) uint64 { return uint64(high)<<32 | uint64(low) }

func decode[T any](t *testing.T, b []byte, into T) T {
	t.Helper()
	_, err := binary.Decode(b, le, into)
	must(t, err)
	return into
}

// boot lays a kernel out, and reads the result back as that kernel would.
func boot(t *testing.T, f firmware, base uint64, initrd []byte, cmdline string) (*zeroPage, memory, map[uint32][]byte) {
	t.Helper()
	l, err := x86Layout(f, relocatable(), initrd, cmdline, testSeed)
	must(t, err)
	entry, segments := place(t, l, base)
	m := memory(segments)
	operand := func(opcode string) uint64 {
		stub := m.from(t, entry)
		return le.Uint64(stub[bytes.LastIndex(stub[:0x80], []byte(opcode))+2:])
	}
	if code := relocatable()[2*512:]; operand("\x48\xb8") != base+0x200 || !bytes.Equal(m.from(t, base), code) || segments[0].span != 64*mib {
		t.Fatalf("the stub jumps to %#x, for a kernel in %#x bytes at %#x", operand("\x48\xb8"), segments[0].span, base)
	}
	p := decode(t, m.from(t, operand("\x48\xbe")), new(zeroPage))
	records := map[uint32][]byte{}
	for at := p.SetupData; at != 0; {
		record := m.from(t, at)
		records[le.Uint32(record[8:])], at = record[16:][:le.Uint32(record[12:])], le.Uint64(record)
	}
	return p, m, records
}

// usedFirmware has 0xee in every field that the running kernel was given.
func usedFirmware(e820 int) (f firmware) {
	copy(f.params[:], bytes.Repeat([]byte{0xee}, paramsSize))
	for i := range uint64(e820) {
		f.e820 = append(f.e820, e820Entry{span{i * 32 * mib, (i + 1) * 32 * mib}, uint32(1 + i%5)})
	}
	return f
}

func withUEFI(f firmware) firmware {
	copy(f.params[0x1c0:], "EL64")
	le.PutUint32(f.params[0x1c8:], 48)
	f.efi = &efiState{vendor: 0x11, configTable: 0x22, smbios: 0x33, runtime: []efiRange{
		{5, 0x7e00_0000, 0xffff_fffe_fe00_0000, 16, 1<<63 | 0xf}, {11, 0xffc0_0000, 0xffff_fffe_fc00_0000, 1024, 1<<63 | 1},
	}}
	return f
}

func TestBootParamsUnderBIOS(t *testing.T) {
	if size := binary.Size(zeroPage{}); size != 4096 {
		t.Fatalf("the test's own struct has %d bytes", size)
	}
	p, _, records := boot(t, usedFirmware(1), 32*mib, nil, "")
	const old = 0xeeeeeeee
	want := zeroPage{
		RSDP: old<<32 | old, AltMem: 31*1024 - 1, E820Count: 1, EDDCount: 0xee, SignatureCount: 0xee,
		Magic: [4]byte([]byte("HdrS")), Loader: 0xd0, Preferred: 16 * mib, InitSize: 64 * mib,
		Cmdline: p.Cmdline, SetupData: p.SetupData,
	}
	copy(want.Screen[:], bytes.Repeat([]byte{0xee}, 64))
	le.PutUint16(want.Screen[2:], 31*1024-1)
	decode(t, bytes.Repeat([]byte{0xee}, 512), &want.Signatures)
	decode(t, bytes.Repeat([]byte{0xee}, 512), &want.EDD)
	want.E820[0] = rawE820{0, 32 * mib, 1}
	if *p != want {
		t.Errorf("got  %x\nwant %x", *p, want)
	}
	if len(records) != 1 || !bytes.Equal(records[9], testSeed) {
		t.Errorf("the setup data is %v", records)
	}
}

func TestBootParamsUnderUEFI(t *testing.T) {
	f := withUEFI(usedFirmware(3))
	clear(f.params[0x70:0x78])
	f.rsdp = 0x7f77e014
	p, m, records := boot(t, f, 8*gib, nil, "")
	if string(p.EFISignature[:]) != "EL64" || p.SystemTable&p.SystemTableHigh&p.RangeVersion != 0xeeeeeeee || p.SecureBoot != 0xee || p.RSDP != f.rsdp {
		t.Errorf("the boot parameters are %x", *p)
	}
	if got := *decode(t, records[4], new([12]uint64)); got != [12]uint64{0x11, 0, 0x22, 0x33} || len(records[4]) != 96 {
		t.Errorf("the EFI record is %x", records[4])
	}
	got := *decode(t, m.from(t, joined(p.EFIMap, p.MapHigh)), new([2][6]uint64))
	want := [2][6]uint64{{5, 0x7e00_0000, 0xffff_fffe_fe00_0000, 16, 1<<63 | 0xf}, {11, 0xffc0_0000, 0xffff_fffe_fc00_0000, 1024, 1<<63 | 1}}
	if got != want || p.RangeSize != 48 || p.EFIMapSize != 96 {
		t.Errorf("the EFI map has %d bytes, in steps of %d: %x", p.EFIMapSize, p.RangeSize, got)
	}
}

func TestKernelFindsAllThatItWasGiven(t *testing.T) {
	// Pages that are never touched take no memory.
	huge, err := unix.Mmap(-1, 0, 9*gib, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	must(t, err)
	defer func() { must(t, unix.Munmap(huge)) }()
	random := rand.New(rand.NewPCG(5, 6))
	for i := range 300 {
		f := usedFirmware(1 + i)
		if i%2 == 0 {
			f = withUEFI(f)
		}
		initrd, cmdline := huge[:1+random.IntN(len(huge)>>random.IntN(30))], strings.Repeat("x", random.IntN(2017))
		p, m, records := boot(t, f, (8+random.Uint64N(1<<random.IntN(20)))*2*mib, initrd, cmdline)

		found := m.from(t, joined(p.Initrd, p.InitrdHigh))
		if size := joined(p.InitrdSize, p.InitrdSizeHigh); &found[0] != &initrd[0] || size != length(initrd) {
			t.Fatalf("an initrd of %d bytes is found with %d, or elsewhere", len(initrd), size)
		}
		if !bytes.HasPrefix(m.from(t, joined(p.Cmdline, p.CmdlineHigh)), []byte(cmdline+"\x00")) {
			t.Fatalf("a command line of %d bytes is not found", len(cmdline))
		}
		var entries []e820Entry
		for _, e := range slices.Concat(p.E820[:p.E820Count], decode(t, records[1], make([]rawE820, len(records[1])/20))) {
			entries = append(entries, e820Entry{span{e.Start, e.Start + e.Size}, e.Kind})
		}
		if !slices.Equal(entries, f.e820) {
			t.Fatalf("a memory map of %d entries is found as %v", len(f.e820), entries)
		}
	}
}

func TestX86Refusals(t *testing.T) {
	for want, change := range map[string]func(f *firmware, kernel []byte){
		"kexec-refused...5-level paging...no5lvl": func(f *firmware, kernel []byte) { f.fiveLevels, kernel[0x236] = true, 0x1f },
		"kexec-refused...32-bit UEFI":             func(f *firmware, _ []byte) { copy(f.params[0x1c0:], "EL32") },
		"not-a-kernel...alignment 0x200003":       func(_ *firmware, kernel []byte) { kernel[0x230] = 3 },
		"not-a-kernel...ends at 0x301":            func(_ *firmware, kernel []byte) { kernel[0x201] = 0xff },
		"not-a-kernel...no room for code":         func(_ *firmware, kernel []byte) { kernel[0x1f1] = 0xff },
		"":                                        func(f *firmware, _ []byte) { f.fiveLevels = true },
	} {
		f, kernel := withUEFI(usedFirmware(1)), relocatable()
		change(&f, kernel)
		if _, err := x86Layout(f, kernel, nil, "", nil); !says(verdict(err), want) {
			t.Errorf("got %q, want %q", verdict(err), want)
		}
	}
}

// Whatever a header says, the kernel is refused in words, or lies whole in RAM.
func FuzzLayout(f *testing.F) {
	f.Add(relocatable(), uint16(1))
	f.Add(sample.Image(), uint16(5000))
	ram := ramRanges{{0x1000, 0x9f000}, {mib, 3 * gib}, {4 * gib, 9*gib + 0x3000}}
	f.Fuzz(func(t *testing.T, kernel []byte, initrdSize uint16) {
		check := func(l layout, err error) {
			if err != nil && !errs.Has[*NotKernelError](err) {
				t.Fatal(err)
			}
			if base, ok := ram.highest(l); err == nil && ok {
				place(t, l, base)
				mustFit(t, ram, l, base)
			}
		}
		initrd := make([]byte, initrdSize)
		check(x86Layout(withUEFI(usedFirmware(200)), kernel, initrd, fmt.Sprint(initrdSize), testSeed))
		check(arm64Layout(usedTree(), kernel, initrd, "", nil))
	})
}
