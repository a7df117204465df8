package fetch

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/tftp"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// ErrNotFound matches a server's answer that it has no such file.
var ErrNotFound = errors.New("not found")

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
	if errors.Is(e, ErrNotFound) {
		return report.FetchFailed, []string{NotFoundAdvice}
	}
	return report.FetchFailed, []string{"check that the server is running and in reach of this network, and look in its log"}
}

// A StatusError is an HTTP answer that brings no file.
type StatusError struct {
	Code int
	Text string

	retryAfter time.Duration
}

func (e *StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the server answered %d %.80s", e.Code, text.Escape(e.Text)))
}

// Is matches ErrNotFound.
func (e *StatusError) Is(target error) bool {
	return target == ErrNotFound && (e.Code == 404 || e.Code == 410)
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

// A permanent error would happen again if the same server were asked again.
type permanent struct{ error }

func (e permanent) Unwrap() error { return e.error }

func permanentf(format string, args ...any) error { return permanent{fmt.Errorf(format, args...)} }

// retryable reports whether the same request could succeed later.
func retryable(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code == 408 || status.Code == 429 || status.Code >= 500 && status.Code != 501 && status.Code != 505
	}
	if refusal, ok := errors.AsType[*tftp.ServerError](err); ok {
		return !refusal.Is(fs.ErrNotExist) && !refusal.Is(fs.ErrPermission)
	}
	return !errs.Has[permanent](err) && !errs.Has[*payload.TooLargeError](err) && !errs.Has[*DigestError](err) && !errs.Has[*trust.Error](err)
}

func retryAfter(err error) time.Duration {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.retryAfter
	}
	return 0
}
