package dhcp

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
)

// ErrLost says that an address may no longer be used.
var ErrLost = errors.New("lost the lease")

// A refusal is a server's answer to a renewal that it will not grant.
type refusal struct {
	server netip.Addr
	reason string
}

func (r refusal) Error() string { return fmt.Sprintf("%s refused to renew it%s", r.server, r.reason) }

// Keep renews l until ctx ends, and then returns the context's cause. It
// returns sooner if the lease is refused or runs out, with an error that wraps
// ErrLost, or if the server changes the address or the routes, with the new
// lease and no error.
func Keep(ctx context.Context, cfg Config, l *Lease) (*Lease, error) {
	cfg.Unanswered = nil
	for {
		if err := WaitForRenewal(ctx, cfg, l); err != nil {
			return nil, err
		}
		var next *Lease
		if err := newClient(cfg).transact(ctx, func(t *transaction) (err error) {
			next, err = t.extend(l)
			return err
		}); err != nil {
			return nil, err
		}
		if !next.sameNetwork(l) {
			return next, nil
		}
		if l = next; cfg.Renewed != nil {
			cfg.Renewed(l)
		}
	}
}

// WaitForRenewal returns nil when it is time to renew l, or else when ctx ends.
func WaitForRenewal(ctx context.Context, cfg Config, l *Lease) error {
	if l.Duration == 0 {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	// Nodes that booted together should not renew together.
	early := time.Duration(cfg.Identity.seed().Rand().Int64N(int64(l.renew/8) + 1))
	return retry.Sleep(ctx, time.Until(l.start.Add(l.renew-early)))
}

// Release gives a lease back. It sends one message and expects no answer: if
// that is lost, the lease merely runs out.
func Release(cfg Config, l *Lease) error {
	if l.Duration == 0 { // static, from BOOTP, or for ever
		return nil
	}
	return newClient(cfg).transact(context.Background(), func(t *transaction) error {
		err := t.socket.send(t.encode(t, release, l))
		if err != nil {
			return fmt.Errorf("releasing %s: %w", l.Addr.Addr(), err)
		}
		return nil
	})
}

// extend asks the lease's server for more time, and failing that any server.
func (t *transaction) extend(l *Lease) (*Lease, error) {
	var result answer
	settles := func(a answer) bool {
		// Only the lease's own server can take the address back. An authoritative
		// server for another pool refuses whatever it does not know.
		result = a
		return a.verdict == granted && a.lease.Addr.IsValid() || a.verdict == refused && a.lease.sameServer(&l.Reply)
	}
	t.giveUp = l.start.Add(l.rebind)
	settled, err := t.ask(renew, l, settles)
	if !settled && err == nil {
		t.logf("%s does not renew the lease; asking any server", l.Server)
		t.giveUp = l.start.Add(l.Duration)
		settled, err = t.ask(rebind, l, settles)
	}
	switch {
	case err != nil:
		return nil, err
	case !settled:
		return nil, fmt.Errorf("%w on %s: it ran out after %v, and no server renewed it", ErrLost, l.Addr.Addr(), l.Duration)
	case result.verdict == refused:
		return nil, fmt.Errorf("%w on %s: %w", ErrLost, l.Addr.Addr(), refusal{l.Server, result.reason})
	}
	next := result.lease
	next.Proxy, next.start = l.Proxy, time.Now()
	if t.IPv6 { // the subnet and routes come from the router, not the server
		next.Addr, next.Routes, next.MTU = netip.PrefixFrom(next.Addr.Addr(), l.Addr.Bits()), l.Routes, l.MTU
		if len(next.DNS) == 0 { // and so may the name servers
			next.DNS, next.Search = l.DNS, appendNew(next.Search, l.Search)
		}
	}
	return next, nil
}
