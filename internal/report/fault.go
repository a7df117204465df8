// Package report tells the operator how a boot is going: the stage that each
// port is in, and the fault that holds it up, with a code and a next step.
package report

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/text"
)

// The fault codes. Each has a section in docs/troubleshooting.md.
const (
	BadOption     = "bad-option"
	RunningSystem = "running-system"
	Busy          = "busy"
	Stopped       = "stopped"
	SystemError   = "system-error"
	NoAdapter     = "no-adapter"
	NoLink        = "no-link"
	NoSM          = "no-sm"
	PKeyMissing   = "pkey-missing"
	NoGroup       = "no-group"
	GroupMismatch = "group-mismatch"
	NoCarrier     = "no-carrier"
	NoDHCP        = "no-dhcp"
	NoBootFile    = "no-bootfile"
	FetchFailed   = "fetch-failed"
	BadScript     = "bad-script"
	NotAKernel    = "not-a-kernel"
	BadInitrd     = "bad-initrd"
	TooLarge      = "too-large"
	BadSignature  = "bad-signature"
	KexecRefused  = "kexec-refused"
	NeedsFirmware = "needs-firmware"
	AskedToReboot = "asked-to-reboot"
	LocalBoot     = "local-boot"
	DiskRefused   = "disk-refused"
)

// Codes lists the fault codes in the order in which a boot can meet them.
var Codes = []string{
	BadOption, RunningSystem, Busy, Stopped, SystemError, NoAdapter, NoLink, NoSM, PKeyMissing, NoGroup, GroupMismatch, NoCarrier, NoDHCP, NoBootFile,
	FetchFailed, BadScript, NotAKernel, BadInitrd, TooLarge, BadSignature, KexecRefused, NeedsFirmware, AskedToReboot, LocalBoot, DiskRefused,
}

// A Fault is why a boot is waiting or has failed. It converts to ibboot.Fault.
type Fault struct {
	Port  string   `json:"-"`
	Code  string   `json:"code"`
	Cause string   `json:"cause"`
	Next  []string `json:"next"` // what to try, a line each
}

// NewFault returns a fault. As an error it may be wrapped, or be a sentinel.
func NewFault(code, cause string, next ...string) *Fault {
	return &Fault{Code: code, Cause: cause, Next: next}
}

func (f *Fault) Error() string { return f.Cause }

// Advice implements Advisor.
func (f *Fault) Advice() (code string, next []string) { return f.Code, f.Next }

// Summary returns the code and the cause, as the console shows them.
func (f *Fault) Summary() string {
	if f.Code == "" {
		return f.Cause
	}
	return f.Code + ": " + f.Cause
}

// An Advisor is an error that knows its fault code and what to try next.
type Advisor interface {
	error
	Advice() (code string, next []string)
}

// Explain turns an error into a fault. The cause is the whole message, and the
// advice is that of the innermost Advisor. So a script that fails on a missing
// file gives fetch-failed, with the script's line in the cause. An error with
// no Advisor is the machine's.
func Explain(err error) *Fault {
	fault := &Fault{Cause: text.OneLine(err)}
	if advisor := innermost(err); advisor != nil {
		fault.Code, fault.Next = advisor.Advice()
	} else if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) {
		fault.Code, fault.Next = SystemError, []string{"run ibboot as root"}
	} else {
		fault.Code, fault.Next = SystemError, []string{"look for the reason in the kernel's log (dmesg)"}
	}
	return fault
}

// Advise gives an error a code and next steps, which apply unless it has its own.
// It returns nil for nil.
func Advise(err error, code string, next ...string) error {
	if err == nil {
		return nil
	}
	return &advised{err, code, next}
}

// AsBadOption is Advise for an error in what the operator gave.
func AsBadOption(err error) error {
	return Advise(err, BadOption, "correct it on the command line, in the kernel's arguments or in the image (docs/options.md)")
}

// AsStopped is Advise for the error of work that was timed out or interrupted.
func AsStopped(err error) error {
	return Advise(err, Stopped, "nothing was found wrong; if the time ran out, raise the timeout option")
}

type advised struct {
	error
	code string
	next []string
}

func (a *advised) Unwrap() error              { return a.error }
func (a *advised) Advice() (string, []string) { return a.code, a.next }

// innermost follows the first of any joined errors that has an Advisor.
func innermost(err error) Advisor {
	var wrapped []error
	switch err := err.(type) { //nolint:errorlint // this is the walk down the tree
	case interface{ Unwrap() error }:
		wrapped = []error{err.Unwrap()}
	case interface{ Unwrap() []error }:
		wrapped = err.Unwrap()
	}
	for _, inner := range wrapped {
		if advisor := innermost(inner); advisor != nil {
			return advisor
		}
	}
	advisor, _ := errors.AsType[Advisor](err)
	return advisor
}

// SortFurthestFirst orders faults by how far a boot must get to meet them.
func SortFurthestFirst(faults []*Fault) {
	slices.SortStableFunc(faults, func(a, b *Fault) int { return slices.Index(Codes, b.Code) - slices.Index(Codes, a.Code) })
}
