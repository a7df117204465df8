package kexec

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
)

// A NotKernelError reports a file that this machine cannot start as a kernel.
type NotKernelError struct {
	Kind  sniff.Kind // sniff.Kernel for one of another architecture, or damaged
	Found string     // what the file is instead, such as "an HTML page"
}

func notKernel(info sniff.Info, found string) error {
	return &NotKernelError{Kind: info.Kind, Found: found}
}

func (e *NotKernelError) Error() string { return "the file given as the kernel is " + e.Found }

// Advice implements report.Advisor.
func (e *NotKernelError) Advice() (string, []string) {
	next := "point the config at a Linux kernel for this machine's architecture"
	switch e.Kind {
	case sniff.HTML, sniff.Text, sniff.Empty:
		next = "check the URL: a server or proxy may be answering with an error page, and a script must begin with #!ipxe"
	case sniff.TruncatedKernel:
		next = "copy the kernel to the server again"
	}
	return report.NotAKernel, []string{next}
}

// A RefusedError reports that the running kernel would not load or start the
// new one.
type RefusedError struct {
	Reason string
	Next   string // what to try; may be empty
	Err    error  // usually an errno; may be nil

	forSignature, unknownKey bool
	trusted                  []string // the running kernel's keys, if they would help
}

func (e *RefusedError) Error() string {
	if e.Err == nil {
		return e.Reason
	}
	return fmt.Sprintf("%s (%v)", e.Reason, e.Err)
}

func (e *RefusedError) Unwrap() error { return e.Err }

// Advice implements report.Advisor.
func (e *RefusedError) Advice() (string, []string) {
	next := []string{cmp.Or(e.Next, "look for the kernel's own words in its log (dmesg)")}
	if len(e.trusted) > 0 {
		next = append(next, listKeys(e.trusted))
	}
	return report.KexecRefused, next
}

const addNo5lvl = "add no5lvl to the arguments of ibboot's own kernel"

// A policy holds the causes of EPERM that ibboot can detect. If none applies,
// the cause is lockdown.
type policy struct{ unprivileged, disabled, noLoadsLeft bool }

func currentPolicy() (p policy) {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	p.unprivileged = unix.Capget(&header, &sets[0]) == nil && sets[0].Effective&(1<<unix.CAP_SYS_BOOT) == 0
	p.disabled = sysfs.Kernel.Text("kexec_load_disabled") == "1"
	p.noLoadsLeft = sysfs.Kernel.Text(loadLimit) == "0"
	return p
}

// loadLimit is the sysctl that says how many more kexec calls are allowed, or -1.
const loadLimit = "kexec_load_limit_reboot"

// countsLoads reports whether even a call that loads nothing would use up one of a
// limited number, which only a restart brings back.
func countsLoads() bool {
	left := sysfs.Kernel.Text(loadLimit)
	return left != "" && left != "-1"
}

// barred returns why kexec_load cannot be used on this machine, or nil. Secure
// Boot counts even where the running kernel would allow the call, since the call
// checks no signature.
func (l Loader) barred() *RefusedError {
	if barred := l.barredBySecureBoot(); barred != nil {
		return barred
	}
	if lockedDown() {
		return &RefusedError{Reason: "the kernel's lockdown forbids kexec=direct", Next: bootSigned}
	}
	return barredByKernel(countsLoads(), currentPolicy(), probeDirect)
}

// barredByKernel asks the running kernel, unless asking would use up a counted load.
func barredByKernel(counted bool, p policy, probe func() unix.Errno) *RefusedError {
	if counted {
		return nil
	}
	// If neither call is allowed, the load itself will say so.
	if errno := probe(); errno == unix.ENOSYS || errno != unix.EINVAL && p == (policy{}) {
		return explainDirect(errno, policy{})
	}
	return nil
}

const bootSigned, secureBootBars = "set kexec=auto, and boot a signed kernel", "Secure Boot forbids kexec=direct"

func (l Loader) barredBySecureBoot() *RefusedError {
	if !l.SecureBoot() {
		return nil
	}
	return &RefusedError{Reason: secureBootBars, Next: bootSigned}
}

// probeDirect calls kexec_load with flags that are not valid, and so changes nothing.
// A kernel that has the call and allows it answers EINVAL.
var probeDirect = sync.OnceValue(func() unix.Errno {
	const unknownFlag = 1 << 15
	_, _, errno := unix.Syscall6(unix.SYS_KEXEC_LOAD, 0, 0, 0, unknownFlag, 0, 0)
	return errno
})

// withoutDirect adds to a failure of kexec_file_load why auto cannot go direct.
func withoutDirect(err error, barred *RefusedError) error {
	if errors.Is(err, unix.ENOSYS) {
		return noFileLoad("the running kernel", barred.Reason)
	}
	return fmt.Errorf("%w; %s", err, barred.Reason)
}

// noFileLoad is for a kernel that has only the call that is barred.
func noFileLoad(kernel, barred string) *RefusedError {
	return &RefusedError{
		Reason: kernel + " has no kexec_file_load, and " + barred,
		Next:   "run ibboot on a kernel with CONFIG_KEXEC_FILE, which Debian's for arm64 lacks, or turn Secure Boot off if it is on",

		forSignature: true,
	}
}

func lockedDown() bool {
	modes := lockdownModes()
	return modes != "" && !strings.Contains(modes, "[none]")
}

// lockdownModes returns a line such as "none [integrity] confidentiality", or ""
// if that cannot be read. In ibboot's own image, securityfs is mounted nowhere.
func lockdownModes() string {
	if modes := sysfs.Root.Text("kernel/security/lockdown"); modes != "" {
		return modes
	}
	if mount, err := securityfs(); err == nil {
		return sysfs.Dir(rawfd.Path(mount)).Text("lockdown")
	}
	return ""
}

var securityfs = sync.OnceValues(func() (int, error) { return rawfd.MountDetached("securityfs") })

// explainDirect gives the cause of kexec_load's failure.
func explainDirect(errno unix.Errno, p policy) *RefusedError {
	switch {
	case errno == unix.ENOSYS:
		return &RefusedError{Reason: "the running kernel has no kexec_load for kexec=direct", Next: "set kexec=auto, or build ibboot's kernel with CONFIG_KEXEC", Err: errno}
	case errno == unix.EPERM && p == policy{}, errno == unix.EACCES:
		return &RefusedError{Reason: "the running kernel's lockdown or security policy forbids kexec=direct", Next: "set kexec=file", Err: errno}
	}
	return explain(errno, signing{}, p)
}

// explain gives the cause of kexec_file_load's failure. It keeps only the errno:
// u-root's text quotes the command line, which may hold secrets.
func explain(err error, kernel signing, p policy) *RefusedError {
	const (
		enforced = "the running kernel accepts only signed kernels, and "
		readLog  = "read the kernel's own message (dmesg, or boot without quiet)"
	)
	errno, isErrno := errors.AsType[unix.Errno](err)
	if isErrno {
		err = errno
	}
	refused := func(reason, advice string) *RefusedError {
		return &RefusedError{Reason: reason, Next: advice, Err: err}
	}
	switch errno {
	case unix.EPERM:
		switch {
		case p.unprivileged:
			return refused("loading a kernel needs the CAP_SYS_BOOT capability", "run ibboot as root")
		case p.disabled:
			return refused("kexec is turned off by the sysctl kernel.kexec_load_disabled", "restart without that setting")
		case p.noLoadsLeft:
			return refused("the kexec calls that the sysctl kernel."+loadLimit+" allows are used up", "restart without that setting")
		}
		return kernel.refuse("the running kernel is in lockdown, as under Secure Boot, and ", untrusted, err)
	case unix.ENOKEY:
		return kernel.refuse(enforced, unknownKey, err)
	case unix.ENODATA, unix.ELIBBAD, unix.EKEYREJECTED, unix.EKEYREVOKED, unix.EKEYEXPIRED, unix.EBADMSG, unix.ENOPKG:
		return kernel.refuse(enforced, badSignature, err)
	case unix.EACCES:
		return refused("the running kernel's security policy (IMA, or a security module) forbids loading these files", readLog)
	case unix.ENOSYS:
		return refused("the running kernel has no kexec_file_load", "set kexec=auto, or build ibboot's kernel with CONFIG_KEXEC_FILE")
	case unix.ENOEXEC:
		return refused("the running kernel cannot start this kernel here; it may lack 5-level paging, or the firmware is 32-bit",
			readLog+"; if it names 5-level paging, as for a kernel before Linux 5.3, "+addNo5lvl)
	case unix.EFBIG:
		return refused("the initrd is larger than the running kernel reads", "make the initrd smaller than 2 GiB")
	case unix.ENOMEM, unix.EADDRNOTAVAIL:
		return refused("the running kernel found no room for the kernel and initrd, each in one range of memory", "make the initrd smaller")
	case unix.EBUSY:
		return refused("another kexec load or a crash dump is under way", "try again")
	}
	return refused("the running kernel would not load the new one", readLog)
}
