package initramfs

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/kmod/depmod"
	"github.com/ibboot/ibboot/internal/linux/rootfs"
)

// source is where a kernel's files are: in a node image, or on this machine.
type source struct {
	root  rootfs.Root
	dir   string // its lib/modules/RELEASE
	index *kmod.Index
}

func (b *builder) openSource() (source, error) {
	if b.Root != "" {
		return b.openRoot()
	}
	dir, err := filepath.Abs(b.Modules)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return source{}, fmt.Errorf("the module folder: %w", err)
	}
	// A parent directory has all the modules too, but of several kernels.
	for _, below := range []string{"*/kernel", "modules/*/kernel", "lib/modules/*/kernel"} {
		if found, err := filepath.Glob(filepath.Join(dir, below)); err == nil && found != nil && !isDir(dir, "kernel") {
			return source{}, fmt.Errorf("%s is not a lib/modules/RELEASE folder; did you mean %s?", b.Modules, filepath.Dir(found[0]))
		}
	}
	index, err := depmod.Open(dir)
	return source{dir: dir, index: index}, err
}

// openRoot finds the kernel in a node image, and sets Modules to its directory.
func (b *builder) openRoot() (source, error) {
	root, err := rootfs.Open(b.Root)
	if err != nil {
		return source{}, fmt.Errorf("the node image: %w", err)
	}
	release, err := chooseKernel(root, b.Release)
	if err != nil {
		return source{}, fmt.Errorf("the node image %s %w", b.Root, err)
	}
	b.Modules = root.Find(filepath.Join(depmod.ModulesIn(root), release))
	index, err := depmod.OpenIn(root, release)
	return source{root, b.Modules, index}, err
}

// chooseKernel does not guess among several, since an image works with only one.
func chooseKernel(root rootfs.Root, wanted string) (string, error) {
	modules := depmod.ModulesIn(root)
	if modules == "" {
		if inner := root.Find(root.Join("rootfs")); inner != "" { // as Warewulf keeps an image
			return "", fmt.Errorf("has no lib/modules; did you mean %s?", inner)
		}
		return "", errors.New("has no lib/modules; install a kernel in it")
	}
	entries, err := root.ReadDir(modules)
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", err)
	}
	var releases []string
	for _, entry := range entries {
		// Headers, a vendor's modules and a removed kernel leave directories too.
		dir := filepath.Join(modules, entry.Name())
		own, err := root.ReadDir(filepath.Join(dir, "kernel"))
		if err == nil && len(own) > 0 || (source{root: root, dir: dir}).kernel(entry.Name()) != "" {
			releases = append(releases, entry.Name())
		}
	}
	switch {
	case releases == nil:
		return "", errors.New("has no kernel in lib/modules; install one in it")
	case slices.Contains(releases, wanted):
		return wanted, nil
	case wanted != "":
		return "", fmt.Errorf("has no Linux %s, only %s", wanted, strings.Join(releases, ", "))
	case len(releases) > 1:
		return "", fmt.Errorf("has several kernels; choose one with -release: %s", strings.Join(releases, ", "))
	}
	return releases[0], nil
}

// find returns one of a kernel's files, such as its "config", or "". Debian and
// Ubuntu keep it in /boot, and Red Hat's packages beside the modules.
func (s source) find(name, release string) string {
	beside, boot := filepath.Join(s.dir, name), "boot/"+name+"-"+release
	if s.root != "" {
		return s.root.Find(s.root.Join(boot), beside)
	}
	// The directory is ROOT/lib/modules/RELEASE or ROOT/usr/lib/modules/RELEASE.
	return s.root.Find(beside, filepath.Join(s.dir, "../../..", boot), filepath.Join(s.dir, "../../../..", boot))
}

func (s source) kernel(release string) string { return s.find("vmlinuz", release) }

// firmware returns the kernel's lib/firmware, which need not exist.
func (s source) firmware() string {
	if s.root != "" {
		usual := s.root.Join("lib/firmware")
		return cmp.Or(s.root.Find(usual, s.root.Join("usr/lib/firmware")), usual)
	}
	return cmp.Or(s.root.Find(filepath.Join(s.dir, "../../firmware")), "/lib/firmware")
}
