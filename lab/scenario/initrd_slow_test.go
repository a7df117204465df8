//go:build slow

package scenario

import (
	"io"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/initrd"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// A plan must call an initrd damaged just where Linux loses the archive after it.
func TestAPlanReadsInitrdsAsLinuxDoes(t *testing.T) {
	archive := fixture.Archive(t, vm.Files{"noise": fixture.Noise(5000)})
	pack := func(plain string, command ...string) string {
		return runIn(t, "", append(command, "-q", "-c", fixture.TempFile(t, plain))...)
	}
	gzipped := pack(archive, "gzip")
	f := vm.New(t)
	for name, c := range map[string]struct {
		content string
		sound   bool
	}{
		"every format in a row":     {archive + gzipped + pack(archive, "zstd") + pack(archive, "xz", "--check=crc32") + pack(archive, "lz4", "-l"), true},
		"xz with its usual check":   {pack(archive, "xz"), false},
		"lz4 in its usual format":   {pack(archive, "lz4"), false},
		"lz4 with no gap after it":  {pack(archive, "lz4", "-l") + gzipped, false},
		"a misaligned archive":      {gzipped + strings.Repeat("\x00", -len(gzipped)&3+1) + archive, false},
		"misaligned gzip":           {archive + "\x00" + gzipped, false},
		"a file across two streams": {pack(archive[:1000], "zstd") + pack(archive[1000:], "zstd"), false},
		"a server's answer":         {gzipped + "OK\n", false},
	} {
		t.Run(name, func(t *testing.T) {
			content := vm.Initrd(t, nil) + c.content
			content += strings.Repeat("\x00", -len(content)&3+4) + fixture.Archive(t, vm.Files{"marks/last": "here"})
			err := initrd.Walk(t.Context(), io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))), func(initrd.Member) error { return nil })
			guest := f.For(t).Start(vm.Machine{Ports: vm.NoAdapter, Kernel: fixture.TempFile(t, vm.Target(t)), Initrd: fixture.TempFile(t, content)})
			if unpacked := guest.Report().Marks["last"] != ""; unpacked != c.sound || (err == nil) != c.sound {
				t.Errorf("Linux unpacks it: %v; a plan finds: %v", unpacked, err)
			}
		})
	}
}
