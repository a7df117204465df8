package kexec

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/u-root/u-root/pkg/dt"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
)

func usedTree() *dt.FDT {
	chosen := dt.NewNode("chosen", dt.WithProperty(
		dt.PropertyString("bootargs", "old"), dt.PropertyU64("linux,uefi-system-table", 7),
		dt.PropertyU64("linux,initrd-start", 1), dt.PropertyU64("linux,initrd-end", 2)))
	return &dt.FDT{Header: dt.Header{Magic: dt.Magic, Version: 17, LastCompVersion: 16}, RootNode: dt.NewNode("", dt.WithChildren(chosen))}
}

func TestARM64Layout(t *testing.T) {
	const imageAt, wantEntry, initrdAt = 0x8020_0000, 0x8220_0000, 0x8240_0000
	for _, initrd := range [][]byte{nil, []byte("initrd")} {
		l, err := arm64Layout(usedTree(), sample.Image(), initrd, "new", testSeed)
		must(t, err)
		entry, segments := place(t, l, imageAt)
		if entry != wantEntry || segments[0].at != imageAt || segments[0].span != 32<<20 {
			t.Fatalf("entry %#x, the Image in %#x bytes at %#x", entry, segments[0].span, segments[0].at)
		}
		start := segments[1].data
		if got := binary.LittleEndian.Uint64(start[32:]); got != imageAt {
			t.Errorf("the trampoline jumps to %#x", got)
		}
		tree, err := dt.ReadFDT(bytes.NewReader(start[binary.LittleEndian.Uint64(start[24:])-wantEntry:]))
		if err != nil {
			t.Fatal(err)
		}
		want := []dt.Property{
			dt.PropertyString("bootargs", "new"), dt.PropertyU64("linux,uefi-system-table", 7),
			{Name: "linux,initrd-start"}, {Name: "linux,initrd-end"},
			{Name: "kaslr-seed", Value: testSeed[:8]}, {Name: "rng-seed", Value: testSeed[8:]},
		}
		if initrd != nil {
			want[2], want[3] = dt.PropertyU64(want[2].Name, initrdAt), dt.PropertyU64(want[3].Name, initrdAt+6)
			if s := segments[2]; string(s.data) != "initrd" || s.at != initrdAt {
				t.Errorf("the initrd's segment is %v", s)
			}
		}
		for _, p := range want {
			got, found := tree.RootNode.Children[0].LookProperty(p.Name)
			if found != (p.Value != nil) || found && !bytes.Equal(got.Value, p.Value) {
				t.Errorf("%s is %v, want %v", p.Name, got, p.Value)
			}
		}
	}
}
