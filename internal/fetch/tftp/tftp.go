// Package tftp reads a file by TFTP (RFC 1350) with the options blksize, tsize
// and windowsize (RFC 2347 to 2349, RFC 7440), asking for less when a server or
// the path to it cannot cope.
package tftp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/retry"
)

const (
	maxWindow   = 64
	smallWindow = 8
	// safeBlock passes any Ethernet hop, with room for IPv6 and a tunnel.
	safeBlock = 1408
)

// ErrBadName means that a file name cannot be put in a request.
var ErrBadName = fmt.Errorf("a TFTP file name must have 1 to %d bytes, none of them NUL", maxName)

var (
	errSilent = errors.New("no answer from the TFTP server")
	errProbed = errors.New("only probing")
)

// An unsuited error may go away with a smaller block or window, or no options.
type unsuited struct{ error }

func (u unsuited) Unwrap() error { return u.error }

// A Request names a file and where its bytes go.
type Request struct {
	Server netip.AddrPort
	Name   string // sent exactly as it is
	// Begin is called whenever the file starts from its first byte, with the
	// announced size or -1. Its error, or the writer's, ends the transfer.
	Begin func(size int64) (io.Writer, error)
	// Control, if set, prepares each socket, as in net.Dialer.
	Control func(network, address string, c syscall.RawConn) error
	// Patience is how long the server may be silent.
	Patience time.Duration
	Seed     retry.Seed
	Logf     func(format string, args ...any)

	address unix.Sockaddr // of Server
}

// Get reads the file. It returns nil only when every byte has been written.
func Get(ctx context.Context, r Request) error {
	if r.Name == "" || len(r.Name) > maxName || strings.Contains(r.Name, "\x00") {
		return ErrBadName
	}
	address, block, err := r.route(ctx)
	if err != nil {
		return err
	}
	r.address = address
	safe := min(block, safeBlock)
	asks := []options{{block: block, window: maxWindow}, {block: safe, window: smallWindow}, {block: safe, window: 1}, {}}

	err = r.try(ctx, asks[0])
	if errors.Is(err, errSilent) && r.answersPlainly(ctx) {
		// Either the server has just come up, or it drops requests with options.
		if err = r.try(ctx, asks[0]); errors.Is(err, errSilent) {
			return r.try(ctx, options{})
		}
	}
	for _, ask := range asks[1:] {
		if !errs.Has[unsuited](err) || ctx.Err() != nil {
			break
		}
		if r.Logf != nil {
			r.Logf("TFTP: %v; asking for blocks of %d bytes, %d at a time", err, max(ask.block, defaultBlock), max(ask.window, 1))
		}
		err = r.try(ctx, ask)
	}
	return err
}

// answersPlainly reports whether the server answers a request without options.
func (r Request) answersPlainly(ctx context.Context) bool {
	r.Patience /= 5
	r.Begin = func(int64) (io.Writer, error) { return nil, errProbed }
	err := r.try(ctx, options{})
	return errors.Is(err, errProbed) || errs.Has[*ServerError](err)
}

// try runs one transfer on a socket of its own, so that nothing left over from
// an earlier one is taken for an answer.
func (r Request) try(ctx context.Context, ask options) (err error) {
	sock, err := r.open(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sock.close()) }()
	if ask.window > 1 {
		if ask.window, err = sock.fitWindow(ask); err != nil {
			return err
		}
	}
	return newSession(r, sock, ask).run(ctx)
}
