package ipxe

import (
	"errors"
	"fmt"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
)

var (
	errUntrusted error = report.NewFault(report.BadSignature, "imgtrust is on, and the image has not passed imgverify",
		"verify it with imgverify, against a signature under the CA that is built into this image (docs/security.md)")
	// errLoaded unwinds every script once a kernel is loaded.
	errLoaded = env.Abort(errors.New("a kernel is loaded"))
	// errNo is the failure of a test or a prompt, such as iseq. It is not logged
	// if the script handles it.
	errNo = errors.New("and no || follows to handle that")
)

func no(what string) error { return fmt.Errorf("%s, %w", what, errNo) }

// An exitStatus is a script's exit with a status other than zero.
type exitStatus uint32

func (s exitStatus) Error() string { return fmt.Sprintf("exit %d", uint32(s)) }

func unsupported(why string) error { return fmt.Errorf("%w: %s", errors.ErrUnsupported, why) }
