package vm

import (
	"path/filepath"
	"strings"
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

// OVMF returns QEMU's arguments for UEFI firmware, with a fresh copy of its variables.
// Guests that are given the same arguments share those.
func OVMF(t T) []string {
	t.Helper()
	return Flash(t, "/usr/share/OVMF/OVMF_CODE_4M.fd", "/usr/share/OVMF/OVMF_VARS_4M.fd")
}

// SnakeOil returns the path, less .key or .pem, of the key that OVMF's test variables trust.
func SnakeOil(t T) string {
	t.Helper()
	return strings.TrimSuffix(fixture.Tool(t, "/usr/share/ovmf/PkKek-1-snakeoil.key"), ".key")
}

// Flash is OVMF for other firmware, whose files are named as for [fixture.Tool].
func Flash(t T, code, variables string) []string {
	t.Helper()
	return []string{
		"-drive", "if=pflash,format=raw,readonly=on,file=" + fixture.Tool(t, code),
		"-drive", "if=pflash,format=raw,file=" + fixture.TempFile(t, fixture.ReadTool(t, variables)),
	}
}
