package unified

import (
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
)

var kernel = string(sample.BzImage())

// firstHeader is where sample.Unified puts the header of the first section given.
const firstHeader = 0xf8 + 40

func file(t *testing.T, content []byte) *payload.File {
	f, err := payload.FromBytes("test", content)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	})
	return f
}

func read(t *testing.T, f *payload.File) string {
	content, err := io.ReadAll(f.Reader())
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func open(t *testing.T, given payload.Entry, secureBoot bool) payload.Entry {
	t.Helper()
	image, err := Open(given, secureBoot)
	if err != nil {
		t.Fatal(err)
	}
	return image.Entry
}

func initrds(t *testing.T, entry payload.Entry) (parts []string) {
	for _, part := range entry.Initrds {
		parts = append(parts, strings.TrimSpace(read(t, part.File)+" "+part.Path))
	}
	return parts
}

func TestTheCommandLine(t *testing.T) {
	const on, off = true, false
	for _, c := range []struct {
		builtIn, given string
		secureBoot     bool
		want           string
	}{
		{"own", "", off, "own"},
		{"own", "  ", off, "own"},
		{"own", "given  too", off, "given  too"},
		{"own", "given", on, "own"},
		{"", "given", on, "given"},
		{"own", "@0", off, "own"},
		{"own", "@0 given", off, "given"},
		{"own", "given @1", off, "given @1"},
		{"own", "@1x", off, "@1x"},
		{"own -- init", "BOOT_IMAGE=/a.efi BOOTIF=01-aa", off, "own BOOT_IMAGE=/a.efi BOOTIF=01-aa -- init"},
		{"own", "BOOT_IMAGE=/a.efi @0 given", off, "BOOT_IMAGE=/a.efi given"},
		{"own", "ip=10.0.0.5:10.0.0.1:0.0.0.0:255.0.0.0 SYSUUID=1 MBASSET=a", off, "own ip=10.0.0.5:10.0.0.1:0.0.0.0:255.0.0.0 SYSUUID=1 MBASSET=a"},
		{"own", "ip=10.0.0.5:10.0.0.1:0.0.0.0:255.0.0.0:n5", off, "ip=10.0.0.5:10.0.0.1:0.0.0.0:255.0.0.0:n5"},
		{"own", "SYSTEMD_LOG_LEVEL=debug", off, "SYSTEMD_LOG_LEVEL=debug"},
		{"own", "BOOTIF=01-aa", on, "own"},
		{"\ufeffone\r\n\ttwo=\"a b\"\n\x00junk", "", off, `one two="a b"`},
	} {
		image := file(t, sample.Unified(".cmdline", c.builtIn, ".linux", kernel))
		if got := open(t, payload.Entry{Kernel: image, Cmdline: c.given}, c.secureBoot).Cmdline; got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestTheOrderOfInitrds(t *testing.T) {
	image := file(t, sample.Unified(".osrel", "os", ".initrd", "own", ".linux", kernel, ".ucode", "microcode", ".pcrsig", "policy"))
	entry := open(t, payload.Entry{Kernel: image, Initrds: []payload.Initrd{{File: file(t, []byte("given"))}}}, false)
	want := []string{"microcode", "given", "own", "policy /.extra/tpm2-pcr-signature.json", "os /.extra/os-release"}
	if got := initrds(t, entry); !slices.Equal(got, want) || read(t, entry.Kernel) != kernel {
		t.Errorf("the initrds are %q", got)
	}
	if entry := open(t, payload.Entry{Kernel: file(t, sample.Unified(".osrel", "os", ".linux", kernel))}, false); len(entry.Initrds) > 0 {
		t.Errorf("a kernel with no initrd is given %q", initrds(t, entry))
	}
}

func TestProfiles(t *testing.T) {
	image := file(t, sample.Unified(".linux", kernel, ".cmdline", "base", ".cmdline", "unused", ".initrd", "shared",
		".profile", "zero",
		".profile", "one", ".cmdline", "first", ".cmdline", "unused",
		".profile", "two", ".initrd", "special", ".cmdline", ""))
	for given, want := range map[string]string{
		"": "base shared zero", "@0": "base shared zero", "@1": "first shared one", "@1 mine": "mine shared one", "@2": " special two",
	} {
		entry := open(t, payload.Entry{Kernel: image, Cmdline: given}, false)
		if got := entry.Cmdline + " " + strings.Join(initrds(t, entry), " "); got != want+" /.extra/profile" {
			t.Errorf("%q gives %q", given, got)
		}
	}
	if got := open(t, payload.Entry{Kernel: image, Cmdline: "@1 mine"}, true).Cmdline; got != "first" {
		t.Errorf("under Secure Boot, profile 1 has %q", got)
	}
}

// A builder may give .linux the size that the kernel takes up once it runs.
func TestASignedKernelLosesItsPadding(t *testing.T) {
	signed := string(sample.Signed(sample.BzImage()))
	image := sample.Unified(".linux", signed)
	binary.LittleEndian.PutUint32(image[firstHeader+8:], 64<<20)
	if got := read(t, open(t, payload.Entry{Kernel: file(t, image)}, false).Kernel); got != signed {
		t.Errorf("the kernel has %d bytes, want %d", len(got), len(signed))
	}
}

func TestAStaleSymbolTableIsIgnored(t *testing.T) {
	image := sample.Unified(".linux", kernel)
	copy(image[0x4c:], "\x00\x00\x00\x70\xff\xff\x00\x00")
	open(t, payload.Entry{Kernel: file(t, image)}, false)
}

func TestBadImagesAreExplained(t *testing.T) {
	good := sample.Unified(".initrd", strings.Repeat("i", 1024), ".linux", kernel)
	overlapping := slices.Clone(good)
	binary.LittleEndian.PutUint32(overlapping[firstHeader+20:], sample.Size+512)
	for _, c := range []struct {
		image      []byte
		args, want string
	}{
		{good[:len(good)-1], "", `not-a-kernel: the unified kernel image is damaged: it has 9215 bytes, and its section ".linux" ends at 9216`},
		{good[:300], "", "headers are cut off"},
		{overlapping, "", ".initrd overlaps"},
		{good, "@1", "no profile @1; its last is @0"},
		{sample.Unified(".linux", "<html>"), "", ".linux section is an HTML page"},
		{sample.Unified(".linux", string(good)), "", ".linux section is a unified kernel image"},
		{sample.Unified(".linux", kernel[:3000]), "", ".linux section is a truncated Linux kernel"},
		{sample.Unified(".profile", "a", ".profile", "b", ".linux", kernel), "", ".linux section is an empty file"},
		{sample.Unified(".linux", kernel, ".cmdline", strings.Repeat("x", 1<<17)), "", "too-large: the image's .cmdline"},
	} {
		_, err := Open(payload.Entry{Kernel: file(t, c.image), Cmdline: c.args}, false)
		if err == nil || !strings.Contains(report.Explain(err).Summary(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(sample.Unified(".cmdline", "a", ".ucode", "b", ".initrd", "c", ".linux", kernel), "x")
	f.Add(sample.Unified(".linux", kernel, ".profile", "a", ".profile", "b", ".initrd", "c"), "@1 x")
	f.Fuzz(func(t *testing.T, content []byte, args string) {
		whole := file(t, content)
		image, err := Open(payload.Entry{Kernel: whole, Cmdline: args}, false)
		if err != nil {
			if code := report.Explain(err).Code; code != report.NotAKernel && code != report.TooLarge {
				t.Fatalf("%s: %v", code, err)
			}
			return
		}
		joined, err := payload.Join(image.Entry.Initrds)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := image.Entry.Kernel.OSFile(); err != nil {
			t.Fatal(err)
		}
		if err := joined.Close(); err != nil || read(t, whole) != string(content) {
			t.Fatalf("loading has changed the image (%v)", err)
		}
	})
}
