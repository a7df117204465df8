package initramfs

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/text"
)

// moduleSet is an image's modules, by name.
type moduleSet map[string]*kmod.Module

// addParameters stores the node image's module options and then the Spec's, since
// the last value of a parameter holds.
func (b *builder) addParameters(from source, modules []*kmod.Module) error {
	set := moduleSet{}
	for _, m := range modules {
		set[m.Name] = m
	}
	parameters, err := b.rootParameters(from, set)
	if err != nil {
		return err
	}
	for _, arg := range b.ModuleParameters {
		p, err := kmod.ParseParameter(arg)
		if err != nil {
			return err
		}
		switch p.Module = set.spell(p.Module); {
		case set[p.Module] == nil:
			return fmt.Errorf("%s: the image has no module %s; the nearest is %s", arg, p.Module, text.Nearest(p.Module, slices.Sorted(maps.Keys(set))))
		case set[p.Module].Builtin():
			return fmt.Errorf("%s: %s is built into the kernel, so give this as a kernel argument", arg, p.Module)
		}
		parameters = append(parameters, p)
	}
	if parameters == nil {
		return nil
	}
	var file strings.Builder
	for _, p := range parameters {
		// Every module takes these two. The kernel ignores a name that it does not know.
		known := append([]string{"dyndbg", "async_probe"}, set[p.Module].Declared...)
		if !slices.Contains(known, p.Name()) {
			b.warn("%s lists no parameter %q; the nearest is %s", p.Module, p.Name(), text.Nearest(p.Name(), known))
		}
		file.WriteString(p.Line())
		b.report.ModuleParameters = append(b.report.ModuleParameters, p.String())
	}
	return b.file(kmod.ParametersFile, []byte(file.String()), 0o644)
}

// spell forgives capitals, unless a module's own name has them.
func (s moduleSet) spell(name string) string {
	if s[name] == nil {
		return strings.ToLower(name)
	}
	return name
}

// rootParameters returns the options in a node image's modprobe.d that are for
// the image's modules. It warns of whatever else is said about them.
func (b *builder) rootParameters(from source, set moduleSet) (parameters []kmod.Parameter, err error) {
	if from.root == "" {
		return nil, nil
	}
	directives, err := kmod.ReadConfig(from.root, "modprobe.d")
	for _, d := range directives {
		m := set[set.spell(d.Module())]
		switch hidden := text.CheckVisible(d.Command + d.Module()); {
		case hidden != nil:
			b.warn("%s: ignoring the line: %v", d.Place, hidden)
		case !slices.Contains([]string{"options", "alias", "blacklist", "install", "remove", "softdep", "weakdep"}, d.Command):
			b.warn("%s: ignoring the line, as modprobe does: %s is no command", d.Place, text.Brief(d.Command))
		case m == nil, d.Command == "alias", d.Command == "remove":
		case d.Command != "options":
			b.warn("%s: ignoring \"%s %s\"; ibboot takes only options from modprobe.d", d.Place, d.Command, m.Name)
		case m.Builtin():
			b.warn("%s: ignoring the options, as modprobe does: %s is built into the kernel", d.Place, m.Name)
		default:
			for _, p := range d.Parameters() {
				p.Module = m.Name
				parameters = append(parameters, p)
			}
		}
	}
	return parameters, err
}
