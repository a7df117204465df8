package efi

import (
	"errors"
	"io/fs"
)

// SecureBoot reports whether the firmware enforces Secure Boot. The kernel must
// have efivarfs.
func SecureBoot() (bool, error) {
	if !Present() {
		return false, nil
	}
	on, err := variables(variablesDir).secureBoot()
	if errors.Is(err, fs.ErrNotExist) {
		if err := mountVariables(); err != nil {
			return false, err
		}
		on, err = variables(variablesDir).secureBoot()
	}
	if errors.Is(err, fs.ErrNotExist) { // the firmware has no such feature
		return false, nil
	}
	return on, err
}

func (v variables) secureBoot() (bool, error) {
	value, err := v.read("SecureBoot")
	return len(value) == 1 && value[0] == 1, err
}
