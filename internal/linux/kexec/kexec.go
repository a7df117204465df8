// Package kexec checks a boot entry, stages it in the running kernel and jumps
// into it. The kernel reports a bad entry with a bare errno, or not at all. So
// this package checks what it can beforehand, and explains each errno.
package kexec

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/u-root/u-root/pkg/boot/kexec"
	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/text"
)

// Check returns the error that Load would, as far as that can be known without
// the system call: a *NotKernelError, a *payload.TooLargeError or a
// *RefusedError. It needs no privilege.
func Check(e payload.Entry) error {
	return thisMachine().prepare(context.Background(), e, nil)
}

// CheckFor is Check for another machine, of which only the architecture is
// known, as GOARCH spells it.
func CheckFor(arch string, e payload.Entry) error {
	return anyMachine(arch).prepare(context.Background(), e, nil)
}

// Load checks e and stages it for Jump. The entry's files stay the caller's,
// and may be closed at once. Warnings go to logf.
func Load(ctx context.Context, e payload.Entry, logf func(format string, args ...any)) error {
	return thisMachine().load(ctx, e, logf)
}

// Jump starts the kernel that Load staged. It returns only if that fails.
func Jump() error {
	unix.Sync()
	err := kexec.Reboot()
	return &RefusedError{Reason: "the jump into the loaded kernel failed", Err: err}
}

// A machine holds the facts that decide whether a load can work.
type machine struct {
	arch     string
	release  version
	ram      int64
	free     func() int64
	e820     int // the number of entries in an x86 firmware's memory map
	fileLoad func(kernel, initrd *os.File, cmdline string) error
}

func thisMachine() machine {
	m := anyMachine(runtime.GOARCH)
	m.free, m.fileLoad = payload.Available, kexec.FileLoad
	if runtime.GOARCH == "arm64" {
		m.fileLoad = loadARM64
	}
	if entries, err := os.ReadDir("/sys/firmware/memmap"); err == nil && runtime.GOARCH == "amd64" {
		m.e820 = len(entries)
	}
	m.release = parseVersion(sysfs.Kernel.Text("osrelease"))
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		m.ram = int64(info.Totalram) * int64(info.Unit)
	}
	return m
}

func anyMachine(arch string) machine {
	const plenty = 1 << 60
	return machine{arch: arch, release: newest, ram: plenty, free: func() int64 { return plenty }}
}

// prepare checks e. If use is not nil, it then calls use with the unpacked kernel.
func (m machine) prepare(ctx context.Context, e payload.Entry, use func(*payload.File, sniff.Info) error) (err error) {
	if e.Kernel == nil {
		return errors.New("there is no kernel to boot")
	}
	if e.Kernel.ScriptOnly {
		return payload.ErrScriptOnly
	}
	kernel := e.Kernel
	info, err := m.identify(kernel)
	if err != nil {
		return err
	}
	if info.Packing.Method != "" {
		if kernel, err = unpack(ctx, kernel, info); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, kernel.Close()) }()
		if info, err = m.identify(kernel); err != nil {
			return err
		}
	}
	if info.Packing.Method != "" {
		return notKernel(info, "a kernel that is packed twice")
	}
	if err := checkCmdline(e.Cmdline, info); err != nil {
		return err
	}
	initrdSize, err := payload.JoinedSize(e.Initrds)
	if err != nil {
		return err
	}
	if err := m.checkLoad(info, initrdSize); err != nil || use == nil {
		return err
	}
	return use(kernel, info)
}

func (m machine) identify(f *payload.File) (sniff.Info, error) {
	info := sniff.Inspect(f, f.Size())
	switch {
	case info.Kind != sniff.Kernel:
		return info, notKernel(info, info.String())
	case info.Arch != m.arch:
		return info, notKernel(info, fmt.Sprintf("%s, and this machine is %s", info, m.arch))
	}
	return info, nil
}

func checkCmdline(cmdline string, kernel sniff.Info) error {
	if strings.Contains(cmdline, "\x00") {
		return &RefusedError{Reason: "the kernel command line holds a NUL byte"}
	}
	if limit := kernel.MaxCmdline; limit > 0 && len(cmdline) > limit {
		return &payload.TooLargeError{
			What: "the kernel command line", Size: int64(len(cmdline)),
			Limit: int64(limit), Reason: "kexec can pass to this kernel",
		}
	}
	return nil
}

func (m machine) load(ctx context.Context, e payload.Entry, logf func(string, ...any)) error {
	return m.prepare(ctx, e, func(kernel *payload.File, info sniff.Info) (err error) {
		initrd, err := payload.Join(e.Initrds)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, initrd.Close()) }()

		if m.e820 > e820Limit {
			logf("warning: the firmware's memory map has %d entries, and kexec passes on only %d; "+
				"the booted system may lack memory, so check its MemTotal", m.e820, e820Limit)
		}
		var initrdFile *os.File
		if initrd != nil && initrd.Size() > 0 { // the kernel refuses an empty file
			if initrd.Size() > oldFileLimit && m.release.mayCrash() {
				logf("warning: the initrd is %s; Linux 6.0 to 6.15 crash on one above 2 GiB unless they have "+
					"the stable fix of October 2025, and this is Linux %s", text.Size(initrd.Size()), m.release)
			}
			if initrdFile, err = initrd.OSFile(); err != nil {
				return err
			}
		}
		kernelFile, err := kernel.OSFile()
		if err != nil {
			return err
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := m.fileLoad(kernelFile, initrdFile, e.Cmdline); err != nil {
			return explain(err, info, currentPolicy())
		}
		return nil
	})
}
