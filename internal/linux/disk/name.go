package disk

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/text"
)

// An Option is the disk option. Its zero value is auto.
type Option struct {
	Firmware bool  // starts every disk
	Named    *Name // is the only disk to start
}

// ParseOption takes any letter case, but for a label's own.
func ParseOption(s string) (Option, error) {
	switch strings.ToLower(s) {
	case "", "auto":
		return Option{}, nil
	case "firmware":
		return Option{Firmware: true}, nil
	}
	if name, ok := parseName(s); ok {
		return Option{Named: &name}, nil
	}
	return Option{}, fmt.Errorf("%q is not auto, firmware, a whole disk such as nvme0n1 or sda, a PCI address, "+
		"or the UUID=, PARTUUID= or LABEL= of a volume", s)
}

// A Name is how an operator names a disk: as the kernel does, by its controller's
// PCI address, or by the UUID=, PARTUUID= or LABEL= of a volume on it.
type Name struct{ key, value string }

var (
	kernelName = regexp.MustCompile(`^(?:/dev/)?([sv]d[a-z]+|nvme\d+n\d+)$`)
	volumeName = regexp.MustCompile(`(?i)^(UUID|PARTUUID|LABEL)=(.+)$`)
)

func parseName(s string) (Name, bool) {
	lower := strings.ToLower(s)
	if match := kernelName.FindStringSubmatch(lower); match != nil {
		return Name{"", match[1]}, true
	}
	if match := volumeName.FindStringSubmatch(s); match != nil {
		return Name{strings.ToUpper(match[1]) + "=", text.Unquote(match[2])}, true
	}
	for _, address := range []string{lower, "0000:" + lower} {
		if pciAddress.MatchString(address) {
			return Name{"", address}, true
		}
	}
	return Name{}, false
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
