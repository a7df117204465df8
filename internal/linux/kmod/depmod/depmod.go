// Package depmod chooses among rival copies of a module as a system's depmod
// would. Only the builder needs that, since an image holds one copy of each.
package depmod

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/rootfs"
)

// InBox reports whether a file within a module directory came with the kernel,
// and not from a vendor's package or DKMS.
func InBox(file string) bool {
	top, _, nested := strings.Cut(file, "/")
	return top == "kernel" || !nested
}

// Open indexes a lib/modules/RELEASE directory of this machine.
func Open(dir string) (*kmod.Index, error) { return kmod.OpenRanked("", dir, order{}.compare) }

// OpenIn indexes the modules of a kernel in another system's root. Links and
// the choice between rival files are as they would be on that system.
func OpenIn(root rootfs.Root, release string) (*kmod.Index, error) {
	directives, err := kmod.ReadConfig(root, "depmod.d")
	if err != nil {
		return nil, err
	}
	dir, err := root.Resolve(filepath.Join(ModulesIn(root), release))
	if err != nil {
		return nil, err
	}
	return kmod.OpenRanked(root, dir, newOrder(directives, release).compare)
}

// ModulesIn returns the directory that holds each kernel's modules, or "".
func ModulesIn(root rootfs.Root) string {
	return root.Find(root.Join("lib/modules"), root.Join("usr/lib/modules"))
}

// An order is what a system's depmod.d says about one kernel.
type order struct {
	overrides []string // each a module's path without its endings
	search    []string // directories; "built-in" stands for all others
}

func newOrder(directives []kmod.Directive, release string) (o order) {
	for _, d := range directives {
		switch {
		case d.Command == "search":
			o.search = append(o.search, d.Args...)
		case d.Command == "override" && len(d.Args) >= 3:
			module, pattern, dir := d.Args[0], d.Args[1], d.Args[2]
			// As in depmod, a pattern that does not compile matches no kernel.
			if matched, err := regexp.MatchString(pattern, release); pattern == "*" || matched && err == nil {
				o.overrides = append(o.overrides, path.Join(dir, module))
			}
		}
	}
	return o
}

// compare goes by rank, and then puts a vendor's module before the kernel's own.
func (o order) compare(a, b string) int {
	vendor := func(file string) int {
		top, _, _ := strings.Cut(file, "/")
		return slices.Index([]string{"weak-updates", "extra", "updates"}, top)
	}
	return cmp.Or(o.rank(a)-o.rank(b), vendor(b)-vendor(a))
}

// rank is lowest for the file that depmod would choose.
func (o order) rank(file string) int {
	if at := slices.Index(o.overrides, strings.TrimSuffix(kmod.Plain(file), ".ko")); at >= 0 {
		return -1 - at // the last override wins
	}
	at := slices.IndexFunc(o.search, func(dir string) bool { return strings.HasPrefix(file, dir+"/") })
	if at < 0 {
		at = slices.Index(o.search, "built-in")
	}
	if at < 0 {
		return len(o.search)
	}
	return at
}
