package kmod

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/ibboot/ibboot/internal/linux/rootfs"
	"github.com/ibboot/ibboot/internal/text"
)

// ParametersFile is where an image keeps its modules' parameters.
const ParametersFile = "etc/modprobe.d/ibboot.conf"

// Parameter is a setting for a module.
type Parameter struct {
	Module  string
	Setting string // NAME=VALUE without quotes, or only NAME
}

// ParseParameter reads the kernel's form, MODULE.NAME=VALUE.
func ParseParameter(arg string) (Parameter, error) {
	if !IsParameter(arg) {
		return Parameter{}, fmt.Errorf("the module parameter %q is not MODULE.NAME=VALUE", arg)
	}
	module, setting, _ := strings.Cut(arg, ".")
	if name, value, ok := strings.Cut(setting, "="); ok {
		setting = name + "=" + text.Unquote(value)
	}
	if strings.ContainsFunc(setting, func(r rune) bool { return r == '"' || r != ' ' && !unicode.IsPrint(r) }) {
		return Parameter{}, fmt.Errorf("the module parameter %q holds a quote or a character that does not show", arg)
	}
	return Parameter{canonical(module), setting}, nil
}

var parameterStart = regexp.MustCompile(`^[\w-]+\.[\w.-]+(=|$)`)

// IsParameter reports whether an argument starts as MODULE.NAME=VALUE does.
func IsParameter(arg string) bool { return parameterStart.MatchString(arg) }

// String returns the kernel's form.
func (p Parameter) String() string { return p.Module + "." + p.Setting }

// Name returns the name of the parameter as a module declares it.
func (p Parameter) Name() string {
	name, _, _ := strings.Cut(p.Setting, "=")
	return canonical(name)
}

// Line returns the line of modprobe.d that sets the parameter.
func (p Parameter) Line() string {
	return "options " + p.Module + " " + strings.ReplaceAll(quote(p.Setting), `\`, `\\`) + "\n"
}

// quote keeps a value with spaces in one piece for the kernel.
func quote(setting string) string {
	if name, value, _ := strings.Cut(setting, "="); strings.ContainsAny(value, " \t") {
		return name + `="` + value + `"`
	}
	return setting
}

// Module returns the module that a directive of modprobe.d is about, or "".
func (d Directive) Module() string {
	if len(d.Args) == 0 {
		return ""
	}
	return canonical(d.Args[0])
}

// Parameters returns what an "options" directive sets.
func (d Directive) Parameters() (parameters []Parameter) {
	if d.Command != "options" || len(d.Args) == 0 {
		return nil
	}
	for _, setting := range d.Args[1:] {
		parameters = append(parameters, Parameter{d.Module(), setting})
	}
	return parameters
}

// builtInParameters returns those in an image's modprobe.d, in the kernel's form.
func builtInParameters(root rootfs.Root) (args []string, err error) {
	directives, err := ReadConfig(root, "modprobe.d")
	for _, d := range directives {
		for _, p := range d.Parameters() {
			args = append(args, p.String())
		}
	}
	return args, err
}
