package sniff

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
)

func TestReadBootCode(t *testing.T) {
	whole := sample.BootDisk("cmdpath", "(,gpt2)/grub", "echo early\n")
	changed := func(at int, to string) []byte {
		disk := slices.Clone(whole)
		copy(disk[at:], to)
		return disk
	}
	parted := slices.Concat([]byte("\xfa\xb8\x00\x10\x8e\xd0\xbc\x00\xb0"), make([]byte, 501), []byte("\x55\xaa"))
	active := slices.Clone(parted)
	active[446+16] = 0x80
	for name, c := range map[string]struct {
		disk []byte
		want string
	}{
		"whole":                  {whole, "(,gpt2)/grub echo early\n"},
		"no signature":           {changed(510, "\x00"), "starts nothing"},
		"only a table":           {changed(0, strings.Repeat("\x00", 440)), "starts nothing"},
		"parted's code":          {parted, "starts nothing"},
		"an active partition":    {active, "another boot loader"},
		"on another disk":        {changed(0x64, "\x81"), "from another disk"},
		"an overwritten start":   {changed(512, strings.Repeat("\x00", 512)), "damaged: sector 1 is not its start"},
		"a list that is garbled": {changed(1020, "\xff\xff"), "damaged: its list of sectors is too long"},
		"cut off":                {whole[:2048], "damaged: reading sector 4"},
		"garbled":                {changed(1024+60, "garbage"), "damaged: it cannot be unpacked"},
	} {
		build, err := ReadBootCode(bytes.NewReader(c.disk))
		got := build.Prefix + " " + build.Early
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// The packed data may end anywhere in a sector, with or without codes after it.
func TestAnyCoreImageIsReadBack(t *testing.T) {
	for seed := range uint64(20) {
		dice := rand.New(rand.NewPCG(seed, 0))
		code := make([]byte, 600+dice.IntN(2000))
		for i := range code {
			code[i] = byte(dice.Uint32())
		}
		disk := sample.BootDisk(string(code), "/grub", "")
		if seed%2 == 0 {
			clear(disk[1024+16 : 1024+20])
			disk[512+512-16]--
		}
		if build, err := ReadBootCode(bytes.NewReader(disk)); err != nil || build.Prefix != "/grub" || !bytes.Contains(build.Code, code) {
			t.Errorf("seed %d: %v, with the prefix %q", seed, err, build.Prefix)
		}
	}
}

func FuzzReadBootCode(f *testing.F) {
	f.Add(sample.BootDisk("cmdpath", "(,gpt2)/grub", "echo early\n"))
	f.Fuzz(func(t *testing.T, disk []byte) {
		if _, err := ReadBootCode(bytes.NewReader(disk)); err == nil && CheckBootCode(bytes.NewReader(disk)) != nil {
			t.Error("a GRUB was read from a disk that starts nothing")
		}
	})
}
