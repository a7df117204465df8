// Package tftp reads a file by TFTP (RFC 1350) with the options blksize, tsize
// and windowsize (RFC 2347 to 2349, RFC 7440), asking for less when a server or
// the path to it cannot cope.
package tftp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
)

const (
	maxWindow   = 64
	smallWindow = 8
	// safeBlock passes any Ethernet hop, with room for IPv6 and a tunnel.
	safeBlock = 1408
)

// MTUAdvice is what to try when small packets arrive and large ones vanish.
const MTUAdvice = "check that the MTU is the same on this node, the server and all between (on InfiniBand, the broadcast group's, and datagram or connected mode), or lower ibboot.mtu"

// smallerBlocks are the block sizes to fall back on when larger ones vanish.
var smallerBlocks = []int{safeBlock, 1200, defaultBlock}

// ErrBadName means that a file name cannot be put in a request.
var ErrBadName = fmt.Errorf("a TFTP file name must have 1 to %d bytes, none of them NUL", maxName)

var (
	errSilent = errors.New("no answer from the TFTP server")
	errProbed = errors.New("only probing")
)

// An unsuited error may go away with a smaller block or window, or no options.
type unsuited struct{ error }

func (u unsuited) Unwrap() error { return u.error }

// A vanished error is the size of blocks that the server granted, and of which
// none arrived.
type vanished int

func (v vanished) Error() string { return fmt.Sprintf("blocks of %d bytes do not arrive", int(v)) }

// Limits are what a server, or the path to it, has been found not to cope with.
// The zero value has none.
type Limits struct {
	block, window int
	noOptions     bool
}

// apply returns what to ask for on a route that carries blocks of a size.
func (l Limits) apply(block int) options {
	if l.noOptions {
		return options{}
	}
	return options{block: min(block, cmp.Or(l.block, block)), window: cmp.Or(l.window, maxWindow)}
}

// after returns the next limits to try, once these have led to err.
func (l Limits) after(err error) Limits {
	if block, ok := errors.AsType[vanished](err); ok {
		l.block = smallerBlocks[slices.IndexFunc(smallerBlocks, func(b int) bool { return b < int(block) })]
		return l
	}
	l.block = min(cmp.Or(l.block, safeBlock), safeBlock)
	switch l.window {
	case 0:
		l.window = smallWindow
	case smallWindow:
		l.window = 1
	default:
		l.noOptions = true
	}
	return l
}

// A Request names a file and where its bytes go.
type Request struct {
	Server netip.AddrPort
	Name   string // sent exactly as it is
	// Begin is called whenever the file starts from its first byte, with the
	// announced size or -1. Its error, or the writer's, ends the transfer.
	Begin func(size int64) (io.Writer, error)
	// FirstBlock is for a writer that will stop after one block. No more is then sent.
	FirstBlock bool
	// Control, if set, prepares each socket, as in net.Dialer.
	Control func(network, address string, c syscall.RawConn) error
	// Timeout is how long the server may be silent.
	Timeout time.Duration
	// Limits, if set, holds what earlier requests to the server have learnt, and
	// is given what this one learns.
	Limits *Limits
	Seed   retry.Seed
	Log    report.Logger // may be nil

	address unix.Sockaddr // of Server
}

// Get reads the file. It returns nil only when every byte has been written.
func Get(ctx context.Context, r Request) error {
	if r.Name == "" || len(r.Name) > maxName || strings.Contains(r.Name, "\x00") {
		return ErrBadName
	}
	address, mtu, err := r.route(ctx)
	if err != nil {
		return err
	}
	r.address, r.Limits = address, cmp.Or(r.Limits, &Limits{})
	if r.Log == nil {
		r.Log = report.Lines(nil)
	}
	block := min(max(mtu-familyOf(r.Server).headers-headerSize, defaultBlock), maxBlock)

	limits := *r.Limits
	err = r.try(ctx, limits.apply(block))
	if errors.Is(err, errSilent) && !limits.noOptions && r.answersPlainly(ctx) {
		// Either the server has just come up, or it drops requests with options.
		if err = r.try(ctx, limits.apply(block)); errors.Is(err, errSilent) {
			r.Log.Printf("TFTP: %v ignores requests with options; asking without them, which is slow", r.Server.Addr())
			r.Limits.noOptions = true
			return r.try(ctx, options{})
		}
	}
	for errs.Has[unsuited](err) && !limits.noOptions && ctx.Err() == nil {
		limits = limits.after(err)
		ask := limits.apply(block)
		next := fmt.Sprintf("asking for blocks of %d bytes, %d at a time", max(ask.block, defaultBlock), max(ask.window, 1))
		if errs.Has[vanished](err) {
			r.Log.Warnf("TFTP: small packets pass between this node and %v but %v, with an MTU of %d in use; %s; %s", r.Server.Addr(), err, mtu, next, MTUAdvice)
		} else {
			r.Log.Printf("TFTP: %v; %s", err, next)
		}
		// An error that no lesser request cures says nothing about the server.
		if err = r.try(ctx, ask); !errs.Has[unsuited](err) && !errors.Is(err, errSilent) {
			*r.Limits = limits
		}
	}
	return err
}

// answersPlainly reports whether the server answers a request without options.
func (r Request) answersPlainly(ctx context.Context) bool {
	r.Timeout /= 5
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
	if r.FirstBlock {
		ask.window = min(ask.window, 1)
	}
	if ask.window > 1 {
		if ask.window, err = sock.fitWindow(ask); err != nil {
			return err
		}
	}
	return newSession(r, sock, ask).run(ctx)
}
