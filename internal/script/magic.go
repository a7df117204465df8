package script

import (
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub"
)

var errNoMagicLine = report.NewFault(report.NotAKernel, "the file looks like an iPXE script, but its first line is not #!ipxe",
	"make #!ipxe the first line of the file, above any comment")

var (
	ipxeCommands = strings.Fields("#!ipxe #ipxe !ipxe autoboot boot chain choose dhcp echo exit goto ifconf ifopen imgargs imgexec " +
		"imgfetch imgfree imgload initrd iseq isset item kernel sanboot set")
	// otherKeywords are those that a pxelinux config can hardly do without.
	otherKeywords = strings.Fields("default include label ui")
)

// lacksMagicLine reports whether a text file is an iPXE script but for its first
// line.
func lacksMagicLine(file *payload.File) bool {
	source, err := env.ReadConfig("the file", file)
	if err != nil {
		return false // whatever reads it next reports that
	}
	if grub.IsConfig(source) {
		return false
	}
	found := false
	for line := range strings.Lines(strings.ToLower(source)) {
		words := append(strings.Fields(line), "")
		if slices.Contains(otherKeywords, words[0]) {
			return false
		}
		found = found || slices.Contains(ipxeCommands, words[0])
	}
	return found
}
