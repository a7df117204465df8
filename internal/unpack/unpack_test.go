package unpack

import (
	"bytes"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
)

var commands = map[string]string{"xz": "xz", "zstd": "zstd", "gzip": "gzip", "lz4": "lz4 -l", "bzip2": "bzip2", "lzma": "xz --format=lzma", "lzo": "lzop"}

func pack(t testing.TB, f Format, plain string) string {
	cmd := exec.Command("sh", "-c", commands[f.Name])
	cmd.Stdin = strings.NewReader(plain)
	packed, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", f.Name, err)
	}
	return string(packed)
}

func TestEachFormatReadsItsOwnToolsOutput(t *testing.T) {
	plain := fixture.Noise(3000)
	for _, f := range Formats {
		packed := pack(t, f, plain)
		if found, _ := ByMagic([]byte(packed)); found.Name != f.Name {
			t.Errorf("%s is taken for %q", f.Name, found.Name)
		}
		if f.Stream == nil {
			continue
		}
		if got, err := io.ReadAll(f.Reader(strings.NewReader(packed + packed))); err != nil || string(got) != plain+plain {
			t.Errorf("two streams of %s give %d bytes, %v", f.Name, len(got), err)
		}
		if _, err := io.ReadAll(f.Reader(strings.NewReader(packed[:len(packed)-1]))); err == nil {
			t.Errorf("%s unpacks although it is cut off", f.Name)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, format := range Formats {
		if format.Name != "xz" { // its decoder takes any window that a header asks for
			f.Add([]byte(pack(f, format, "content")))
		}
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		format, known := ByMagic(packed)
		if !known || format.Stream == nil || format.Name == "xz" {
			return
		}
		read := func(packed []byte) ([]byte, error) {
			return io.ReadAll(io.LimitReader(format.Reader(bytes.NewReader(packed)), 1<<20))
		}
		whole, wholeErr := read(packed)
		if start, err := read(packed[:len(packed)/2]); wholeErr == nil && !bytes.HasPrefix(whole, start) {
			t.Errorf("half of the data gives other bytes than the whole, with the error %v", err)
		}
	})
}
