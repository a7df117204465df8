package options

import (
	"strings"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
)

const kernelPrefix = "ibboot."

// SplitKernelArgs splits a kernel command line, and drops its double quotes.
func SplitKernelArgs(line string) (args []string) {
	for _, arg := range cmdline.Split(line) {
		args = append(args, arg.Text)
	}
	return args
}

// FromKernelArgs returns the arguments that are ibboot's, as NAME=VALUE.
func FromKernelArgs(args []string) []string {
	var pairs []string
	for _, arg := range args {
		// iPXE and the UEFI shell pass the executable's own name, such as ibboot.efi.
		if !strings.Contains(arg, "=") && strings.HasSuffix(strings.ToLower(arg), ".efi") {
			continue
		}
		if n := len(kernelPrefix); len(arg) >= n && strings.EqualFold(arg[:n], kernelPrefix) {
			pairs = append(pairs, arg[n:])
		}
	}
	return pairs
}
