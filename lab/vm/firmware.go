package vm

import (
	"path/filepath"
	"sync"

	"github.com/ibboot/ibboot/lab/fixture"
)

// Firmware runs make firmware, and returns the path of one of its results:
// vmlinuz, initramfs.img, ibboot.efi or modules. The first run on a machine
// builds a kernel, so only slow scenarios and benchmarks use it.
func Firmware(t T, name string) string {
	t.Helper()
	return filepath.Join(fixture.Must(t, firmware), name)
}

var firmware = sync.OnceValues(func() (string, error) {
	build, err := shipped()
	if err != nil {
		return "", err
	}
	return filepath.Join(build, "firmware"), fixture.Locked(filepath.Join(build, "lab/make"), func() error {
		_, err := fixture.Exec(filepath.Dir(build), "make", "firmware", "IMAGEFLAGS=")
		return err
	})
})
