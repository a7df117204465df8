package sniff

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/text"
)

func of(b []byte) Info { return Inspect(bytes.NewReader(b), int64(len(b))) }

func pack(t testing.TB, b []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	if _, err := w.Write(b); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func patch(b []byte, offset int, with string) []byte {
	copy(b[offset:], with)
	return b
}

func inUTF16(order binary.AppendByteOrder, s string) (b []byte) {
	for _, unit := range utf16.Encode([]rune("\ufeff" + s)) {
		b = order.AppendUint16(b, unit)
	}
	return b
}

type example struct {
	name string
	file []byte
	kind Kind
	says string
}

func examples(t testing.TB) []example {
	blank := func() []byte { return make([]byte, 1024) }
	return []example{
		{"nothing", nil, Empty, "an empty file"},
		{"zeros", blank(), Unknown, "1.0 KiB of data of no known format"},
		{"bzImage", sample.BzImage(), Kernel, "a Linux kernel for amd64"},
		{"half a bzImage", sample.BzImage()[:2048], TruncatedKernel, "(2048 of 4096 bytes)"},
		{"32-bit bzImage", patch(sample.BzImage(), 0x236, "\x04"), OtherBzImage, "32-bit"},
		{"old bzImage", patch(sample.BzImage(), 0x206, "\x0b"), OtherBzImage, "older"},
		{"Image", sample.Image(), Kernel, "for arm64"},
		{"Image with no stub", patch(blank(), 0x38, "ARM\x64"), Kernel, "for arm64"},
		{"Image.gz", pack(t, sample.Image()), Kernel, "for arm64"},
		{"zboot", sample.Zboot("zstd22", []byte("packed")), Kernel, "for arm64"},
		{"RISC-V", patch(blank(), 0x38, "RSC\x05"), Kernel, "for riscv64"},
		{"zImage", patch(blank(), 0x24, "\x18\x28\x6f\x01"), Kernel, "for arm"},
		{"LoongArch", patch(sample.EFI(0x6264, ".text", ""), 0x38, "\xcd\x23\x82\x81"), Kernel, "for loong64"},
		{"vmlinux", patch(blank(), 0, "\x7fELF"), ELF, "vmlinux"},

		{"pxelinux.0", patch(blank(), 0, "\xea PXELINUX 6.04"), PXELINUX, "PXELINUX"},
		{"syslinux.efi", sample.EFI(sample.AMD64, ".text", "pxelinux.cfg/"), PXELINUX, ""},
		{"undionly.kpxe", patch(blank(), 0, "\xea PXE->EB:"), IPXE, "iPXE boot loader"},
		{"ipxe.lkrn", patch(sample.BzImage(), 1400, "Installation failed - cannot continue"), IPXE, ""},
		{"ipxe.efi with a script built in", sample.EFI(sample.ARM64, ".text", "#!ipxe\nchain pxelinux.cfg"), IPXE, ""},
		{"core.0", patch(blank(), 0, "\xb2\x7f\xea\x00\x82"), GRUB, "GRUB"},
		{"grubx64.efi", sample.EFI(sample.AMD64, "mods", "syslinux"), GRUB, ""},
		{"shimx64.efi", sample.EFI(sample.AMD64, ".text", "UEFI SHIM"), Shim, "shim"},
		{"unified kernel", sample.EFI(sample.AMD64, ".linux", "#!ipxe"), UnifiedKernel, "unified"},
		{"other program", sample.EFI(sample.AMD64, ".text", ""), EFI, "a UEFI program"},

		{"cpio", []byte("07070100000000"), Archive, "initrd"},
		{"cpio.gz", pack(t, []byte("07070100000000")), Archive, "initrd"},
		{"other gzip", pack(t, []byte("#!ipxe\n")), Compressed, ""},
		{"broken gzip", []byte("\x1f\x8b"), Compressed, ""},
		{"zstd", []byte("\x28\xb5\x2f\xfd"), Compressed, ""},

		{"script", []byte("#!ipxe\nboot\n"), IPXEScript, "an iPXE script"},
		{"bare script", []byte("#!ipxe"), IPXEScript, ""},
		{"gPXE script", []byte("#!gpxe\r\n"), IPXEScript, ""},
		{"script from Notepad", []byte("\ufeff\r\n \t#!iPXE \r\nboot"), IPXEScript, ""},
		{"UTF-16LE script", inUTF16(binary.LittleEndian, "#!ipxe\r\nboot"), IPXEScript, ""},
		{"UTF-16BE script", inUTF16(binary.BigEndian, "#!ipxe\r\nboot"), IPXEScript, ""},
		{"not quite a script", []byte("#!ipxelinux\n"), Text, ""},
		{"text about loaders", []byte("# PXELINUX 6.04 and PXE->EB:\nSAY \x0f1fhi"), Text, `("# PXELINUX 6.04 and PXE->EB:")`},
		{"text that starts like a program", []byte("MZ is a name"), Text, ""},
		{"JSON", []byte(`{"error": "no such node"}`), Text, "no such node"},
		{"escape codes", []byte("\x1b[2Jgone"), Text, `\x1b[2Jgone`},
		{"long line", bytes.Repeat([]byte("é"), 1e5), Text, strings.Repeat("é", 60) + `...")`},
		{"page", []byte("\n<!DOCTYPE HTML>\n<HTML><TITLE>404\n Not Found</TITLE>"), HTML, `an HTML page ("404 Not Found")`},
		{"page in Latin-1", []byte("<html>\xc4\xd6<title>Fehler</title>"), HTML, `("Fehler")`},
		{"page with no title", []byte("<?xml version='1.0'?><html>"), HTML, "an HTML page"},
	}
}

func TestInspect(t *testing.T) {
	for _, e := range examples(t) {
		if got := of(e.file); got.Kind != e.kind || !strings.Contains(got.String(), e.says) {
			t.Errorf("%s is %s; want %s, with %q", e.name, got, e.kind, e.says)
		}
	}
}

func TestKernelFacts(t *testing.T) {
	want := Info{Kind: Kernel, Size: 4160, Arch: "amd64", FullSize: 4160, Memory: 64 << 20, MaxCmdline: 2016, Signed: true}
	if got := of(sample.Signed(sample.BzImage())); got != want {
		t.Errorf("got %#v\nwant %#v", got, want)
	}
	if got, want := of(sample.Zboot("xzkern", []byte("packed"))).Packing, (Packing{"xz", sample.Size, 6}); got != want {
		t.Errorf("zboot is packed as %v, want %v", got, want)
	}
}

func TestNoPartOfAKernelIsAKernel(t *testing.T) {
	for _, kernel := range [][]byte{sample.BzImage(), sample.Image(), sample.Zboot("gzip", []byte("packed"))} {
		for _, whole := range [][]byte{kernel, sample.Signed(kernel)} {
			for size := range len(whole) {
				if got := of(whole[:size]); got.Kind == Kernel || size >= 1024 && got.Kind != TruncatedKernel {
					t.Fatalf("the first %d bytes of %s are %s", size, of(whole), got)
				}
			}
		}
	}
}

func checkAnyFile(t *testing.T, file []byte) {
	info := of(file)
	if s := info.String(); s == "" || s != text.Escape(s) || len(s) > 1000 {
		t.Errorf("the description %q is not fit to print", s)
	}
	if p := info.Packing; info.Kind == Kernel && (info.Arch == "" || p.Offset < 0 || p.Offset+p.Size > info.Size) {
		t.Errorf("a kernel with %#v", info)
	}
}

func TestDamagedHeaders(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, e := range examples(t) {
		file := slices.Clone(e.file)
		for range min(len(file), 100) {
			file[random.IntN(min(len(file), 0x270))] = byte(random.Uint32())
			checkAnyFile(t, file)
		}
	}
}

func FuzzInspect(f *testing.F) {
	for _, e := range examples(f) {
		f.Add(e.file[:min(len(e.file), 2*sample.Size)])
	}
	f.Fuzz(checkAnyFile)
}
