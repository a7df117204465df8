package script_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/script/env/envtest"
)

// fuzzFile puts anything in the place of one file. The run itself checks how that ends.
func fuzzFile(f *testing.F, install func() *machine, on func(*machine) *volume, name string) {
	f.Add(on(install()).files[name])
	f.Fuzz(func(t *testing.T, content string) {
		m := install()
		on(m).files[name] = content
		m.run(t)
	})
}

func esp(m *machine) *volume  { return m.esp }
func boot(m *machine) *volume { return m.boot }

func byFallback() *machine {
	m := debian()
	removable(m)
	return m
}

func withImage() *machine {
	m := systemdBoot()
	m.esp.files["EFI/Linux/a.efi"] = image("ID=a", "root=a")
	return m
}

func FuzzDiskConfig(f *testing.F)   { fuzzFile(f, rocky, boot, "grub/grub.cfg") }
func FuzzEnvBlock(f *testing.F)     { fuzzFile(f, rocky, boot, "grub/grubenv") }
func FuzzBLS(f *testing.F)          { fuzzFile(f, rocky, boot, "loader/entries/id-5.14.0-427.el9.conf") }
func FuzzFallback(f *testing.F)     { fuzzFile(f, byFallback, esp, "EFI/debian/BOOTX64.CSV") }
func FuzzLoaderConf(f *testing.F)   { fuzzFile(f, systemdBoot, esp, "loader/loader.conf") }
func FuzzSystemdEntry(f *testing.F) { fuzzFile(f, systemdBoot, esp, "loader/entries/id-6.1.0-21.conf") }
func FuzzSystemdImage(f *testing.F) { fuzzFile(f, withImage, esp, "EFI/Linux/a.efi") }

// Whatever happens to one file, a kernel is loaded or one line says why not.
func TestAnyFileMayBeDamaged(t *testing.T) {
	stopped := 0
	for seed := range uint64(400) {
		dice := envtest.NewDice(seed)
		m := []func() *machine{debian, rocky, byFallback, withImage}[seed%4]()
		on := m.esp.files
		if len(m.boot.files) > 0 && dice.Chance(60) {
			on = m.boot.files
		}
		name := dice.Pick(slices.Sorted(maps.Keys(on))...)
		at := dice.IntN(len(on[name]))
		on[name] = on[name][:at] + dice.Pick("", strings.Repeat("\x00", 9), "\xff\"{"+on[name][at:])
		if strings.HasPrefix(m.run(t), "firmware: ") {
			stopped++
		}
	}
	if stopped == 0 {
		t.Error("no damage was noticed")
	}
}
