package ibboot

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/lab/fixture"
)

// joinings boot the files a, b and c in each format that joins initrds.
var joinings = map[string]string{
	"iPXE":     "#!ipxe\nkernel vmlinuz\ninitrd a\nimgfetch b\ninitrd c\nboot",
	"pxelinux": "DEFAULT l\nLABEL l\nKERNEL vmlinuz\nAPPEND initrd=a,b,c",
	"GRUB":     "menuentry l {\nlinux /vmlinuz\ninitrd /a /b /c\n}\nset timeout=0",
	"unified":  "#!ipxe\ninitrd a\ninitrd b\nchain uki",
}

// joined returns the initrd that a plan saves.
func joined(t *testing.T, config, a, b, c string) (string, error) {
	uki := string(sample.Unified(".initrd", c, ".linux", string(sample.Native())))
	r, dir := newTrial(t, map[string]string{"boot": config, "a": a, "b": b, "c": c, "uki": uki}), t.TempDir()
	if _, err := Plan(t.Context(), Config{}, Question{BootFile: r.base + "boot", SaveDir: dir}); err != nil {
		return "", err
	}
	saved, err := os.ReadFile(filepath.Join(dir, "initrd"))
	return string(saved), err
}

func bootconfig(config string) string {
	return config + string(binary.LittleEndian.AppendUint32(nil, uint32(len(config)))) + "sum!#BOOTCONFIG\n"
}

func TestNothingComesBetweenArchives(t *testing.T) {
	const gap = "\x00\x00\x00\x00"
	first, last := fixture.Archive(t, fixture.Files{"init": "a"}), fixture.Archive(t, fixture.Files{"overlay": "c"})
	long := bootconfig(strings.Repeat("kernel.a = b\n", 2000)) // its start shows only text
	for name, config := range joinings {
		for _, c := range []struct{ a, b, want string }{
			{first, "Recorded, thank you\n", first + gap + last},
			{first, "", first + gap + last},
			{first, long, first + gap + gap + last + gap + long},
			{first + long, "OK", first + gap + last + gap + long},
		} {
			if got, err := joined(t, config, c.a, c.b, last); err != nil || got != c.want {
				t.Errorf("%s, with %.20q: got %d bytes, %v; want %d", name, c.b, len(got), err, len(c.want))
			}
		}
	}
}

func TestABootconfigStaysBehindTheHandOver(t *testing.T) {
	config := bootconfig("kernel.a = b\n")
	r := newTrial(t, map[string]string{"boot": "#!ipxe\nkernel vmlinuz ip=dhcp\ninitrd a\nboot", "a": fixture.Archive(t, fixture.Files{"init": "a"}) + config})
	o, err := r.run(t)
	if err != nil || len(o.Initrds) < 3 || o.Initrds[len(o.Initrds)-1].SHA256 != fixture.Hash(config) {
		t.Errorf("got %+v, %v", o.Result, err)
	}
}

func TestAnInitrdThatIsCutOffIsRefused(t *testing.T) {
	whole := fixture.Archive(t, fixture.Files{"init": fixture.Noise(5000)})
	loader := fixture.Archive(t, fixture.Files{image.Marker: newBuild + "\n"})
	for name, config := range joinings {
		for _, files := range [][3]string{{whole[:3000], whole, whole}, {whole, whole, whole[:3000]}, {loader + whole[:3000], whole, whole}} {
			if _, err := joined(t, config, files[0], files[1], files[2]); codeOf(t, err) != report.BadInitrd || !strings.Contains(err.Error(), `cut off in "init"`) {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
}
