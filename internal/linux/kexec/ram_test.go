package kexec

import (
	"math/rand/v2"
	"slices"
	"testing"
)

const (
	x86IOMem = `00000000-00000fff : Reserved
00001000-0009fbff : System RAM
000f0000-000fffff : Reserved
  000f0000-000fffff : System ROM
00100000-bffdffff : System RAM
c0000000-febfffff : PCI Bus 0000:00
100000000-1bfffffff : System RAM
  12a000000-12ae01fff : Kernel code
1c0000000-23fffffff : System RAM
240000000-33fffffff : Soft Reserved
  240000000-2bfffffff : System RAM (kmem)
  2c0000000-33fffffff : System RAM
`
	arm64IOMem = `09000000-09000fff : pl011@9000000
40000000-6c1fffff : System RAM
  40210000-4173ffff : Kernel code
  48000000-480fffff : reserved
6c200000-6c54ffff : reserved
6c550000-6fffffff : System RAM
`
)

func TestParseIOMem(t *testing.T) {
	for iomem, want := range map[string]ramRanges{
		x86IOMem:                           {{0x1000, 0x9fc00}, {mib, 0xbffe_0000}, {4 * gib, 9 * gib}},
		arm64IOMem:                         {{0x4000_0000, 0x4800_0000}, {0x4810_0000, 0x6c20_0000}, {0x6c55_0000, 0x7000_0000}},
		"00000000-00000000 : System RAM\n": nil, // as a user sees it
		"nonsense\n":                       nil,
	} {
		if got, err := parseIOMem(iomem); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("got %x, %v; want %x", got, err, want)
		}
	}
}

func FuzzParseIOMem(f *testing.F) {
	f.Add(x86IOMem)
	f.Add(arm64IOMem)
	f.Fuzz(func(t *testing.T, iomem string) {
		ram, err := parseIOMem(iomem)
		for i, s := range ram {
			if err != nil || s.start >= s.end || i > 0 && s.start <= ram[i-1].end {
				t.Fatalf("got %x, %v", ram, err)
			}
		}
	})
}

func fits(ram ramRanges, l layout, base uint64) bool {
	return base%l.align == 0 && base >= l.lowest &&
		slices.ContainsFunc(ram, func(s span) bool { return s.has(base) && s.has(base+l.size-1) })
}

func mustFit(t *testing.T, ram ramRanges, l layout, base uint64) {
	t.Helper()
	if !fits(ram, l, base) {
		t.Fatalf("%#x bytes, aligned to %#x and from %#x on, are put at %#x in %x", l.size, l.align, l.lowest, base, ram)
	}
}

// Small numbers let the test try every base.
func TestPlacementAgainstEveryBase(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 2000 {
		ram := ramRanges{{0, 256}}
		for range random.IntN(5) {
			start := random.Uint64N(256)
			ram = ram.without(span{start, start + 1 + random.Uint64N(20)})
		}
		l := layout{size: 1 + random.Uint64N(150), align: 1 << random.IntN(5), lowest: random.Uint64N(100)}
		var bases []uint64
		for base := range uint64(256) {
			if fits(ram, l, base) {
				bases = append(bases, base)
			}
		}
		highest, ok := ram.highest(l)
		if ok != (bases != nil) || ok && highest != slices.Max(bases) {
			t.Fatalf("%v in %v: got %d, %t; the bases are %v", l, ram, highest, ok, bases)
		}
		l.fromBottom = true
		if lowest, found := ram.place(l); found != ok || ok && lowest != bases[0] {
			t.Fatalf("%v in %v, from the bottom: got %d, %t; the bases are %v", l, ram, lowest, found, bases)
		}
		if ok {
			addresses := []uint64{random.Uint64N(100), 100 + random.Uint64N(200)}
			mustFit(t, ram, l, ram.covering(l, addresses, highest))
		}
	}
}

func TestCrowdedLayoutCoversTheDownload(t *testing.T) {
	ram := ramRanges{{mib, 3 * gib}, {4 * gib, 13 * gib}}
	l := layout{size: 5*gib + 64*mib, align: 2 * mib}
	top, _ := ram.highest(l)
	download := []uint64{2 * gib, 4 * gib} // strays
	for at := uint64(5 * gib); at < 10*gib; at += 2 * mib {
		download = append(download, at)
	}
	if base := ram.covering(l, download, top); base != 5*gib || !ram.isCrowded(top, l.size, 1) {
		t.Errorf("the base is %#x", base)
	}
	if base := ram.covering(l, []uint64{0}, top); base != top {
		t.Errorf("without addresses, the base is %#x", base)
	}
	if ram.isCrowded(12*gib, gib, 2) || !ram.isCrowded(12*gib, gib, 4) {
		t.Error("1 GiB should crowd a NUMA node of 2.25 GiB, and not one of 4.5")
	}
}

func TestFindTPMLog(t *testing.T) {
	const tables = "<6>[    0.000000] efi: SMBIOS=0x1f520000 TPMFinalLog=0x1f7e4000 ACPI=0x1f77e000 "
	for messages, want := range map[string]span{
		tables + "TPMEventLog=0x1e0a5018 \n": {0x1e0a5018, 0x1e0a5018 + longestTPMLog},
		tables + "\n":                        {},
		"Command line: TPMEventLog=0x1000\n": {},
	} {
		if got := findTPMLog([]byte(messages)); got != want {
			t.Errorf("%q gives %x", messages, got)
		}
	}
}

func TestSurplus(t *testing.T) {
	inside := []bool{true, false, false, true, true, false, true}
	for lacking, want := range map[int][][2]int{-3: {{1, 3}, {5, 6}}, 0: {{1, 3}, {5, 6}}, 2: {{0, 4}, {5, 6}}, 9: {{0, 7}}} {
		if got := surplus(inside, lacking); !slices.Equal(got, want) {
			t.Errorf("with %d pages lacking: got %v, want %v", lacking, got, want)
		}
	}
}
