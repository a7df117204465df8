package kmod

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/rootfs"
)

// ErrNotFound means that the kernel has a module neither as a file nor built in.
var ErrNotFound = errors.New("no such module")

// Index knows the modules of one kernel. It reads a module's file only when
// asked about it, and needs none of depmod's files.
type Index struct {
	root    rootfs.Root
	dir     string
	copies  map[string][]Copy // by module name, the one in use first
	modules map[string]*Module
}

func newIndex(dir string) *Index {
	return &Index{dir: dir, copies: map[string][]Copy{}, modules: map[string]*Module{}}
}

// Open indexes a lib/modules/RELEASE directory of this machine.
func Open(dir string) (*Index, error) { return OpenRanked("", dir, strings.Compare) }

// OpenRanked indexes a directory whose links are followed inside root. Of a module's
// copies, it uses the one in modules.dep, or else the first path by compare.
func OpenRanked(root rootfs.Root, dir string, compare func(a, b string) int) (*Index, error) {
	x := newIndex(dir)
	x.root = root
	if err := x.scan(dir, "", nil); err != nil {
		return nil, err
	}
	if err := errors.Join(x.sortCopies(compare), x.findBuiltin()); err != nil {
		return nil, err
	}
	return x, nil
}

// list returns the content of one of the directory's lists, all of which are optional.
func (x *Index) list(name string) (string, error) {
	data, err := x.root.ReadFile(filepath.Join(x.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(data), err
}

func (x *Index) findBuiltin() error {
	names, err := x.list("modules.builtin")
	if err != nil {
		return err
	}
	for _, file := range strings.Fields(names) {
		if name, ok := nameOf(file); ok {
			x.modules[name] = &Module{Name: name}
		}
	}
	info, err := x.list("modules.builtin.modinfo")
	for entry := range strings.SplitSeq(info, "\x00") {
		if name, rest, _ := strings.Cut(entry, "."); x.modules[name] != nil {
			x.modules[name].set(rest)
		}
	}
	return err
}

// Names returns the names of all modules, in order.
func (x *Index) Names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(x.copies)), maps.Keys(x.modules))
	slices.Sort(names)
	return slices.Compact(names)
}

// Has reports whether the kernel has a module, as a file or built in.
func (x *Index) Has(name string) bool {
	return x.modules[canonical(name)] != nil || x.Copies(name) != nil
}

// Only returns those of the named modules that the kernel has.
func (x *Index) Only(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !x.Has(name) })
}

// Add indexes a module from outside the directory, and replaces any of the same name.
// Its Path is absolute.
func (x *Index) Add(file string) (*Module, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	name, _ := nameOf(file)
	m, err := x.read(name, Copy{file, file})
	if err == nil {
		x.modules[m.Name] = m
	}
	return m, err
}

// File returns where a module's content is.
func (x *Index) File(m *Module) string { return m.source }

func (x *Index) read(name string, file Copy) (*Module, error) {
	if file.Source == "" {
		return nil, x.brokenLink(file)
	}
	m := &Module{Name: name, Path: file.Path, source: file.Source}
	data, err := ReadFile(x.File(m))
	if err != nil {
		return nil, err
	}
	if err := m.parse(data); err != nil {
		return nil, fmt.Errorf("%s: %w", x.File(m), err)
	}
	return m, nil
}

// Module returns the module of that name.
func (x *Index) Module(name string) (*Module, error) {
	name = canonical(name)
	if !x.Has(name) {
		return nil, fmt.Errorf("%s: %w", name, ErrNotFound)
	}
	if x.modules[name] == nil {
		m, err := x.read(name, x.copies[name][0])
		if err != nil {
			return nil, err
		}
		x.modules[name] = m
	}
	return x.modules[name], nil
}

// providers returns the modules that a soft dependency names, which may be none.
func (x *Index) providers(alias string) ([]string, error) {
	if x.Has(alias) {
		return []string{alias}, nil
	}
	known, err := x.list("modules.alias")
	if err != nil {
		return nil, err
	}
	var found []string
	for line := range strings.Lines(known) {
		if f := strings.Fields(line); len(f) == 3 && f[0] == "alias" && matches(f[1], alias) && x.Has(f[2]) {
			found = append(found, f[2])
		}
	}
	if found != nil {
		return found, nil
	}
	// Unpacking every module would take minutes, so try the likely ones first:
	// crypto-crc32c comes from crc32c_generic.
	stem := canonical(strings.TrimPrefix(alias[strings.LastIndex(alias, ":")+1:], "crypto-"))
	stem, _, _ = strings.Cut(stem, "_")
	for _, likely := range []bool{true, false} {
		for _, name := range x.Names() {
			if likely != (strings.Contains(name, stem) || x.modules[name] != nil) {
				continue
			}
			// A damaged module is skipped, since nothing has asked for it by name.
			if m, err := x.Module(name); err == nil && m.answersTo(alias) {
				found = append(found, name)
			}
		}
		if found != nil {
			break
		}
	}
	return found, nil
}
