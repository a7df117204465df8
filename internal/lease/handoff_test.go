package lease

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
)

func TestWhyNoLease(t *testing.T) {
	for offer, want := range map[string]string{
		"192.0.2.17": "", "192.0.2.99": "DHCP offers 192.0.2.99 to a request with no MAC", "": "DHCP does not answer a request with no MAC",
	} {
		inNetwork(t, func(n *network) {
			h := n.applied(Config{})
			h.system.firstOffer = func(ctx context.Context, cfg dhcp.Config) (netip.Addr, error) {
				n.expect("the request", []any{cfg.Plain, cfg.Identity.Scheme, cfg.Identity.ID}, []any{true, dhcp.RFC4390, h.request.Identity.ID})
				if offer == "" {
					<-ctx.Done()
					return netip.Addr{}, nil
				}
				return netip.ParseAddr(offer)
			}
			why, err := h.WhyNoLease(n.t.Context())
			n.must(err)
			n.expect("the reason", why, want)
		})
	}
}

func TestALeaseIsHandedOverWithItsClaim(t *testing.T) {
	inNetwork(t, func(n *network) {
		link, err := n.applied(Config{}).Handoff()
		n.must(err)
		n.expect("the claim names the address", strings.Contains(string(link.Claim), first), true)
	})
}

func TestAFailureToAskAsTheBootedSystemHasANextStep(t *testing.T) {
	inNetwork(t, func(n *network) {
		h := n.applied(Config{})
		h.system.firstOffer = func(context.Context, dhcp.Config) (netip.Addr, error) { return netip.Addr{}, os.ErrPermission }
		_, err := h.WhyNoLease(n.t.Context())
		n.expect("the warning", errors.Is(err, os.ErrPermission) && strings.HasSuffix(err.Error(), "set ibboot.handoff=static"), true)
	})
}

func TestAnAddressFromARouterIsHandedOverAsNoLease(t *testing.T) {
	inNetwork(t, func(n *network) {
		h := n.applied(Config{})
		lease := *h.Lease()
		lease.Autoconfigured, lease.Duration = true, 0
		n.must(h.apply(&lease))
		link, err := h.Handoff()
		n.must(err)
		n.expect("autoconfigured, leased, claim", []any{link.Autoconfigured, link.Leased, link.Claim}, "[true false []]")
	})
}
