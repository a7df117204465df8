package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/text"
)

var (
	// ErrNotFound matches a server's answer that it has no such file.
	ErrNotFound = errors.New("not found")
	// ErrCut is an answer that ended early.
	ErrCut = errors.New("the connection closed before the end of the answer")
)

// cut replaces an early end of input with ErrCut, and a failed system call with
// its bare reason, such as "connection reset by peer".
func cut(err error) error {
	// net/http has a further "unexpected EOF", with no type, for a trailer.
	if errors.Is(err, io.EOF) || strings.Contains(err.Error(), io.ErrUnexpectedEOF.Error()) {
		return ErrCut
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err
	}
	return err
}

// A StatusError is an answer that brings no file.
type StatusError struct {
	Code       int
	Text       string
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the server answered %d %.80s", e.Code, text.Escape(e.Text)))
}

// Is matches ErrNotFound.
func (e *StatusError) Is(target error) bool {
	return target == ErrNotFound && (e.Code == http.StatusNotFound || e.Code == http.StatusGone)
}

// Temporary reports whether the same request could succeed later.
func (e *StatusError) Temporary() bool {
	return e.Code == 202 || e.Code == 408 || e.Code == 429 || e.Code >= 500 && e.Code != 501 && e.Code != 505
}

// A StallError is how long a server was silent. It matches os.ErrDeadlineExceeded.
type StallError time.Duration

func (e StallError) Error() string {
	return fmt.Sprintf("the server was silent for %v", time.Duration(e))
}
func (StallError) Unwrap() error { return os.ErrDeadlineExceeded }

// An UnreachableError is a connection that nothing answered, not even to refuse it.
type UnreachableError struct{ error }

func (e UnreachableError) Unwrap() error { return e.error }

// A staleConn error came on a kept connection, and may not come on a new one.
type staleConn struct{ error }

func (e staleConn) Error() string { return "on a kept connection, " + e.error.Error() }
