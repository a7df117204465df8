package lease

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
)

func TestTheAdviceFitsWhyAnOfferCannotBeTaken(t *testing.T) {
	offer, other := &dhcp.Lease{Duration: time.Hour}, &dhcp.Lease{Duration: time.Hour}
	offer.Addr, other.Addr = netip.MustParsePrefix("192.0.2.10/24"), netip.MustParsePrefix("192.0.2.11/24")
	for name, c := range map[string]struct {
		taken  *dhcp.Lease
		err    error
		advice string
	}{
		"the same address": {offer, nil, ""},
		"another address":  {other, nil, "a reservation"},
		"no answer":        {nil, &dhcp.NoLeaseError{Err: context.DeadlineExceeded}, "the DHCP server's log"},
		"no socket":        {nil, errors.New("address already in use"), "no other DHCP client"},
	} {
		h := &Held{lease: offer, system: system{
			take:          func(context.Context, dhcp.Config) (*dhcp.Lease, error) { return c.taken, c.err },
			interfaceWith: func(netip.Addr) (netif.Interface, error) { return netif.Interface{}, dhcp.ErrNotInUse },
		}}
		err := h.TakeOffer(t.Context())
		if (err == nil) != (c.advice == "") {
			t.Errorf("%s: got %v", name, err)
		} else if err != nil {
			if fault := report.Explain(err); fault.Code != report.NoDHCP || !strings.Contains(fault.Next[0], c.advice) {
				t.Errorf("%s: got %s, advising %q; want %q", name, fault.Code, fault.Next, c.advice)
			}
		}
	}
}
