// Package kexec checks a boot entry, stages it in the running kernel and jumps
// into it. The kernel reports a bad entry with a bare errno, or not at all. So
// this package checks what it can beforehand, and explains each errno.
//
// There are two paths, which docs/kexec.md compares. choose.go chooses between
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
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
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
	// Auto is File wherever that loads the entry well, and otherwise Direct.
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

// A Loader loads kernels on this machine.
type Loader struct {
	Mode
	// SecureBoot reports whether that is on. It is called only if the answer matters.
	SecureBoot func() bool
	// Later has the checks go by the memory that will be free once jobs have ended.
	Later bool
}

// Check returns the error that Load would, as far as that can be known without
// the system call: a *NotKernelError, a *payload.TooLargeError or a
// *RefusedError. It needs no privilege.
func (l Loader) Check(e payload.Entry, log report.Logger) error { return l.thisMachine().check(e, log) }

// CheckFor is Check for another machine, of which only Secure Boot's state and the
// architecture are known. That is spelt as GOARCH does.
func (l Loader) CheckFor(arch string, e payload.Entry, log report.Logger) error {
	return l.otherMachine(arch).check(e, log)
}

// Load checks e and stages it for Jump. The entry's files stay the caller's,
// and may be closed at once.
func (l Loader) Load(ctx context.Context, e payload.Entry, log report.Logger) error {
	return l.thisMachine().load(ctx, e, log)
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
	free          func() int64
	longestRange  func() int64 // of RAM without a gap
	e820          func() int   // the number of entries in an x86 firmware's memory map
	exposedTPMLog func() bool
	barred        func() *RefusedError // why kexec_load cannot be used, or nil
	policy        func() policy
	countsLoads   func() bool
	trustedKeys   func() []string

	fileTrial  func(kernel *os.File) error
	fileLoad   func(kernel, initrd *os.File, cmdline string) error
	directLoad func(ctx context.Context, kernel, initrd []byte, cmdline string) error
}

func (l Loader) thisMachine() machine {
	m := anyMachine(l.Mode, runtime.GOARCH)
	m.free, m.exposedTPMLog, m.barred = payload.Available, exposedTPMLog, l.barred
	if l.Later {
		_, whenIdle := payload.Installed()
		m.free = func() int64 { return whenIdle }
	}
	m.policy, m.countsLoads, m.trustedKeys = currentPolicy, countsLoads, trustedKeys
	m.fileTrial, m.fileLoad, m.directLoad = trialLoad, kexec.FileLoad, loadDirect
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

func (l Loader) otherMachine(arch string) machine {
	m := anyMachine(l.Mode, arch)
	m.barred = l.barredBySecureBoot
	return m
}

// plenty stands in for an amount of memory that is not known.
const plenty = 1 << 60

func anyMachine(mode Mode, arch string) machine {
	unlimited := func() int64 { return plenty }
	return machine{
		mode: mode, arch: arch, release: newest, ram: plenty, free: unlimited, longestRange: unlimited,
		barred: func() *RefusedError { return nil }, e820: func() int { return 0 }, exposedTPMLog: func() bool { return false },
		policy: func() policy { return policy{} }, countsLoads: func() bool { return false }, trustedKeys: func() []string { return nil },
	}
}

// A checked entry has its kernel unpacked, and its path chosen.
type checked struct {
	payload.Entry
	packed *payload.File // the file that the kernel came in, or nil
	info   sniff.Info
	demand demand
	direct bool
}

func (m machine) check(e payload.Entry, log report.Logger) error {
	return m.prepare(context.Background(), e, log, func(checked) error { return nil })
}

// prepare checks e, and calls use with the outcome.
func (m machine) prepare(ctx context.Context, e payload.Entry, log report.Logger, use func(checked) error) error {
	if e.Kernel == nil {
		return errors.New("there is no kernel to boot")
	}
	return m.unpacked(ctx, e.Kernel, func(c checked) error {
		if err := checkCmdline(e.Cmdline, c.info); err != nil {
			return err
		}
		initrdSize, err := payload.JoinedSize(e.Initrds)
		if err != nil {
			return err
		}
		c.demand = entryDemand(c.info, initrdSize)
		c.demand.read += payload.KeptSize(e.Initrds) // which are joined in a copy
		if c.direct, err = m.choose(c.demand, log); err != nil {
			return err
		}
		if err := m.checkTmpfs(ctx, e, initrdSize); err != nil {
			return err
		}
		c.Initrds, c.Cmdline = e.Initrds, e.Cmdline
		return use(c)
	})
}

// unpacked calls use with an entry that has only the kernel, as kexec takes it.
func (m machine) unpacked(ctx context.Context, kernel *payload.File, use func(checked) error) (err error) {
	if kernel.ScriptOnly {
		return payload.ErrScriptOnly
	}
	c := checked{Entry: payload.Entry{Kernel: kernel}}
	if c.info, err = m.identify(kernel); err != nil {
		return err
	}
	if c.info.Packing.Method != "" {
		c.packed = kernel
		if c.Kernel, err = unpackKernel(ctx, kernel, c.info); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.Kernel.Close()) }()
		if c.info, err = m.identify(c.Kernel); err != nil {
			return err
		}
	}
	if c.info.Packing.Method != "" {
		return notKernel(c.info, "a kernel that is packed twice")
	}
	return use(c)
}

func (m machine) identify(f *payload.File) (sniff.Info, error) {
	info := f.Inspect()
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

func (m machine) load(ctx context.Context, e payload.Entry, log report.Logger) error {
	return m.prepare(ctx, e, log, func(c checked) error {
		if c.direct {
			err := m.loadMapped(ctx, c)
			failed := errs.Has[*RefusedError](err) || errs.Has[*payload.TooLargeError](err)
			if m.mode != Auto || !failed || m.checkFile(c.demand) != nil {
				return err
			}
			log.Warnf("using kexec_file_load after all, since %v", err)
			return m.loadFiles(ctx, c)
		}
		err := m.loadFiles(ctx, c)
		if m.mode != Auto || !directMayHelp(err) {
			return err
		}
		if barred := m.barred(); barred != nil {
			return withoutDirect(err, barred)
		}
		log.Printf("using kexec=direct, since %v", err)
		return m.loadMapped(ctx, c)
	})
}

// directMayHelp reports whether kexec_file_load is missing, or failed for the
// entry's size alone. A kernel that it has rejected must stay rejected.
func directMayHelp(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	return errs.Has[*RefusedError](err) && slices.Contains([]unix.Errno{unix.ENOSYS, unix.EFBIG, unix.ENOMEM, unix.EADDRNOTAVAIL}, errno)
}

// ForSize reports whether a load has failed in a way that a smaller entry might not.
func ForSize(err error) bool {
	return errs.Has[*payload.TooLargeError](err) || directMayHelp(err) && !errors.Is(err, unix.ENOSYS)
}

// loadFiles is the path of kexec_file_load.
func (m machine) loadFiles(ctx context.Context, c checked) (err error) {
	initrd, err := payload.Join(c.Initrds)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, initrd.Close()) }()

	var initrdFile *os.File
	if initrd != nil && initrd.Size() > 0 { // the kernel refuses an empty file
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
		return m.refusal(err, c)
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
