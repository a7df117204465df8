package disk

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/text"
)

// A Name is how an operator names a disk: as the kernel does, by its controller's
// PCI address, or by the UUID=, PARTUUID= or LABEL= of a volume on it.
type Name struct{ key, value string }

var (
	kernelName = regexp.MustCompile(`^(?:/dev/)?([sv]d[a-z]+|nvme\d+n\d+)$`)
	volumeName = regexp.MustCompile(`(?i)^(UUID|PARTUUID|LABEL)=(.+)$`)
)

// ParseName takes a name in any letter case, but for a label's own.
func ParseName(s string) (Name, error) {
	lower := strings.ToLower(s)
	if match := kernelName.FindStringSubmatch(lower); match != nil {
		return Name{"", match[1]}, nil
	}
	if match := volumeName.FindStringSubmatch(s); match != nil {
		return Name{strings.ToUpper(match[1]) + "=", text.Unquote(match[2])}, nil
	}
	for _, address := range []string{lower, "0000:" + lower} {
		if pciAddress.MatchString(address) {
			return Name{"", address}, nil
		}
	}
	return Name{}, fmt.Errorf("%q is not a whole disk such as nvme0n1 or sda, a PCI address, or UUID=, PARTUUID= or LABEL= of a volume", s)
}

func (n Name) String() string { return n.key + n.value }

// Fits reports whether d has the name.
func (n Name) Fits(d *Disk) bool {
	if n.key == "" {
		return n.value == d.Name || n.value == d.Controller
	}
	return n.value != "" && slices.ContainsFunc(d.Volumes, func(v *Volume) bool {
		return n.key == "LABEL=" && v.Label == n.value || n.key == "UUID=" && strings.EqualFold(v.UUID, n.value) ||
			n.key == "PARTUUID=" && strings.EqualFold(v.PartUUID, n.value)
	})
}
