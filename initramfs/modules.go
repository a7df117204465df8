package initramfs

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/text"
)

func (b *builder) warn(format string, args ...any) {
	b.report.Warnings = append(b.report.Warnings, fmt.Sprintf(format, args...))
}

func (b *builder) addModules() error {
	from, err := b.openSource()
	if err != nil {
		return err
	}
	index := from.index
	always, err := b.extraModules(index)
	if err != nil {
		return err
	}
	names, err := b.driverModules(index)
	if err != nil {
		return err
	}

	var modules []*kmod.Module
	walker := kmod.Walker{
		Index: index,
		Visit: func(m *kmod.Module) error { modules = append(modules, m); return nil },
		Warn:  func(err error) { b.warn("leaving out an optional module: %v", err) },
	}
	for _, name := range append(names, always...) {
		if err := walker.Walk(name); err != nil {
			return fmt.Errorf("%s: %w", b.Modules, err)
		}
	}
	b.findRelease(from.dir, modules)
	b.report.Kernel = from.kernel(b.report.Release)
	b.reportOrigins(index, modules)
	if err := b.checkKernel(from); err != nil {
		return err
	}
	if err := b.copyModules(index, modules, always); err != nil {
		return err
	}
	if err := b.addParameters(from, modules); err != nil {
		return err
	}
	return b.copyFirmware(from, modules)
}

func isDir(parts ...string) bool {
	info, err := os.Stat(filepath.Join(parts...))
	return err == nil && info.IsDir()
}

// extraModules returns the names of AddModules.
func (b *builder) extraModules(index *kmod.Index) ([]string, error) {
	var names []string
	for _, name := range b.AddModules {
		isFile := strings.HasSuffix(kmod.Plain(name), ".ko")
		if _, err := os.Stat(name); isFile && (err == nil || strings.Contains(name, "/")) {
			m, err := index.Add(name)
			if err != nil {
				return nil, err
			}
			name = m.Name
		}
		name = strings.TrimSuffix(kmod.Plain(name), ".ko")
		if !index.Has(name) {
			name = strings.ToLower(name)
		}
		if !index.Has(name) {
			return nil, fmt.Errorf("%s has no module %q; the nearest is %q", b.Modules, name, text.Nearest(name, index.Names()))
		}
		names = append(names, name)
	}
	return names, nil
}

// wantedFamilies returns the names in Drivers, or nil for all.
func (b *builder) wantedFamilies() ([]string, error) {
	var known, wanted []string
	for _, f := range kmod.Families {
		known = append(known, f.Name)
	}
	for _, name := range b.Drivers {
		name = strings.ToLower(name)
		switch alone := len(b.Drivers) == 1; {
		case name == "all" && alone:
			return nil, nil
		case name == "none" && alone, slices.Contains(known, name):
			wanted = append(wanted, name)
		case name == "all", name == "none":
			return nil, fmt.Errorf("the driver %q cannot be listed with others", name)
		default:
			return nil, fmt.Errorf("unknown driver %q; the nearest is %s (there are %s, or none)",
				name, text.Nearest(name, known), strings.Join(known, ", "))
		}
	}
	return wanted, nil
}

// driverModules returns the modules that are loaded when hardware calls for them.
func (b *builder) driverModules(index *kmod.Index) ([]string, error) {
	wanted, err := b.wantedFamilies()
	if err != nil {
		return nil, err
	}
	for _, name := range kmod.Common {
		if !index.Has(name) {
			return nil, fmt.Errorf("%s has no %s, as a module or built in; ibboot needs a kernel with InfiniBand support, "+
				"which may be in a package such as kernel-modules or linux-modules-extra", b.Modules, name)
		}
	}
	names := slices.Clone(kmod.Common)
	for _, family := range kmod.Families {
		lacking := family.Lacking(index)
		asked := slices.Contains(wanted, family.Name)
		if asked && lacking != "" {
			return nil, fmt.Errorf("%s has no %s, which the %s driver needs", b.Modules, lacking, family.Name)
		}
		if asked || wanted == nil && lacking == "" {
			names = append(names, family.Members(index)...)
			b.report.Drivers = append(b.report.Drivers, family.Name)
		}
	}
	if wanted == nil && b.report.Drivers == nil && b.AddModules == nil {
		b.warn("%s has no driver for any adapter", b.Modules)
	}
	optional := slices.Concat(kmod.Variables, kmod.Hash)
	if b.Shell != "" {
		optional = append(optional, kmod.Keyboard...)
	}
	for _, name := range optional {
		if index.Has(name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// findRelease takes the release from an in-tree module, or else from the
// directory's name.
func (b *builder) findRelease(dir string, modules []*kmod.Module) {
	b.report.Release = filepath.Base(dir)
	for _, m := range modules {
		if strings.HasPrefix(m.Path, "kernel/") && m.Release != "" {
			b.report.Release = path.Base(m.Release)
			break
		}
	}
	for _, m := range modules {
		// A distribution links a module into weak-updates once it has checked its symbols.
		if m.Release != "" && m.Release != b.report.Release && !strings.HasPrefix(m.Path, "weak-updates/") {
			b.warn("%s was built for Linux %s, and may not load into %s", m.Name, m.Release, b.report.Release)
		}
	}
}

// copyModules stores the modules unpacked, which makes the image smaller, and
// otherwise unchanged, which keeps their signatures.
func (b *builder) copyModules(index *kmod.Index, modules []*kmod.Module, always []string) error {
	b.begin("modules")
	dir := path.Join("lib/modules", b.report.Release)
	var builtin strings.Builder
	for _, m := range modules {
		if m.Builtin() {
			builtin.WriteString(m.Name + ".ko\n")
			continue
		}
		content, err := kmod.ReadFile(index.File(m))
		if err == nil {
			err = b.checkArch(index.File(m), content)
		}
		if err == nil {
			err = b.file(path.Join(dir, m.Name+".ko"), content, 0o644)
		}
		if err != nil {
			return err
		}
	}
	err := b.file(path.Join(dir, "modules.builtin"), []byte(builtin.String()), 0o644)
	if always != nil {
		err = errors.Join(err, b.file(path.Join(kmod.AlwaysDir, "ibboot.conf"), []byte(strings.Join(always, "\n")+"\n"), 0o644))
	}
	return err
}
