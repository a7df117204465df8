package options

import (
	"strings"
	"unicode"
)

const kernelPrefix = "ibboot."

// SplitKernelArgs splits a kernel command line as the kernel does: at white
// space outside double quotes, which are dropped.
func SplitKernelArgs(cmdline string) []string {
	quoted := false
	args := strings.FieldsFunc(cmdline, func(r rune) bool {
		if r == '"' {
			quoted = !quoted
		}
		return !quoted && unicode.IsSpace(r)
	})
	for i, arg := range args {
		args[i] = strings.ReplaceAll(arg, `"`, "")
	}
	return args
}

// FromKernelArgs returns the arguments that are ibboot's, as NAME=VALUE.
func FromKernelArgs(args []string) []string {
	var pairs []string
	for _, arg := range args {
		if n := len(kernelPrefix); len(arg) >= n && strings.EqualFold(arg[:n], kernelPrefix) {
			pairs = append(pairs, arg[n:])
		}
	}
	return pairs
}
