// Package cmdline reads and extends a kernel command line by the kernel's rules.
package cmdline

import (
	"regexp"
	"slices"
	"strings"
)

// An Arg is one argument, and its place in the command line.
type Arg struct {
	Text       string // without its double quotes
	Start, End int
}

// Cut returns the parts of NAME=VALUE.
func (a Arg) Cut() (name, value string) {
	name, value, _ = strings.Cut(a.Text, "=")
	return name, value
}

// Split splits a command line at white space outside double quotes.
func Split(line string) []Arg {
	var args []Arg
	start, quoted := 0, false
	for i := range len(line) + 1 {
		if i < len(line) {
			quoted = quoted != (line[i] == '"')
			if quoted || line[i] != ' ' && (line[i] < '\t' || line[i] > '\r') {
				continue
			}
		}
		if i > start {
			args = append(args, Arg{strings.ReplaceAll(line[start:i], `"`, ""), start, i})
		}
		start = i + 1
	}
	return args
}

// Kernel returns the arguments after which more can be added for the kernel.
// Those after "--" are init's, and an unclosed quote would swallow any others.
func Kernel(line string) []Arg {
	args := Split(line)
	if end := slices.IndexFunc(args, func(a Arg) bool { return a.Text == "--" || strings.Count(line[a.Start:a.End], `"`)%2 == 1 }); end >= 0 {
		return args[:end]
	}
	return args
}

// Append adds arguments for the kernel, and leaves the rest as it was written.
func Append(line, more string) string {
	args := Kernel(line)
	switch {
	case more == "":
		return line
	case len(args) == 0:
		return strings.TrimSpace(more + " " + line)
	}
	end := args[len(args)-1].End
	return line[:end] + " " + more + line[end:]
}

// Normalize leaves one space between arguments, and quoted text as it is but
// for line ends.
func Normalize(line string) string {
	var words []string
	for _, a := range Split(line) {
		words = append(words, line[a.Start:a.End])
	}
	return strings.NewReplacer("\r", " ", "\n", " ").Replace(strings.Join(words, " "))
}

var field = regexp.MustCompile(`((?:\[[^]]*]|[^:])*):`)

// Fields splits a value such as that of ip= at its colons, but for those in the
// brackets around an IPv6 address.
func Fields(value string) (fields []string) {
	for _, match := range field.FindAllStringSubmatch(value+":", -1) {
		fields = append(fields, match[1])
	}
	return fields
}
