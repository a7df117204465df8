package ipxe

import (
	"errors"
	"fmt"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/text"
)

// An Error is the failure that ended a script.
type Error struct {
	// File is the script's URL, redacted.
	File string
	Line int
	Err  error
	// Caught is the last failure that the script handled, where it then chose
	// to exit, reboot or loop, or failed again on the same line. That is usually
	// what needs mending.
	Caught error
}

func (e *Error) Error() string {
	s := fmt.Sprintf("%s line %d: %v", e.File, e.Line, e.Err)
	if e.Caught != nil {
		s += fmt.Sprintf(" (after %v)", e.Caught)
	}
	return text.Escape(s)
}

func (e *Error) Unwrap() error { return e.Err }

// A StopError means that the script reached a command whose hook is nil.
type StopError struct {
	// Command is "reboot", "poweroff" or "shell".
	Command string
}

func (e *StopError) Error() string { return "the script runs " + e.Command }

var (
	// ErrLoop means that a plan gave up on a script that keeps repeating itself.
	ErrLoop = errors.New("the script keeps looping; a node would go on trying, ever more slowly")
	// ErrUntrusted means that imgtrust stood in the way of an image.
	ErrUntrusted = errors.New("imgtrust is on, and the image has not passed imgverify")
	// ErrOutsideValue means that a value from DHCP, SMBIOS, the fabric or the
	// keyboard stood where only the script's own text may.
	ErrOutsideValue = errors.New("a value from outside the script")
)

// Abort marks a hook's error as one that no script may catch, such as a bad
// signature.
func Abort(err error) error { return &abort{err} }

type abort struct{ error }

func (a *abort) Unwrap() error { return a.error }

func abortf(format string, args ...any) error { return Abort(fmt.Errorf(format, args...)) }

func aborted(err error) bool { return errs.Has[*abort](err) }

var (
	// errStaged unwinds every script once a kernel is staged.
	errStaged = Abort(errors.New("a kernel is staged"))
	// errNo is the answer of a test or a question, which needs no report when
	// the script acts on it.
	errNo = errors.New("and no || follows to handle that")
)

func no(what string) error { return fmt.Errorf("%s, %w", what, errNo) }

// An exitStatus is a script's exit with a status other than zero.
type exitStatus uint32

func (s exitStatus) Error() string { return fmt.Sprintf("exit %d", uint32(s)) }

func unsupported(why string) error { return fmt.Errorf("%w: %s", errors.ErrUnsupported, why) }

// brief quotes text for a message, and cuts it short.
func brief(s string) string {
	const longest = 80
	if len(s) > longest {
		return fmt.Sprintf("%q...", s[:longest])
	}
	return fmt.Sprintf("%q", s)
}
