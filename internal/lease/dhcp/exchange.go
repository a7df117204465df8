package dhcp

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/retry"
)

// A lost packet should cost a fraction of a second, but thousands of nodes
// waiting for an absent server should not fill the broadcast group.
const (
	eagerFirst, eagerLimit     = 250 * time.Millisecond, 2 * time.Second
	patientFirst, patientLimit = 4 * time.Second, 16 * time.Second
	eagerFor                   = 30 * time.Second

	// dadPoll is how often to look whether IPv6 has a source address yet.
	dadPoll = 50 * time.Millisecond
)

// A step is a kind of message that a client sends.
type step int

const (
	discover step = iota
	request
	renew
	rebind
	release
	inform // only in DHCPv6
)

// A verdict is a kind of message that a server sends.
type verdict int

const (
	offered verdict = iota + 1
	granted
	refused
)

// An answer is a server's message to this client. The lease has no address if
// the server is a proxy, or refuses.
type answer struct {
	verdict verdict
	lease   *Lease
	reason  string // for a refusal, fit to print
}

// A protocol is what DHCP and DHCPv6 do not share.
type protocol interface {
	// encode returns a message about l, which is nil for discover.
	encode(t *transaction, s step, l *Lease) ([]byte, netip.AddrPort)
	// decode returns the zero answer for a message that is not for t.
	decode(t *transaction, b []byte, from netip.Addr) (answer, error)
}

// A client holds what outlives a transaction.
type client struct {
	Config
	protocol
	rand   *rand.Rand
	began  time.Time
	status Status
	told   map[string]bool

	probesAnswered int

	routers  *routers   // nil outside Acquire
	own      netip.Addr // that the kernel has made from a router's prefix
	ownSince time.Time
}

func newClient(cfg Config) *client {
	c := &client{Config: cfg, protocol: version4{}, rand: cfg.Identity.seed().Rand(), began: time.Now(), told: map[string]bool{}}
	if cfg.IPv6 {
		c.protocol = version6{}
	}
	if c.Failures == nil {
		c.Failures = Failures{}
	}
	if c.listen == nil {
		c.listen = listen
	}
	if c.addrs == nil {
		c.addrs = netif.Addrs
	}
	return c
}

// problem keeps what went wrong for the status, and notes it.
func (c *client) problem(format string, args ...any) {
	c.status.Problem, c.status.RouterOnly = fmt.Sprintf(format, args...), false
	c.note("%s", c.status.Problem)
}

// note logs a line unless it has before.
func (c *client) note(format string, args ...any) {
	const mostTold = 16
	if line := fmt.Sprintf(format, args...); !c.told[line] && len(c.told) < mostTold {
		c.told[line] = true
		c.logf("%s", line)
	}
}

// A transaction is a run of messages under one id.
type transaction struct {
	*client
	xid          uint32
	socket       socket
	ended        func() error // the context's Err
	buffer       []byte
	othersBefore int
	// firstSent is when the present exchange began.
	firstSent time.Time
	// giveUp ends the present exchange, if it is set. Handlers may move it.
	giveUp time.Time
	// holding means that a server which has failed is kept waiting. Each repeat
	// would only bring its offer again.
	holding bool
	// sinceProbe counts the messages that have been sent since probing began.
	sinceProbe int
}

// transact runs f in a new transaction.
func (c *client) transact(ctx context.Context, f func(*transaction) error) error {
	const largestReply = 8 << 10
	t := &transaction{client: c, ended: ctx.Err, xid: c.rand.Uint32(), buffer: make([]byte, largestReply), othersBefore: c.status.Others}
	var err error
	if t.socket, err = c.listen(endpoint{device: c.Interface.String(), ipv6: c.IPv6, xid: t.xid}); err != nil {
		return err
	}
	closed := make(chan error, 1)
	stop := context.AfterFunc(ctx, func() { closed <- t.socket.Close() })
	err = f(t)
	if stop() {
		return errors.Join(err, t.socket.Close())
	}
	if failed := <-closed; failed != nil {
		return failed
	}
	return context.Cause(ctx)
}

// cannotSend notes a failure, unless the socket was closed to end the transaction.
// That must not displace the problem which the caller is about to report.
func (t *transaction) cannotSend(err error) {
	if t.ended() == nil {
		t.problem("cannot send on %s: %v", t.Interface, err)
	}
}

// ask is exchange for the protocol's own messages.
func (t *transaction) ask(s step, l *Lease, settles func(answer) bool) (bool, error) {
	t.holding = false
	// In DHCPv6, each new message has its own id and counts its time from 0.
	if t.firstSent = time.Now(); t.IPv6 && (s == request || s == rebind) {
		t.xid ^= xidFlip6
	}
	return t.exchange(func() ([]byte, netip.AddrPort) { return t.encode(t, s, l) }, settles)
}

// exchange repeats a message until an answer ends the exchange, or until
// t.giveUp. It reports whether such an answer came.
func (t *transaction) exchange(message func() ([]byte, netip.AddrPort), settles func(answer) bool) (bool, error) {
	seed, began := t.Identity.seed(), time.Now()
	eager, patient := retry.New(seed, eagerFirst, eagerLimit), retry.New(seed, patientFirst, patientLimit)
	for t.giveUp.IsZero() || time.Now().Before(t.giveUp) {
		pace := eager
		if time.Since(began) > eagerFor || t.holding {
			pace = patient
		}
		var wait time.Duration
		switch err := t.socket.send(message()); {
		case err == nil:
			t.status.Sent++
			t.sendInform()
			t.sendProbe()
			wait = pace.Next()
		case errors.Is(err, unix.ENODEV), errors.Is(err, unix.ENXIO), errors.Is(err, os.ErrClosed):
			return false, fmt.Errorf("sending on %s: %w", t.Interface, err)
		case t.IPv6 && time.Since(began) < patientFirst && (errors.Is(err, unix.EADDRNOTAVAIL) || errors.Is(err, unix.ENETUNREACH)):
			wait = dadPoll // the link-local address is still tentative
		default:
			t.cannotSend(err)
			wait = pace.Next()
		}
		if settled, err := t.await(time.Now().Add(wait), settles); settled || err != nil {
			return settled, err
		}
		t.status.Elapsed, t.status.Others = time.Since(t.began), t.othersBefore+t.socket.others()
		// Only an exchange that follows some answer has a time limit.
		if wait == dadPoll || !t.giveUp.IsZero() {
			continue
		}
		if settled, err := t.turnToRouters(settles); settled || err != nil {
			return settled, err
		}
		if t.Unanswered != nil && t.giveUp.IsZero() {
			t.Unanswered(t.status)
		}
	}
	return false, nil
}

// await hands on answers until one settles the matter or the time is up.
func (t *transaction) await(until time.Time, settles func(answer) bool) (bool, error) {
	for {
		if !t.giveUp.IsZero() && t.giveUp.Before(until) {
			until = t.giveUp
		}
		if err := t.socket.SetReadDeadline(until); err != nil {
			return false, err
		}
		n, from, err := t.socket.receive(t.buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return false, nil
		}
		if err != nil {
			return false, fmt.Errorf("receiving on %s: %w", t.Interface, err)
		}
		a, err := t.decode(t, t.buffer[:n], from)
		if err != nil {
			t.problem("malformed DHCP reply from %s: %v", from, err)
		} else if a.verdict != 0 && settles(a) {
			return true, nil
		} else if t.answersProbe(t.buffer[:n], from) {
			return false, errProbeAnswered
		}
	}
}
