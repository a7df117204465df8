package lease

import (
	"fmt"
	"strings"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/script/env"
)

// ParsePlatform reads the option platform, for a node of the given architecture.
// It returns "" where the choice is left open.
func ParsePlatform(option, arch string) (string, error) {
	hasBIOS := env.DefaultPlatform(arch) == env.BIOS
	switch platform := strings.ToLower(option); {
	case platform == "" || platform == "auto":
		if hasBIOS {
			return "", nil
		}
		return env.EFI, nil
	case platform == env.BIOS && !hasBIOS:
		return "", fmt.Errorf("the platform cannot be %s, since %s has no BIOS", env.BIOS, arch)
	case platform == env.BIOS || platform == env.EFI:
		return platform, nil
	}
	return "", fmt.Errorf("the platform %q is not one of auto, %s, %s", option, env.BIOS, env.EFI)
}

// archFor returns the architecture by which DHCP tells of a platform.
func archFor(platform string) uint16 {
	if native := dhcp.NativeArch(); native != dhcp.ArchBIOS || platform != env.EFI {
		return native
	}
	return dhcp.ArchX64
}

// platformOf is the reverse of archFor.
func platformOf(arch uint16) string {
	if arch == dhcp.ArchBIOS {
		return env.BIOS
	}
	return env.EFI
}
