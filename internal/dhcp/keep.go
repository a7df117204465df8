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

// Keep renews l until ctx ends, and then returns the context's cause. It
// returns sooner if the lease is refused or runs out, with an error that wraps
// ErrLost, or if the server changes the address or the routes, with the new
// lease and no error.
func Keep(ctx context.Context, cfg Config, l *Lease) (*Lease, error) {
	cfg.Unanswered = nil
	for l.Duration > 0 {
		// Nodes that booted together should not renew together.
		early := time.Duration(cfg.Identity.seed().Rand().Int64N(int64(l.renew/8) + 1))
		if err := retry.Sleep(ctx, time.Until(l.start.Add(l.renew-early))); err != nil {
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
		l = next
	}
	<-ctx.Done()
	return nil, context.Cause(ctx)
}

// extend asks the lease's server for more time, and failing that any server.
func (t *transaction) extend(l *Lease) (*Lease, error) {
	var result answer
	settles := func(a answer) bool {
		// Only its giver can take an address back: an authoritative server
		// for some other pool refuses whatever it does not know.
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
		return nil, fmt.Errorf("%w on %s: %s refused to renew it%s", ErrLost, l.Addr.Addr(), l.Server, result.reason)
	}
	next := result.lease
	next.Proxy, next.start = l.Proxy, time.Now()
	if t.IPv6 { // the subnet and routes are the router's word, not the server's
		next.Addr, next.Routes, next.MTU = netip.PrefixFrom(next.Addr.Addr(), l.Addr.Bits()), l.Routes, l.MTU
	}
	return next, nil
}
