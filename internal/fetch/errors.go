package fetch

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/tftp"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// ErrNotFound matches a server's answer that it has no such file.
var ErrNotFound = web.ErrNotFound

// ErrTimedOut matches the end of a Request's Timeout.
var ErrTimedOut = errors.New("no progress within the timeout")

// NotFoundAdvice is what to try when a server lacks a file.
const NotFoundAdvice = "check the path on the server, and that it knows this node; ibboot plan shows what a node asks for"

// An Error is a failed fetch.
type Error struct {
	URL string // redacted
	Err error
}

func (e *Error) Error() string { return e.URL + ": " + text.OneLine(e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Advice implements report.Advisor.
func (e *Error) Advice() (string, []string) {
	next := "check that the server is running and in reach of this network, and look in its log"
	switch status, _ := errors.AsType[*StatusError](e); {
	case errors.Is(e, ErrNotFound):
		next = NotFoundAdvice
	case status != nil:
		next = statusAdvice(status)
	case errs.Has[*tftp.ServerError](e) && errors.Is(e, fs.ErrPermission):
		next = "check that the file is readable by everyone, and lies under the TFTP server's root"
	}
	return report.FetchFailed, []string{next}
}

func advise(err error, next string) error { return report.Advise(err, report.FetchFailed, next) }

// A StatusError is an HTTP answer that brings no file.
type StatusError = web.StatusError

func statusAdvice(e *StatusError) string {
	switch e.Code {
	case http.StatusUnauthorized:
		return "the server wants credentials: check the user and password in the URL; for Warewulf, check that the URL ends in " +
			"?assetkey=${asset}&uuid=${uuid} and that the node's asset key is its SMBIOS asset tag"
	case http.StatusForbidden:
		return "the server refuses this node: check the file's permissions, the server's access rules and any token in the URL; for Warewulf, check the node's asset key"
	case http.StatusProxyAuthRequired:
		return "the proxy wants credentials: check the user and password in ibboot.proxy"
	}
	return "the server is in reach, so look in its log for why it gave this answer"
}

// A DigestError is a file that does not have the SHA-256 given with its URL.
type DigestError struct{ Got, Want []byte }

func (e *DigestError) Error() string {
	return fmt.Sprintf("its SHA-256 is %x, and the URL asks for %x", e.Got, e.Want)
}

// Advice implements report.Advisor.
func (e *DigestError) Advice() (string, []string) {
	return report.BadSignature, []string{"put the right file on the server, or the right #sha256= in its URL"}
}

// notFound makes another protocol's error match ErrNotFound.
type notFound struct{ error }

func (e notFound) Unwrap() []error { return []error{e.error, ErrNotFound} }

// A badFile error is a whole file that has failed a check.
type badFile struct{ error }

func (e badFile) Unwrap() error { return e.error }

// A final error ends a download, whichever source was running.
type final struct{ error }

func (e final) Unwrap() error { return e.error }

// A SignatureError is a signature that could not be fetched, though it may exist.
type SignatureError struct{ Err error }

func (e *SignatureError) Error() string { return "fetching its signature: " + e.Err.Error() }
func (e *SignatureError) Unwrap() error { return e.Err }

// failedCheck reports whether err is a file that lacks its digest or signature.
func failedCheck(err error) bool { return errs.Has[*DigestError](err) || errs.Has[*trust.Error](err) }

// retryable reports whether the same request could succeed later.
func retryable(err error) bool {
	if retry.IsPermanent(err) || errs.Has[*payload.TooLargeError](err) || failedCheck(err) || errs.Has[badFile](err) {
		return false
	}
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Temporary()
	}
	if refused, ok := errors.AsType[*tftp.ServerError](err); ok {
		return !refused.Is(fs.ErrNotExist) && !refused.Is(fs.ErrPermission)
	}
	return true
}

func retryAfter(err error) time.Duration {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.RetryAfter
	}
	return 0
}
