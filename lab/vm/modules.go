package vm

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/lab/fixture"
)

// Module returns the content of one of the kernel's modules, unpacked.
func (k Kernel) Module(t T, name string) string {
	t.Helper()
	files, err := k.withDependencies(name)
	fixture.Check(t, err)
	if len(files) == 0 {
		t.Fatalf("lab: kernel %s has %s built in", k.Release, name)
	}
	return fixture.ReadFile(t, files[len(files)-1])
}

var moduleName = strings.NewReplacer("-", "_", ".ko", "").Replace

// list returns the paths in one of the kernel's lists of modules, by name.
func (k Kernel) list(file string) (map[string]string, error) {
	content, err := os.ReadFile(filepath.Join(k.Modules, file))
	paths := map[string]string{}
	for path := range strings.FieldsSeq(string(content)) {
		paths[moduleName(filepath.Base(path))] = filepath.Join(k.Modules, path)
	}
	return paths, err
}

// withDependencies returns unpacked copies of the named modules and of all that
// they need, in an order in which they can be loaded. It omits what is built in.
func (k Kernel) withDependencies(names ...string) ([]string, error) {
	index, err := k.list("modules.order")
	if err != nil {
		return nil, err
	}
	builtIn, err := k.list("modules.builtin")
	if err != nil {
		return nil, err
	}
	var files, seen []string
	var add func(name string) error
	add = func(name string) error {
		if name = moduleName(name); builtIn[name] != "" || slices.Contains(seen, name) {
			return nil
		}
		seen = append(seen, name)
		if index[name] == "" {
			return fmt.Errorf("kernel %s has no module %s", k.Release, name)
		}
		file, err := unpackedModule(index[name])
		if err != nil {
			return err
		}
		needs, err := dependencies(file)
		for _, need := range needs {
			err = errors.Join(err, add(need))
		}
		files = append(files, file)
		return err
	}
	for _, name := range names {
		if err := add(name); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// unpackedModule returns the path of a copy of the module that modules.order
// lists as path. Its file may have a compression's ending too.
func unpackedModule(path string) (string, error) {
	packed, err := filepath.Glob(path + "*")
	if len(packed) != 1 {
		return "", errors.Join(fmt.Errorf("found %d files for %s, not one", len(packed), path), err)
	}
	dir, err := cachedFrom("module", packed, func(output string) error {
		content, err := kmod.ReadFile(packed[0])
		return errors.Join(err, os.Mkdir(output, 0o755), os.WriteFile(filepath.Join(output, filepath.Base(path)), content, 0o644))
	})
	return filepath.Join(dir, filepath.Base(path)), err
}

var dependsField = regexp.MustCompile(`depends=([\w,-]*)\x00`)

// dependencies returns the names of the modules that a module needs.
func dependencies(file string) ([]string, error) {
	module, err := elf.Open(file)
	if err != nil {
		return nil, err
	}
	info, err := module.Section(".modinfo").Data()
	var names []string
	if match := dependsField.FindSubmatch(info); match != nil {
		names = strings.Fields(strings.ReplaceAll(string(match[1]), ",", " "))
	}
	return names, errors.Join(err, module.Close())
}
