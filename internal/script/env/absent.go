package env

import (
	"errors"
	"io/fs"
	"net/http"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/fetch/tftp"
)

// Absent reports whether an error means that the server has no such config.
func (e *Env) Absent(err error) bool {
	return !Aborted(err) && (errors.Is(err, fetch.ErrNotFound) || e.SkipDenied && Denied(err))
}

// Denied reports whether a server has answered "access denied".
func Denied(err error) bool {
	if status, ok := errors.AsType[*fetch.StatusError](err); ok {
		return status.Code == http.StatusForbidden
	}
	refusal, ok := errors.AsType[*tftp.ServerError](err)
	return ok && refusal.Is(fs.ErrPermission)
}
