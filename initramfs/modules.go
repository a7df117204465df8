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
	usual, rare, err := b.driverModules(index)
	if err != nil {
		return err
	}

	var modules []*kmod.Module
	walker := kmod.Walker{
		Index: index,
		Visit: func(m *kmod.Module) error { modules = append(modules, m); return nil },
		Warn:  func(err error) { b.warn("leaving out an optional module: %v", err) },
	}
	walk := func(names []string) error {
		for _, name := range names {
			if err := walker.Walk(name); err != nil {
				return fmt.Errorf("%s: %w", b.Modules, err)
			}
		}
		return nil
	}
	if err := walk(append(usual, always...)); err != nil {
		return err
	}
	unpacked := len(modules)
	if err := walk(rare); err != nil {
		return err
	}
	diskless := len(modules)
	if slices.Contains(b.report.Drivers, kmod.Disk) {
		if err := walk(kmod.DiskModules(index)); err != nil {
			return err
		}
	}
	b.findRelease(from.dir, modules)
	b.report.Kernel = from.kernel(b.report.Release)
	b.reportOrigins(index, modules)
	if err := b.checkKernel(from); err != nil {
		return err
	}
	b.begin("modules")
	err = errors.Join(b.copyModules(index, modules[:unpacked], false), b.copyModules(index, modules[unpacked:diskless], true),
		b.listModules(modules, always), b.addParameters(from, modules))
	if err != nil {
		return err
	}
	b.begin(kmod.Disk)
	if err := b.copyModules(index, modules[diskless:], true); err != nil {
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
	known = append(known, kmod.Disk)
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
// The usual ones are those of a boot through the image's first family of adapters.
func (b *builder) driverModules(index *kmod.Index) (usual, rare []string, err error) {
	wanted, err := b.wantedFamilies()
	if err != nil {
		return nil, nil, err
	}
	for _, name := range kmod.Common {
		if !index.Has(name) {
			return nil, nil, fmt.Errorf("%s has no %s, as a module or built in; ibboot needs a kernel with InfiniBand support, "+
				"which may be in a package such as kernel-modules or linux-modules-extra", b.Modules, name)
		}
	}
	usual = slices.Clone(kmod.Common)
	for _, family := range kmod.Families {
		lacking := family.Lacking(index)
		asked := slices.Contains(wanted, family.Name)
		if asked && lacking != "" {
			return nil, nil, fmt.Errorf("%s has no %s, which the %s driver needs", b.Modules, lacking, family.Name)
		}
		if asked || wanted == nil && lacking == "" {
			if b.report.Drivers == nil {
				usual = append(usual, family.Members(index)...)
			} else {
				rare = append(rare, family.Members(index)...)
			}
			b.report.Drivers = append(b.report.Drivers, family.Name)
		}
	}
	if wanted == nil && b.report.Drivers == nil && b.AddModules == nil {
		b.warn("%s has no driver for any adapter", b.Modules)
	}
	if asked := slices.Contains(wanted, kmod.Disk); asked && !index.Has(kmod.Loop) {
		return nil, nil, fmt.Errorf("%s has no %s, which the %s drivers need (docs/disks.md)", b.Modules, kmod.Loop, kmod.Disk)
	} else if asked || wanted == nil && index.Has(kmod.Loop) {
		b.report.Drivers = append(b.report.Drivers, kmod.Disk)
	}
	usual, rare = slices.Concat(usual, index.Only(kmod.Variables), index.Only(kmod.Hash)), append(rare, index.Only(kmod.VLAN)...)
	if b.Shell != "" {
		rare = append(rare, index.Only(kmod.KeyboardModules())...)
	}
	return usual, rare, nil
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

// copyModules stores the modules unchanged, which keeps their signatures. Unpacked,
// they make a smaller image. But the kernel unpacks all of an image at each start,
// so those that most boots never load are packed one by one.
func (b *builder) copyModules(index *kmod.Index, modules []*kmod.Module, packed bool) error {
	for _, m := range modules {
		if m.Builtin() {
			continue
		}
		name := path.Join("lib/modules", b.report.Release, m.Name+".ko")
		content, err := kmod.ReadFile(index.File(m))
		if err == nil {
			err = b.checkArch(index.File(m), content)
		}
		if err == nil && packed {
			name += ".zst"
			content, err = encodeZstd(content)
		}
		if err == nil {
			err = b.file(name, content, 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listModules names the modules that are built in, and those that are always loaded.
func (b *builder) listModules(modules []*kmod.Module, always []string) error {
	var builtin strings.Builder
	for _, m := range modules {
		if m.Builtin() {
			builtin.WriteString(m.Name + ".ko\n")
		}
	}
	err := b.file(path.Join("lib/modules", b.report.Release, "modules.builtin"), []byte(builtin.String()), 0o644)
	if always != nil {
		err = errors.Join(err, b.file(path.Join(kmod.AlwaysDir, "ibboot.conf"), []byte(strings.Join(always, "\n")+"\n"), 0o644))
	}
	return err
}
