package efi

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// The kernel's EFI stub leaves its finding as one of these numbers, or as one that
// means that it does not know.
const stubSaysOff, stubSaysOn = 2, 3

// SecureBoot reports whether the firmware enforces Secure Boot. It asks the
// kernel's stub and the firmware, and takes either's yes. If neither answers, it
// returns true with the reason. It leaves nothing mounted.
func SecureBoot() (bool, error) { return secureBoot(sysfs.Root, readSecureBoot) }

// StubFoundNoSecureBoot reports whether the kernel itself takes Secure Boot to be off.
// Unlike SecureBoot, it never calls the firmware.
func StubFoundNoSecureBoot() bool { return stubFinding(sysfs.Root) == stubSaysOff }

func secureBoot(sys sysfs.Dir, variable func() (bool, error)) (bool, error) {
	stub := stubFinding(sys)
	if stub == stubSaysOn || !sys.Has("firmware/efi") {
		return stub == stubSaysOn, nil
	}
	on, err := variable()
	if err != nil && stub != stubSaysOff {
		return true, err
	}
	return on, nil
}

// stubFinding reads x86's boot parameters, or the property that the distributions'
// arm64 kernels add to the device tree. It returns zero if there is neither.
func stubFinding(sys sysfs.Dir) byte {
	for file, at := range map[string]int{"kernel/boot_params/data": 0x1ec, "firmware/devicetree/base/chosen/linux,uefi-secure-boot": 3} {
		if data, err := os.ReadFile(string(sys.In(file))); err == nil && at < len(data) {
			return data[at]
		}
	}
	return 0
}

func readSecureBoot() (bool, error) { return reading(variables.secureBoot) }

func (v variables) secureBoot() (bool, error) {
	value, err := v.read("SecureBoot")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// Only beside other variables does that mean a firmware without the feature.
		if others, err := sysfs.Dir(v).List(); err != nil || len(others) == 0 {
			return false, errors.Join(errors.New("the firmware shows no variables"), err)
		}
		return false, nil
	case err != nil:
		return false, err
	case len(value) != 1:
		return false, fmt.Errorf("the firmware's SecureBoot has %d bytes, not 1", len(value))
	}
	return value[0] != 0, nil
}
