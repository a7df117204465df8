// Package kexec checks a boot entry, stages it in the running kernel and jumps
// into it. The kernel reports a bad entry with a bare errno, or not at all. So
// this package checks what it can beforehand, and explains each errno.
//
// There are two paths, which docs/kexec.md compares. limits.go chooses between
// them, and direct.go is where the direct one starts.
package kexec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/u-root/u-root/pkg/boot/kexec"
	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/text"
)

// A Mode chooses the system call that loads a kernel.
type Mode string

// The modes.
const (
	// File is kexec_file_load. The running kernel lays the new one out, checks its
	// signature, and hashes the initrd twice.
	File Mode = "file"
	// Direct is kexec_load. This package lays the kernel out, and nothing is hashed.
	Direct Mode = "direct"
	// Auto is File wherever that can load the entry, and otherwise Direct.
	Auto Mode = "auto"
)

// ParseMode reads the kexec option. Empty means Auto.
func ParseMode(s string) (Mode, error) {
	switch mode := cmp.Or(Mode(s), Auto); mode {
	case Auto, File, Direct:
		return mode, nil
	}
	return "", fmt.Errorf("the kexec mode %q is not auto, file or direct", s)
}

// A Logf is given warnings, and the reason for a path that was not asked for.
type Logf = func(format string, args ...any)

// Check returns the error that Load would, as far as that can be known without
// the system call: a *NotKernelError, a *payload.TooLargeError or a
// *RefusedError. It needs no privilege.
func (mode Mode) Check(e payload.Entry, logf Logf) error { return thisMachine(mode).check(e, logf) }

// CheckFor is Check for another machine, of which only the architecture is
// known, as GOARCH spells it.
func (mode Mode) CheckFor(arch string, e payload.Entry, logf Logf) error {
	return anyMachine(mode, arch).check(e, logf)
}

// Load checks e and stages it for Jump. The entry's files stay the caller's,
// and may be closed at once.
func (mode Mode) Load(ctx context.Context, e payload.Entry, logf Logf) error {
	return thisMachine(mode).load(ctx, e, logf)
}

// Jump starts the kernel that Load staged. It returns only if that fails.
func Jump() error {
	unix.Sync()
	err := kexec.Reboot()
	return &RefusedError{Reason: "the jump into the loaded kernel failed", Err: err}
}

// A machine holds the facts that decide whether a load can work, and by which path.
type machine struct {
	mode    Mode
	arch    string
	release version
	ram     int64
	// These are asked only when the answer matters.
	free         func() int64
	longestRange func() int64  // of RAM without a gap
	lockdown     func() string // what forbids kexec_load, or ""
	e820         func() int    // the number of entries in an x86 firmware's memory map

	fileLoad   func(kernel, initrd *os.File, cmdline string) error
	directLoad func(ctx context.Context, kernel, initrd []byte, cmdline string) error
}

func thisMachine(mode Mode) machine {
	m := anyMachine(mode, runtime.GOARCH)
	m.free, m.lockdown, m.fileLoad, m.directLoad = payload.Available, lockdown, kexec.FileLoad, loadDirect
	m.longestRange = func() int64 {
		// Only root may read the ranges. If they are unknown, the load will tell.
		if ram, err := readRAM(); err == nil {
			return ram.longest()
		}
		return plenty
	}
	m.e820 = func() int {
		if names, err := sysfs.Root.In(memmapDir).List(); err == nil && runtime.GOARCH == "amd64" {
			return len(names)
		}
		return 0
	}
	m.release = parseVersion(sysfs.Kernel.Text("osrelease"))
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		m.ram = int64(info.Totalram) * int64(info.Unit)
	}
	return m
}

// plenty stands in for an amount of memory that is not known.
const plenty = 1 << 60

func anyMachine(mode Mode, arch string) machine {
	unlimited := func() int64 { return plenty }
	return machine{
		mode: mode, arch: arch, release: newest, ram: plenty, free: unlimited, longestRange: unlimited,
		lockdown: func() string { return "" }, e820: func() int { return 0 },
	}
}

// A checked entry has its kernel unpacked, and its path chosen.
type checked struct {
	payload.Entry
	info   sniff.Info
	direct bool
}

func (m machine) check(e payload.Entry, logf Logf) error {
	return m.prepare(context.Background(), e, logf, func(checked) error { return nil })
}

// prepare checks e, and calls use with the outcome.
func (m machine) prepare(ctx context.Context, e payload.Entry, logf Logf, use func(checked) error) (err error) {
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
		if kernel, err = unpackKernel(ctx, kernel, info); err != nil {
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
	direct, err := m.choose(entryDemand(info, initrdSize), logf)
	if err != nil {
		return err
	}
	// Linux sizes that tmpfs while the initrd still takes up memory.
	if room := (m.ram - initrdSize) / 2; initrdSize > room && cmdline.UnpacksIntoTmpfs(e.Cmdline) {
		logf("warning: the initrd is %s, and the new kernel may unpack only %s of it into its tmpfs; "+
			"add rootfstype=ramfs to its arguments, which has no such limit", text.Size(initrdSize), text.Size(room))
	}
	e.Kernel = kernel
	return use(checked{e, info, direct})
}

func (m machine) identify(f *payload.File) (sniff.Info, error) {
	info := sniff.Inspect(f, f.Size())
	switch {
	case info.Kind != sniff.Kernel:
		return info, notKernel(info, info.String())
	case info.Arch != m.arch:
		return info, notKernel(info, fmt.Sprintf("%s, and the node is %s", info, m.arch))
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

func (m machine) load(ctx context.Context, e payload.Entry, logf Logf) error {
	return m.prepare(ctx, e, logf, func(c checked) error {
		if c.direct {
			return m.loadMapped(ctx, c)
		}
		err := m.loadFiles(ctx, c, logf)
		if m.mode != Auto || !directMayHelp(err) || m.lockdown() != "" {
			return err
		}
		logf("using kexec=direct, since %v", err)
		return m.loadMapped(ctx, c)
	})
}

// directMayHelp reports whether kexec_file_load is missing, or failed for the
// entry's size alone. A kernel that it has rejected must stay rejected.
func directMayHelp(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	return errs.Has[*RefusedError](err) && slices.Contains([]unix.Errno{unix.ENOSYS, unix.EFBIG, unix.ENOMEM, unix.EADDRNOTAVAIL}, errno)
}

// loadFiles is the path of kexec_file_load.
func (m machine) loadFiles(ctx context.Context, c checked, logf Logf) (err error) {
	initrd, err := payload.Join(c.Initrds)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, initrd.Close()) }()

	if entries := m.e820(); entries > e820Limit {
		logf("warning: the firmware's memory map has %d entries, and kexec_file_load passes on only %d; "+
			"the booted system may lack memory, so check its MemTotal, or set kexec=direct", entries, e820Limit)
	}
	var initrdFile *os.File
	if initrd != nil && initrd.Size() > 0 { // the kernel refuses an empty file
		m.warnIfCrowded(initrd.Size(), logf)
		if initrdFile, err = initrd.OSFile(); err != nil {
			return err
		}
	}
	kernelFile, err := c.Kernel.OSFile()
	if err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := m.fileLoad(kernelFile, initrdFile, c.Cmdline); err != nil {
		return explain(err, c.info, currentPolicy())
	}
	return nil
}

// loadMapped is the path of kexec_load.
func (m machine) loadMapped(ctx context.Context, c checked) error {
	return c.View(func(kernel, initrd []byte) error {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		return m.directLoad(ctx, kernel, initrd, c.Cmdline)
	})
}
