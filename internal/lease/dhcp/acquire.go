package dhcp

import (
	"context"
	"errors"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
)

// requestFor is how long a server has to stand by its offer.
const requestFor = 8 * time.Second

// Acquire asks until it has a lease. If ctx ends first, the error is a
// *NoLeaseError. Any other error means that the interface cannot be used.
func Acquire(ctx context.Context, cfg Config) (*Lease, error) {
	c := newClient(cfg)
	if c.routers = new(routers); cfg.IPv6 {
		c.listenToRouters() // the kernel is about to ask them itself
	}
	lease, err := c.persist(ctx)
	if closeErr := c.routers.close(); closeErr != nil {
		c.logf("closing the socket for IPv6 routers: %v", closeErr)
	}
	return lease, err
}

// persist makes attempts until one brings a lease.
func (c *client) persist(ctx context.Context) (*Lease, error) {
	pause := retry.New(c.Identity.seed(), eagerFirst, patientLimit)
	for {
		var lease *Lease
		err := c.transact(ctx, func(t *transaction) (err error) {
			lease, err = t.acquire()
			return err
		})
		if errors.Is(err, errProbeAnswered) {
			if lease, err = c.afterProbe(ctx); lease != nil {
				return lease, nil
			} else if err == nil {
				continue
			}
		}
		if err == nil && lease != nil && c.IPv6 {
			err = c.findRouter(ctx, lease)
		}
		if err == nil && lease != nil {
			return lease, nil
		}
		if err == nil {
			c.status.Elapsed = time.Since(c.began)
			if c.Unanswered != nil {
				c.Unanswered(c.status)
			}
			err = pause.Wait(ctx)
		}
		if ctx.Err() != nil {
			c.status.Elapsed = time.Since(c.began)
			return nil, &NoLeaseError{c.status, context.Cause(ctx)}
		}
		if err != nil {
			return nil, err
		}
	}
}

// acquire makes one attempt. It returns no lease if a server went back on its
// offer, and the next attempt then prefers other servers.
func (t *transaction) acquire() (*Lease, error) {
	var (
		best       = choice{failures: t.Failures, anyOffer: t.AnyOffer}
		result     answer
		firstOffer time.Time
	)
	_, err := t.ask(discover, nil, func(a answer) bool {
		if a.verdict == refused {
			if !t.mayAutoconfigure() {
				t.problem("%s has no address for this node%s", a.lease.Server, a.reason)
			}
			return false
		}
		if best.consider(a.lease); best.address == nil {
			if best.proxy != nil && time.Since(t.began) >= betterOfferWait {
				t.status.Problem, t.status.RouterOnly = "only the ProxyDHCP server "+best.proxy.Server.String()+" answers, and it gives no addresses", false
			}
			return false
		}
		if best.address == a.lease {
			result = a
		}
		if firstOffer.IsZero() {
			firstOffer = time.Now()
		}
		t.giveUp, t.holding = firstOffer.Add(best.hold()), t.Failures[best.address.serverKey()] > 0
		return best.hold() == 0
	})
	if err != nil {
		return nil, err
	}

	t.OtherArch = 0 // a server answers this one
	offer, asked := best.address, time.Now()
	if t.OfferOnly {
		result.verdict = granted
	}
	if result.verdict != granted { // BOOTP, rapid commit and a router's prefix need no request
		t.giveUp = asked.Add(requestFor)
		_, err = t.ask(request, offer, func(a answer) bool {
			if !a.lease.Addr.IsValid() && a.verdict != refused {
				best.consider(a.lease)
				return false
			}
			if a.verdict == offered || !a.lease.sameServer(&offer.Reply) {
				return false
			}
			result = a
			return true
		})
	}
	switch {
	case err != nil:
		return nil, err
	case result.verdict == refused:
		t.problem("%s offered %s and then refused it%s", offer.Server, offer.Addr.Addr(), result.reason)
	case result.verdict != granted:
		t.problem("%s offered %s and then did not answer", offer.Server, offer.Addr.Addr())
	}
	if result.verdict != granted {
		t.Failures[offer.serverKey()]++
		return nil, nil
	}
	delete(t.Failures, offer.serverKey())
	lease := result.lease
	if lease.File == "" && offer.File != "" {
		lease.File, lease.NextServer = offer.File, offer.NextServer
	}
	lease.Proxy, lease.Arch, lease.start = best.proxy, t.Arch, asked
	return lease, nil
}
