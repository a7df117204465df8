package kexec

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// This file is for a system that goes on running after a check or a failed load.

// loadedAttribute is 1 while a kernel is loaded, and absent where none can be.
const loadedAttribute = "kernel/kexec_loaded"

// Unavailable returns why the running kernel would load no kernel at all, or nil.
func Unavailable() error {
	if !sysfs.Root.Has(loadedAttribute) {
		return &RefusedError{Reason: "the running kernel has no kexec", Next: "reboot through the firmware, and give nodes a kernel with CONFIG_KEXEC_FILE"}
	}
	if p := currentPolicy(); p != (policy{}) {
		return explain(unix.EPERM, signing{}, p)
	}
	return nil
}

// Loaded reports whether a kernel is loaded.
func Loaded() bool { return sysfs.Root.Text(loadedAttribute) == "1" }

// Unload drops the kernel that is loaded, if any. A plain reboot might start it.
func Unload() error {
	if !Loaded() {
		return nil
	}
	err := unix.KexecFileLoad(-1, -1, "", unix.KEXEC_FILE_UNLOAD)
	if errors.Is(err, unix.ENOSYS) {
		if _, _, errno := unix.Syscall6(unix.SYS_KEXEC_LOAD, 0, 0, 0, 0, 0, 0); errno == 0 {
			return nil
		}
	}
	if err != nil {
		return &RefusedError{Reason: "a kernel is still loaded, and a reboot may start it", Next: "unload it with kexec -u", Err: err}
	}
	return nil
}
