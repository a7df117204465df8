package vm

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ibboot/ibboot/lab/fixture"
)

// Node powers on a diskless node: Debian's kernel and an image from mkibboot.
// It does not wait for anything.
func (f *Fabric) Node(m Machine) *Guest {
	f.t.Helper()
	m = f.complete(m, "node")
	if m.Kernel == "" {
		m.Kernel = fixture.Must(f.t, vmlinux)
	}
	if m.Initrd == "" {
		m.Initrd = Image(f.t, m)
	}
	if len(m.Files) > 0 {
		image := fixture.ReadFile(f.t, m.Initrd)
		padding := strings.Repeat("\x00", -len(image)&3)
		m.Initrd = fixture.TempFile(f.t, image+padding+fixture.Archive(f.t, m.Files))
	}
	return f.start(m, m.command(f.t))
}

// Start powers on a machine with nothing but what m names, such as one that
// boots from firmware. It does not wait for anything.
func (f *Fabric) Start(m Machine) *Guest {
	f.t.Helper()
	m = f.complete(m, "guest")
	return f.start(m, m.command(f.t))
}

// Fault waits for ibboot to print a fault with this code, and checks that a
// next step follows. It returns the two, and any lines between them.
func (g *Guest) Fault(code string) string {
	g.t.Helper()
	fault := g.Wait(`(^|\s)` + code + `: `).Text
	for !strings.Contains(fault, " next: ") {
		fault += "\n" + g.Wait(``).Text
	}
	return fault
}

// ImageFlags returns the flags with which mkibboot builds an image for m. With
// a ConnectX they are make's own. Otherwise they choose only the drivers for
// m's hardware, and no rescue shell. Both end with m.Image.
func ImageFlags(t T, m Machine) []string {
	t.Helper()
	modules := slices.Concat(m.cardModules(), m.Modules)
	if m.ConnectX != nil {
		build := fixture.Must(t, shipped)
		flags := []string{"-ibboot", filepath.Join(build, "ibboot"), "-modules", filepath.Join(build, "modules")}
		if len(modules) > 0 {
			flags = append(flags, "-add-module", strings.Join(modules, ","))
		}
		return append(flags, m.Image...)
	}
	if m.Ports > 0 || m.NIC == "" {
		modules = append(modules, "virtio_pci", Adapter(t))
	}
	flags := []string{"-modules", Debian(t).Modules, "-shell=false", "-add-module", strings.Join(modules, ",")}
	if !slices.Contains(m.Image, "-drivers") {
		flags = append(flags, "-drivers", "none")
	}
	return append(flags, m.Image...)
}

// shipped runs make, so that what it ships is never older than the source. It
// returns the directory of the results.
var shipped = sync.OnceValues(func() (string, error) {
	dir, err := fixture.Checkout()
	if err != nil {
		return "", err
	}
	build := filepath.Join(dir, "build")
	return build, fixture.Locked(filepath.Join(build, "lab/make"), func() error {
		_, err := fixture.Exec(dir, "make", "all", "IMAGEFLAGS=")
		return err
	})
})

// Image runs mkibboot with ImageFlags and returns the path of the image. For a
// ConnectX with no further flags or modules, that is build/initramfs.img.
func Image(t T, m Machine) string {
	t.Helper()
	flags := ImageFlags(t, m)
	if m.ConnectX != nil {
		build := fixture.Must(t, shipped)
		if len(m.Image)+len(m.Modules)+len(m.cardModules()) == 0 {
			return filepath.Join(build, "initramfs.img")
		}
		path := filepath.Join(t.TempDir(), "image")
		_, err := fixture.Exec("", filepath.Join(build, "mkibboot"), append(flags, "-o", path)...)
		fixture.Check(t, err)
		return path
	}
	inputs := []string{fixture.Program(t, "./cmd/mkibboot"), fixture.Program(t, "./cmd/ibboot"), Debian(t).Image}
	if slices.Contains(m.Image, "-shell") || slices.Contains(m.Image, "-shell=true") {
		rescue := filepath.Join(filepath.Dir(inputs[0]), "ibboot-rescue")
		if err := os.Symlink(fixture.Root(t, "build/ibboot-rescue"), rescue); !os.IsExist(err) {
			fixture.Check(t, err)
		}
	}
	build := func(output string) error {
		_, err := fixture.Exec("", inputs[0], append(flags, "-o", output)...)
		return err
	}
	if len(m.Image) > 0 {
		// Further flags may name files whose content the cache would not see.
		path := filepath.Join(t.TempDir(), "image")
		fixture.Check(t, build(path))
		return path
	}
	sums, err := hashFiles(inputs...)
	fixture.Check(t, err)
	path, err := cached("image", append(sums, flags...), build)
	fixture.Check(t, err)
	return path
}

// cardModules names the drivers of m's Ethernet card.
func (m Machine) cardModules() []string {
	switch model, _, _ := strings.Cut(m.NIC, ","); model {
	case "":
		return nil
	case Virtio:
		return []string{"virtio_pci", "virtio_net"}
	default:
		return []string{model}
	}
}
