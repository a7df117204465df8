package dhcp

import (
	"context"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
)

const (
	// betterOfferWait is how long an offer with nothing to boot is held. A
	// server may spend 3 s checking that its address is free.
	betterOfferWait = 4 * time.Second
	// requestFor is how long a server has to stand by its offer.
	requestFor = 8 * time.Second
)

// Acquire asks until it has a lease. If ctx ends first, the error is a
// *NoLeaseError. Any other error means that the interface cannot be used.
func Acquire(ctx context.Context, cfg Config) (*Lease, error) {
	c := newClient(cfg)
	pause := retry.New(cfg.Identity.seed(), eagerFirst, patientLimit)
	for {
		var lease *Lease
		err := c.transact(ctx, func(t *transaction) (err error) {
			lease, err = t.acquire()
			return err
		})
		if err == nil && lease != nil && cfg.IPv6 {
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

// A choice is the best that has been offered so far.
type choice struct {
	address *Lease
	proxy   *Reply
}

func (c *choice) consider(l *Lease) {
	switch {
	case l.Addr.IsValid():
		if c.address == nil || l.rank() > c.address.rank() {
			c.address = l
		}
	case l.rank() > 0 && (c.proxy == nil || l.rank() > c.proxy.rank()):
		c.proxy = &l.Reply
	}
}

// rank orders replies by how near they bring a boot.
func (r *Reply) rank() int {
	switch {
	case r.File != "":
		return 2
	case r.speaksPXE():
		return 1
	}
	return 0
}

// acquire makes one attempt. It returns no lease if a server went back on its
// offer.
func (t *transaction) acquire() (*Lease, error) {
	var (
		best   choice
		result answer
	)
	_, err := t.ask(discover, nil, func(a answer) bool {
		if a.verdict == refused {
			t.problem("%s has no address for this node%s", a.lease.Server, a.reason)
			return false
		}
		if best.consider(a.lease); best.address == nil {
			if best.proxy != nil && time.Since(t.began) >= betterOfferWait {
				t.status.Problem = "only the ProxyDHCP server " + best.proxy.Server.String() + " answers, and it gives no addresses"
			}
			return false
		}
		if best.address == a.lease {
			result = a
		}
		if t.giveUp.IsZero() {
			t.giveUp = time.Now().Add(betterOfferWait)
		}
		return t.AnyOffer || best.address.rank() > 0 || best.proxy != nil
	})
	if err != nil {
		return nil, err
	}

	offer, asked := best.address, time.Now()
	if result.verdict != granted { // BOOTP and rapid commit need no request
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
		return nil, nil
	case result.verdict != granted:
		t.problem("%s offered %s and then did not answer", offer.Server, offer.Addr.Addr())
		return nil, nil
	}
	lease := result.lease
	if lease.File == "" && offer.File != "" {
		lease.File, lease.NextServer = offer.File, offer.NextServer
	}
	lease.Proxy, lease.start = best.proxy, asked
	return lease, nil
}
