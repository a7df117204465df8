package iso

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestBothWaysLeadToTheProgram(t *testing.T) {
	le := binary.LittleEndian
	for arch, size := range map[string]int{"arm64": 1<<20 - 1, "amd64": 33 << 20} {
		program := bytes.Repeat([]byte{0xa5}, size)
		disc, err := Build(t.Context(), program, arch)
		if err != nil {
			t.Fatal(err)
		}
		const sector, bootRecord, efi, secondPartition = 2048, 17, 0xef, 0x1ce
		catalogue := disc[le.Uint32(disc[bootRecord*sector+0x47:])*sector:]
		asCD, asStick := le.Uint32(catalogue[40:])*sector, le.Uint32(disc[secondPartition+8:])*512
		if catalogue[1] != efi || disc[secondPartition+4] != efi || asCD != asStick {
			t.Fatalf("El Torito has platform %#x at %d, the partition table type %#x at %d", catalogue[1], asCD, disc[secondPartition+4], asStick)
		}
		const primaryVolume = 16
		if end := le.Uint32(disc[primaryVolume*sector+80:]) * sector; end < asCD+uint32(size) {
			t.Errorf("%s: the volume ends at %d, before the program does", arch, end)
		}
		file := filepath.Join(t.TempDir(), "disc")
		if err := os.WriteFile(file, disc, 0o644); err != nil {
			t.Fatal(err)
		}
		got, err := exec.Command("mtype", "-i", fmt.Sprintf("%s@@%d", file, asCD), "::EFI/BOOT/"+removablePaths[arch]).Output()
		if err != nil || !bytes.Equal(got, program) {
			t.Errorf("%s: read back %d of %d bytes: %v", arch, len(got), size, err)
		}
	}
}

func TestSameInputSameBytes(t *testing.T) {
	var discs [2][]byte
	for i := range discs {
		time.Sleep(time.Duration(i) * 2 * time.Second) // FAT's clock ticks this slowly
		var err error
		if discs[i], err = Build(t.Context(), []byte("program"), "amd64"); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(discs[0], discs[1]) {
		t.Error("two discs differ")
	}
}

func TestMissingTool(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := Build(t.Context(), nil, "amd64"); err == nil || !strings.Contains(err.Error(), "Debian: mtools and xorriso") {
		t.Errorf("got %v, want the packages to install", err)
	}
}
