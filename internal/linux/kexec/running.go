package kexec

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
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
		return explain(unix.EPERM, sniff.Info{}, p)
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

// Try is Check, and under lockdown also has the running kernel judge the new one's
// signature. It loads nothing, and leaves it to the caller to ask Unavailable.
func (l Loader) Try(ctx context.Context, e payload.Entry, log report.Logger) error {
	checksSignatures := Unavailable() == nil && (l.SecureBoot() || lockedDown())
	return l.thisMachine().prepare(ctx, e, log, func(c checked) error {
		if !checksSignatures {
			return nil
		}
		kernel, err := c.Kernel.OSFile()
		if err != nil {
			return err
		}
		// Linux checks the signature before it reads the initrd, which is no file here.
		err = unix.KexecFileLoad(int(kernel.Fd()), -1, "", 0)
		switch {
		case errors.Is(err, unix.EBADF):
			return nil
		case errors.Is(err, unix.ENOSYS):
			return withoutDirect(err, l.barred())
		}
		return explain(fmt.Errorf("trying the kernel: %w", err), c.info, currentPolicy())
	})
}
