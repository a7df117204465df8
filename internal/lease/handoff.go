package lease

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/lease/dhcp"
)

// Handoff returns the link as the booted system needs it.
func (h *Held) Handoff() (handoff.Link, error) {
	link, lease, identity := h.link.Handoff(), h.Lease(), h.request.Identity
	link.MAC, link.ClientID, link.RFC4390 = identity.MAC, identity.ID, identity.Scheme == dhcp.RFC4390
	link.Address, link.Gateway, link.DNS, link.HostName = lease.Addr, lease.Gateway(), lease.DNS, lease.HostName
	link.Routes, link.LeaseMTU = lease.Routes, h.MTUFor(lease.MTU)
	link.Leased, link.Autoconfigured = lease.Server.IsValid() && !lease.Autoconfigured, lease.Autoconfigured
	if lease.Duration == 0 {
		return link, nil
	}
	var err error
	link.Claim, err = json.Marshal(lease.Claim(h.request))
	return link, err
}

// offerWait is how long a server may take to answer, since it may spend 3 s
// checking that an address is free.
const offerWait = 4 * time.Second

// WhyNoLease asks DHCP as the booted system would: with the client id, but with
// no sign of a boot loader, and on InfiniBand no MAC. It says why that system would miss this
// address, or returns "" if it would get it. It takes no lease.
func (h *Held) WhyNoLease(ctx context.Context) (string, error) {
	request, lease := h.request, h.Lease()
	if lease.Addr.Addr().Is6() { // DHCPv6 knows no MAC
		return "", nil
	}
	request.Plain, request.IPv6 = true, false
	silence := "DHCP does not answer"
	if h.link.Describe().GUID != 0 {
		request.Identity.Scheme, silence = dhcp.RFC4390, silence+" a request with no MAC"
	} else if lease.Server.IsValid() { // on Ethernet that system sends the MAC, as ibboot did
		return "", nil
	}
	asking, cancel := context.WithTimeout(ctx, offerWait)
	defer cancel()
	switch offer, err := h.system.firstOffer(asking, request); {
	case ctx.Err() != nil:
		return "", fmt.Errorf("asking DHCP as the booted system: %w", context.Cause(ctx))
	case err != nil:
		return "", fmt.Errorf("asking DHCP as the booted system: %w; that system will ask for itself, so if it gets another address than %s, or none, set ibboot.handoff=static",
			err, lease.Addr.Addr())
	case !offer.IsValid():
		return silence, nil
	case offer != lease.Addr.Addr() && lease.Server.IsValid(): // an operator's address is only for ibboot
		return fmt.Sprintf("DHCP offers %s to a request with no MAC", offer), nil
	}
	return "", nil
}
