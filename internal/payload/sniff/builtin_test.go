package sniff

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/ulikunitz/xz/lzma"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
)

const builtInScript = "#!ipxe\r\necho caf\xe9 ouvert\r\nchain http://head/boot\r\n"

var le = binary.LittleEndian

func packLZMA(t testing.TB, data []byte, cfg lzma.WriterConfig) []byte {
	var packed bytes.Buffer
	cfg.DictCap = 1 << 16
	w, err := cfg.NewWriter(&packed)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := w.Write(data); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()[lzma.HeaderLen:]
}

func biosGRUB(t testing.TB, prefix string) []byte {
	records := append(le.AppendUint32([]byte{3, 0, 0, 0}, uint32(len(prefix)+9)), prefix+"\x00"...)
	core := slices.Concat([]byte("code that tests for mimg, and then mimg\x0c\x00\x00\x00"), le.AppendUint32(nil, uint32(12+len(records))), records)
	packed := packLZMA(t, core, lzma.WriterConfig{Properties: &lzma.Properties{LC: 3, PB: 2}, Size: int64(len(core))})
	image := make([]byte, 2048)
	copy(image, "\xb2\x7f\xea\x00\x82\x00\x00")
	le.PutUint32(image[1536+8:], uint32(len(packed)))
	le.PutUint32(image[1536+12:], uint32(len(core)))
	return append(image, packed...)
}

func biosIPXE(t testing.TB, script string) []byte {
	var program []byte // that does not pack well
	for i := range uint32(4096) {
		program = le.AppendUint32(program, crc32.ChecksumIEEE(le.AppendUint32(nil, i)))
	}
	packed := packLZMA(t, append(program, "#!ipxe\x00"+script+"\x00"...), lzma.WriterConfig{Properties: &lzma.Properties{LC: 2}, EOSMarker: true})
	image := le.AppendUint32([]byte("\xea\x08\x00\xc0\x07\x90 PXE->EB:"), uint32(len(packed)+4))
	return append(le.AppendUint32(append(image, packed...), ^crc32.ChecksumIEEE(packed)), 0xff, 0xff)
}

func readGRUB(b []byte) (GRUBBuild, bool) { return ReadGRUB(bytes.NewReader(b), int64(len(b))) }
func readIPXE(b []byte) string            { return ReadIPXEScript(bytes.NewReader(b), int64(len(b))) }

// summary spells all that a build holds, but for its code.
func summary(b GRUBBuild) string {
	var memdisk head
	if b.Memdisk != nil {
		memdisk = readLoader(b.Memdisk, b.Memdisk.Size())
	}
	return fmt.Sprintf("%q %q %q %v", b.Prefix, b.Early, memdisk.name(0, 10), b.Mentions("fw_path"))
}

func TestReadGRUB(t *testing.T) {
	for name, test := range map[string]struct {
		binary []byte
		want   string
	}{
		"UEFI":                {sample.GRUB("/grub", "normal\n"), `"/grub" "normal\n" "" false`},
		"empty prefix":        {sample.GRUB("", ""), `"" "" "" false`},
		"a name in the code":  {sample.GRUBWith("fw_path", "/EFI", "", nil), `"/EFI" "" "" true`},
		"a name elsewhere":    {sample.GRUBWith("", "/", "echo $fw_path", []byte("fw_path")), `"/" "echo $fw_path" "fw_path" false`},
		"a large memory disk": {sample.GRUBWith("", "/", "", make([]byte, MaxLoader)), `"/" "" "" false`},
		"BIOS":                {biosGRUB(t, "(pxe)/boot/grub"), `"(pxe)/boot/grub" "" "" false`},
	} {
		if got, ok := readGRUB(test.binary); !ok || summary(got) != test.want {
			t.Errorf("%s: got %s, %v", name, summary(got), ok)
		}
		// Half a prefix would lead to another folder.
		for cut := 1; cut < 60 && len(test.binary) < MaxLoader; cut++ {
			if got, ok := readGRUB(test.binary[:len(test.binary)-cut]); ok && summary(got) != test.want {
				t.Errorf("%s less %d bytes: got %s", name, cut, summary(got))
			}
		}
	}
}

func TestReadIPXEScript(t *testing.T) {
	damaged := biosIPXE(t, builtInScript)
	damaged[len(damaged)-20] ^= 1
	// The sample's section starts at offset 1024, and at address 0.
	unended := sample.IPXE("#!ipxe\nchain bootf\x90f\x90")
	le.PutUint64(unended[2048:], uint64(bytes.Index(unended, []byte("#!ipxe\n"))-1024))
	le.PutUint64(unended[2056:], uint64(len("#!ipxe\nchain boot")))
	for name, test := range map[string]struct {
		binary []byte
		want   string
	}{
		"UEFI":           {sample.IPXE(builtInScript), builtInScript},
		"UEFI with none": {sample.IPXE(""), ""},
		"gPXE's line":    {sample.IPXE("#!gpxe\nexit"), "#!gpxe\nexit"},
		"no NUL":         {unended, "#!ipxe\nchain boot"},
		"BIOS":           {biosIPXE(t, builtInScript), builtInScript},
		"BIOS with none": {biosIPXE(t, ""), ""},
		"BIOS, damaged":  {damaged, ""},
	} {
		if got := readIPXE(test.binary); got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestIsUEFI(t *testing.T) {
	if !IsUEFI(bytes.NewReader(sample.Shim())) || IsUEFI(bytes.NewReader(biosGRUB(t, ""))) {
		t.Error("shim is for UEFI, and GRUB's PXE image is not")
	}
}

func FuzzBuiltIn(f *testing.F) {
	for _, seed := range [][]byte{sample.GRUB("/grub", "normal"), sample.IPXE(builtInScript), biosGRUB(f, "/grub"), biosIPXE(f, builtInScript)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if build, ok := readGRUB(b); !ok && summary(build) != summary(GRUBBuild{}) || strings.Contains(build.Prefix+build.Early+build.SBAT, "\x00") {
			t.Errorf("GRUB: got %+v, %v", build, ok)
		}
		if script := readIPXE(b); script != "" && !strings.HasPrefix(script, "#!") || strings.Contains(script, "\x00") {
			t.Errorf("iPXE: got %q", script)
		}
	})
}
