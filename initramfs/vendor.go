package initramfs

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/kmod/depmod"
)

// reportOrigins says which modules are a vendor's, and warns where the choice
// may not be the one that the site meant.
func (b *builder) reportOrigins(index *kmod.Index, modules []*kmod.Module) {
	vendor := map[string]bool{}
	var inBox []*kmod.Module
	for _, m := range modules {
		if m.Builtin() || filepath.IsAbs(m.Path) { // the user named its file
			continue
		}
		vendor[m.Name] = !depmod.InBox(m.Path)
		b.report.Modules = append(b.report.Modules, Module{Name: m.Name, Path: m.Path, Version: m.Version, Vendor: vendor[m.Name]})
		if !vendor[m.Name] {
			inBox = append(inBox, m)
		}
	}
	var broken, passedOver, mixed []string
	for _, m := range inBox {
		for _, other := range index.Copies(m.Name)[1:] {
			if other.Source == "" {
				broken = append(broken, other.Path)
			} else if !depmod.InBox(other.Path) {
				passedOver = append(passedOver, other.Path)
			}
		}
		if slices.ContainsFunc(m.Depends, func(name string) bool { return vendor[name] }) {
			mixed = append(mixed, m.Name)
		}
	}
	if broken != nil && b.Root == "" {
		b.warn("took in-box modules in place of links that lead to nothing; for a node image, use -root: %s", strings.Join(broken, ", "))
	} else if broken != nil {
		b.warn("took in-box modules in place of links that lead to nothing in the node image: %s", strings.Join(broken, ", "))
	}
	if passedOver != nil {
		b.warn("took in-box modules, which modules.dep or depmod.d prefers to these: %s", strings.Join(passedOver, ", "))
	}
	if mixed != nil {
		b.warn("these in-box modules need a vendor's, and may not load with them: %s", strings.Join(mixed, ", "))
	}
}
