package dhcp

import (
	"context"
	"errors"
	"net/netip"
)

// FirstOffer returns the address that the first server to answer would give. It
// takes no lease. If ctx's deadline comes first, the address is the zero Addr.
func FirstOffer(ctx context.Context, cfg Config) (offer netip.Addr, err error) {
	cfg.Unanswered, cfg.OtherArch, cfg.Prefer = nil, 0, netip.Addr{}
	err = newClient(cfg).transact(ctx, func(t *transaction) error {
		_, err := t.ask(discover, nil, func(a answer) bool {
			if a.verdict != refused {
				offer = a.lease.Addr.Addr()
			}
			return offer.IsValid()
		})
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return offer, nil
	}
	return offer, err
}
