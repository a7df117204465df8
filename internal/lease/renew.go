package lease

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/retry"
)

// startRenewal calls renew again and again in the background, until ctx ends or
// stopRenewal is called.
func (h *Held) startRenewal(ctx context.Context, renew func(context.Context, dhcp.Config) error) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	request := h.request
	running.Go(func() {
		for backoff := retry.New(h.seed, time.Second, 30*time.Second); ; {
			request.Prefer = h.Lease().Leased()
			if err := renew(ctx, request); ctx.Err() == nil {
				h.status.Warn(err)
			}
			if backoff.Wait(ctx) != nil {
				return
			}
		}
	})
	h.stopRenewal = func() {
		cancel()
		running.Wait()
	}
}

// renewUnapplied keeps the lease of a port that is waiting for its turn. The
// answer to a renewal goes to the leased address, which the interface does not
// have yet, so this asks for that address afresh.
func (h *Held) renewUnapplied(ctx context.Context, request dhcp.Config) error {
	if err := h.system.waitForRenewal(ctx, request, h.Lease()); err != nil {
		return err
	}
	return h.acquire(ctx, request)
}

// renewApplied renews the lease until it changes or is lost, and then applies a
// new one. A download that is under way stalls meanwhile, and then resumes.
func (h *Held) renewApplied(ctx context.Context, request dhcp.Config) error {
	request.Renewed = func(lease *dhcp.Lease) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.lease = h.lease.WithTimesOf(lease)
	}
	lease, err := h.system.keep(ctx, request, h.Lease())
	if errors.Is(err, dhcp.ErrLost) {
		h.mu.Lock()
		err = errors.Join(err, h.unapply())
		h.mu.Unlock()
		h.status.Warn(err)
		request.AnyOffer = true
		err = h.acquire(ctx, request)
		lease = h.Lease()
	}
	if err != nil {
		return err
	}
	return h.apply(lease)
}
