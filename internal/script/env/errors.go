package env

import (
	"errors"
	"fmt"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// An Error is what ended a config, and where.
type Error struct {
	File string // the config's URL, redacted
	Line int    // zero if the file as a whole is at fault
	Err  error
	// Caught is the last failure that the config handled, where it then chose
	// to exit, reboot or loop, or failed again on the same line. That is usually
	// what needs mending.
	Caught error
}

func (e *Error) Error() string {
	s := fmt.Sprintf("%s line %d: %v", e.File, e.Line, e.Err)
	if e.Line == 0 {
		s = fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	if e.Caught != nil {
		s += fmt.Sprintf(" (after %v)", e.Caught)
	}
	return text.Escape(s)
}

func (e *Error) Unwrap() error { return e.Err }

// Advice implements report.Advisor.
func (e *Error) Advice() (string, []string) {
	return report.BadScript, []string{"correct that line, and try the result with ibboot plan (docs/scripts.md)"}
}

// A StopError means that the config asks for something other than a kernel.
type StopError struct {
	Command string // "reboot", "poweroff" or "shell"
}

func (e *StopError) Error() string { return "the script runs " + e.Command }

var (
	// ErrLocalBoot means that the config asks for the next boot device.
	ErrLocalBoot error = report.NewFault(report.LocalBoot, "the config asks for the next boot device",
		"if this node should boot from the network, set it to do so on the server, and check that the server knows its identity")
	// ErrLocalDisk is the ErrLocalBoot of a config that names the disk, as
	// against one that merely exits.
	ErrLocalDisk = fmt.Errorf("%w", ErrLocalBoot)
	// ErrLoop means that a plan gave up on a config that keeps repeating itself.
	ErrLoop = errors.New("the script keeps looping; a node would go on trying, ever more slowly")
	// ErrYield means that a config that keeps looping has ended its port's turn.
	ErrYield error = report.NewFault(report.BadScript, "the script keeps looping, so another port has its turn",
		"mend what the script keeps retrying; this port has another turn later")
	// ErrOutsideValue means that a value from DHCP, SMBIOS, the fabric or the
	// keyboard stood where only the config's own text may.
	ErrOutsideValue error = report.NewFault(report.BadSignature, "a value from outside the script",
		"write the value into the signed script itself (docs/security.md)")
)

// NoBootFile marks an error as a server's clear answer that it has nothing for this node.
func NoBootFile(err error) error { return noBootFile{err} }

// IsNoBootFile reports whether NoBootFile has marked err.
func IsNoBootFile(err error) bool { return errs.Has[noBootFile](err) }

type noBootFile struct{ error }

func (n noBootFile) Unwrap() error { return n.error }

// Abort marks an error as one that no config may catch, such as a bad signature.
func Abort(err error) error { return &abort{err} }

// Abortf is Abort for a new error.
func Abortf(format string, args ...any) error { return Abort(fmt.Errorf(format, args...)) }

// Aborted reports whether Abort has marked err.
func Aborted(err error) bool { return errs.Has[*abort](err) }

type abort struct{ error }

func (a *abort) Unwrap() error { return a.error }
