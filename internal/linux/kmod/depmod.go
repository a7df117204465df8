package kmod

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

// InBox reports whether a file within a module directory came with the kernel,
// and not from a vendor's package or DKMS.
func InBox(file string) bool {
	top, _, nested := strings.Cut(file, "/")
	return top == "kernel" || !nested
}

// sortCopies puts first the copy of each module that its system would load.
// Where depmod has run, modules.dep names it. Otherwise rank decides, lowest
// first, and then a vendor's module goes before the kernel's own.
func (x *Index) sortCopies(rank func(file string) int) error {
	list, err := x.list("modules.dep")
	listed := map[string]bool{}
	for line := range strings.Lines(list) {
		file, _, _ := strings.Cut(line, ":")
		listed[file] = true
	}
	standing := func(c Copy) int {
		return slices.Index([]bool{listed[c.Path], c.Source != "", true}, true)
	}
	vendor := func(c Copy) int {
		top, _, _ := strings.Cut(c.Path, "/")
		return slices.Index([]string{"weak-updates", "extra", "updates"}, top)
	}
	for _, copies := range x.copies {
		slices.SortStableFunc(copies, func(a, b Copy) int {
			return cmp.Or(standing(a)-standing(b), rank(a.Path)-rank(b.Path), vendor(b)-vendor(a))
		})
	}
	return err
}

// depmodOrder is what a system's depmod.d says about one kernel.
type depmodOrder struct {
	overrides []string // each a module's path without its endings
	search    []string // directories; "built-in" stands for all others
}

func newDepmodOrder(directives []Directive, release string) (order depmodOrder) {
	for _, d := range directives {
		switch {
		case d.Command == "search":
			order.search = append(order.search, d.Args...)
		case d.Command == "override" && len(d.Args) >= 3:
			module, pattern, dir := d.Args[0], d.Args[1], d.Args[2]
			// As in depmod, a pattern that does not compile matches no kernel.
			if matched, err := regexp.MatchString(pattern, release); pattern == "*" || matched && err == nil {
				order.overrides = append(order.overrides, path.Join(dir, module))
			}
		}
	}
	return order
}

// rank is lowest for the file that depmod would choose.
func (o depmodOrder) rank(file string) int {
	if at := slices.Index(o.overrides, strings.TrimSuffix(Plain(file), ".ko")); at >= 0 {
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
