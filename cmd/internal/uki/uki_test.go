package uki

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stock has systemd's stub, which also stands in for the kernel.
func stock(t testing.TB) Image {
	stub := []byte(fixture.ReadFile(t, fixture.Root(t, "build/stub/usr/lib/systemd/boot/efi/linuxx64.efi.stub")))
	return Image{Stub: stub, Kernel: stub, Initrd: []byte("initrd"), Arch: "amd64", OSRelease: "ID=test\n", Cmdline: "quiet"}
}

func TestLayout(t *testing.T) {
	image := stock(t)
	for _, size := range []int{1, 511, 512, 4096, 4097, 1 << 20} {
		image.Initrd = bytes.Repeat([]byte{0xa5}, size)
		executable, err := Build(image)
		must(t, err)
		file, header, _, err := parse(executable)
		must(t, err)
		want := map[string]string{".osrel": "ID=test\n", ".cmdline": "quiet", ".initrd": string(image.Initrd), ".linux": string(image.Kernel)}
		offset, address := header.SizeOfHeaders, header.SizeOfHeaders
		for _, s := range file.Sections {
			if s.Offset != offset || s.VirtualAddress < address {
				t.Errorf("%s leaves a gap in the file or overlaps in memory: %+v", s.Name, s.SectionHeader)
			}
			offset, address = s.Offset+s.Size, s.VirtualAddress+s.VirtualSize
			if content, ok := want[s.Name]; ok && string(executable[s.Offset:][:s.VirtualSize]) == content {
				delete(want, s.Name)
			}
		}
		if len(want) > 0 || file.Section(".uname") != nil || int(offset) != len(executable) || address > header.SizeOfImage {
			t.Errorf("with an initrd of %d bytes, %d sections are wrong; they end at %d of %d, in memory at %d of %d",
				size, len(want), offset, len(executable), address, header.SizeOfImage)
		}
	}
}

func TestTheEntryCodeLeadsToTheStub(t *testing.T) {
	image := stock(t)
	image.Cmdline = `panic=10 console=tty0 a="b  c" console=ttyS1,115200 -- console=init`
	executable, err := Build(image)
	must(t, err)
	_, stubHeader, _, err := parse(image.Stub)
	must(t, err)
	file, header, _, err := parse(executable)
	must(t, err)
	entry := file.Section(entryName)
	if header.AddressOfEntryPoint != entry.VirtualAddress || entry.Characteristics&pe.IMAGE_SCN_MEM_EXECUTE == 0 {
		t.Fatalf("the entry point is %#x, and the code is %+v", header.AddressOfEntryPoint, entry.SectionHeader)
	}
	code, data, _ := strings.Cut(string(executable[entry.Offset:][:entry.VirtualSize]), loadedImageProtocol)
	number := func(at int) int { return int(binary.LittleEndian.Uint64([]byte(data[at-len(loadedImageProtocol):]))) }
	if target := int(entry.VirtualAddress) + len(code) + number(32); target != int(stubHeader.AddressOfEntryPoint) {
		t.Errorf("the code calls %#x, and the stub starts at %#x", target, stubHeader.AddressOfEntryPoint)
	}
	line := data[40-len(loadedImageProtocol):]
	narrow := strings.NewReplacer("\x00", "").Replace
	if consoles, others := narrow(line[:number(24)]), narrow(line[number(24):]); consoles != "console=tty0 console=ttyS1,115200 " || others != `panic=10 a="b  c" -- console=init ` {
		t.Errorf("the line is %q and %q", consoles, others)
	}
}

func TestSbsign(t *testing.T) {
	executable, err := Build(stock(t))
	must(t, err)
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("plain.efi", executable, 0o644))
	for _, command := range []string{
		"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out cert",
		"sbsign --key key --cert cert --output signed.efi plain.efi",
		"sbverify --cert cert signed.efi",
	} {
		words := strings.Fields(command)
		if out, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil || bytes.Contains(out, []byte("warning")) {
			t.Fatalf("%s: %v\n%s", command, err, out)
		}
	}

	// A signature of the stub's would not hold for the whole.
	image := stock(t)
	must(t, os.WriteFile("plain.efi", image.Stub, 0o644))
	must(t, exec.Command("sbsign", "--key", "key", "--cert", "cert", "--output", "stub.efi", "plain.efi").Run())
	image.Stub, err = os.ReadFile("stub.efi")
	must(t, err)
	fromSigned, err := Build(image)
	must(t, err)
	_, header, _, err := parse(fromSigned)
	must(t, err)
	if header.DataDirectory[certificateTable] != (pe.DataDirectory{}) || len(fromSigned) != len(executable) {
		t.Error("the stub's signature was kept")
	}
}

func TestRefusals(t *testing.T) {
	finished, err := Build(stock(t))
	must(t, err)
	for want, spoil := range map[string]func(*Image){
		"the kernel is not a UEFI executable": func(i *Image) { i.Kernel = []byte("\x7fELF") },
		"the stub is not a whole":             func(i *Image) { i.Stub = i.Stub[:100] },
		"the kernel is not a whole":           func(i *Image) { i.Kernel = finished[:len(finished)-1] },
		"but the image is for riscv64":        func(i *Image) { i.Arch = "riscv64" },
		"Linux takes 2047":                    func(i *Image) { i.Cmdline = strings.Repeat("x", 2048) },
		"already holds a kernel":              func(i *Image) { i.Stub = finished },
	} {
		image := stock(t)
		spoil(&image)
		if _, err := Build(image); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzStubHeaders(f *testing.F) {
	image := stock(f)
	f.Add(image.Stub[:1024])
	f.Fuzz(func(t *testing.T, headers []byte) {
		image := image
		image.Stub = bytes.Clone(image.Stub)
		copy(image.Stub, headers)
		executable, err := Build(image)
		if err == nil && !bytes.Contains(executable, image.Kernel) {
			t.Error("the kernel is not in the executable")
		}
	})
}
