package lease

import (
	"context"
	"fmt"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
)

// onlyAsking returns s for an interface that a running system has configured. An
// offer then names the boot file. A lease might take the place of the system's own,
// as where boot loaders have their own pool.
func (s system) onlyAsking() system {
	acquire := s.acquire
	s.acquire = func(ctx context.Context, cfg dhcp.Config) (*dhcp.Lease, error) {
		cfg.OfferOnly = true
		return acquire(ctx, cfg)
	}
	s.take = acquire
	s.release = func(dhcp.Config, *dhcp.Lease) error { return nil }
	s.apply = func(string, netif.Settings, netif.Options) (netif.Undo, error) { return nil, nil }
	s.waitForRenewal = func(ctx context.Context, _ dhcp.Config, _ *dhcp.Lease) error {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	s.keep = func(ctx context.Context, cfg dhcp.Config, l *dhcp.Lease) (*dhcp.Lease, error) {
		return nil, s.waitForRenewal(ctx, cfg, l)
	}
	return s
}

// TakeOffer turns a running system's offer into a lease, unless the system has that
// address already. The next system may be given it as a static one.
func (h *Held) TakeOffer(ctx context.Context) error {
	const timeout = 15 * time.Second
	offer, request := h.Lease(), h.request
	if offer.Duration == 0 || h.system.mayHold(offer.Addr.Addr()) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request.Prefer, request.AnyOffer = offer.Leased(), true
	taken, err := h.system.take(ctx, request)
	next := "check that no other DHCP client holds the port"
	switch {
	case err == nil && taken.Addr == offer.Addr:
		return nil
	case err == nil:
		err = fmt.Errorf("the server now gives %v", taken.Addr)
		next = "give this node a reservation, or see that only one server answers it; then try again"
	case errs.Has[*dhcp.NoLeaseError](err):
		next = "look in the DHCP server's log for why it has not acknowledged its own offer, as when its pool is full"
	}
	return report.NewFault(report.NoDHCP, fmt.Sprintf("taking the lease of %v that was offered: %v", offer.Addr, err), next, "or reboot through the firmware")
}
