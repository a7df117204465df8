package retry

import (
	"errors"
	"fmt"

	"github.com/ibboot/ibboot/internal/errs"
)

type permanent struct{ error }

func (e permanent) Unwrap() error { return e.error }

// Permanent marks an error that would happen again if the same server were asked again.
func Permanent(err error) error { return permanent{err} }

// Permanentf is Permanent for a new error.
func Permanentf(format string, args ...any) error { return permanent{fmt.Errorf(format, args...)} }

// IsPermanent reports whether Permanent has marked err.
func IsPermanent(err error) bool { return errs.Has[permanent](err) }

type atOnce struct{ error }

// AtOnce marks an error that needs no wait before the next attempt, because it
// has changed how that will ask. No such change may repeat for ever. The result
// has only err's text, so that nothing takes it for a final answer.
func AtOnce(err error) error { return atOnce{errors.New(err.Error())} }

// IsAtOnce reports whether AtOnce has marked err.
func IsAtOnce(err error) bool { return errs.Has[atOnce](err) }
