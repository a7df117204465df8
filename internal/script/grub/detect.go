package grub

import (
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
)

var (
	// ownCommands start a line only in a GRUB config.
	ownCommands = strings.Fields("menuentry submenu configfile source linuxefi linux16 initrdefi insmod chainloader search " +
		"function if for while until export smbios regexp terminal_output load_env")
	// otherCommands start a line in most pxelinux configs or iPXE scripts, and in no GRUB config.
	otherCommands = strings.Fields("label default ui include menu append kernel prompt timeout localboot chain goto imgfetch dhcp")
)

// IsConfig tells a GRUB config from a pxelinux one, and from an iPXE script that
// lacks its first line. The first line that only one of them could hold decides,
// since help text and quoted text further down may start with any word.
func IsConfig(source string) bool {
	hasLinux := false
	for line := range strings.Lines(source) {
		line = strings.TrimLeft(line, env.Blanks)
		n := nameLength(line)
		name, rest := line[:n], line[n:]
		args := strings.TrimLeft(rest, " \t")
		switch {
		case strings.HasPrefix(line, "#!ipxe"):
			return false
		case n == 0:
		case strings.HasPrefix(rest, "="):
			return true
		case rest != "" && !env.IsBlank(rest[0]):
		case slices.Contains(otherCommands, strings.ToLower(name)):
			return false
		case slices.Contains(ownCommands, name),
			name == "set" && strings.HasPrefix(args[nameLength(args):], "="),
			name == "linux" && strings.HasPrefix(args, "("),
			name == "boot" && hasLinux:
			return true
		case name == "linux": // pxelinux has it too, but has no boot
			hasLinux = true
		}
	}
	return false
}
