// Package errs tells errors apart by their type.
package errs

import "errors"

// Has reports whether err is or wraps an E.
func Has[E error](err error) bool {
	var target E
	return errors.As(err, &target)
}
