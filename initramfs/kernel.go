package initramfs

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// checkKernel reads the kernel's configuration, where a distribution has put it
// near the modules. A kernel that cannot unpack its image only panics.
func (b *builder) checkKernel(from source) error {
	file := from.find("config", b.report.Release)
	if file == "" {
		return nil
	}
	config, err := os.ReadFile(file)
	if err != nil {
		b.warn("cannot check the kernel's configuration: %v", err)
		return nil
	}
	lines := strings.Fields(string(config))
	needs := []string{"CONFIG_DEVTMPFS", "CONFIG_KEXEC_FILE"}
	if b.report.Arch == "arm64" && slices.Contains(lines, "CONFIG_KEXEC=y") {
		needs = needs[:1] // on arm64, ibboot can fall back on kexec_load
	}
	for _, option := range needs {
		if !slices.Contains(lines, option+"=y") {
			b.warn("ibboot needs %s, which %s does not set", option, file)
		}
	}
	if slices.Contains(lines, "CONFIG_KEXEC_FILE=y") && !slices.Contains(lines, "CONFIG_KEXEC=y") {
		b.warn("%s does not set CONFIG_KEXEC, so this image has only kexec=file, with its limits (docs/kexec.md)", file)
	}
	if !slices.Contains(lines, b.format.option+"=y") {
		return fmt.Errorf("the kernel could not unpack the image, since %s does not set %s; choose another compression", file, b.format.option)
	}
	return nil
}
