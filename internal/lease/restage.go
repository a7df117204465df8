package lease

import (
	"context"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/netif"
)

// onlyAsking returns s for an interface that a running system has configured. The
// lease then only names the boot file, and is neither applied nor renewed.
func (s system) onlyAsking() system {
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
