package dhcp

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
)

// This file finds the server that ignores Config.Arch but answers
// Config.OtherArch. A server that is starting up or overloaded can look like one
// for a moment, so no single answer decides it. A probe is a discover under the
// other architecture. Each answer to one only starts a new round of asking under
// the first, and any offer to that ends the probing.

const (
	// probeAfter is the silence that starts each round. A server may spend 3 s
	// checking that an address is free.
	probeAfter = 4 * time.Second
	// probeEvery is how many messages go out for each probe.
	probeEvery = 3
	// probeRounds is how many probes must be answered.
	probeRounds = 4
	// xidProbe is the bit by which a probe's id differs from its transaction's.
	// The socket's filter lets both through.
	xidProbe = 2
)

var errProbeAnswered = errors.New("a server answered the probe")

// probe returns the transaction as its probes see it.
func (t *transaction) probe() *transaction {
	probe, other := *t, *t.client
	other.Arch = t.OtherArch
	probe.client, probe.xid = &other, t.xid^xidProbe
	return &probe
}

// probing reports whether the transaction has gone without an offer for long.
func (t *transaction) probing() bool {
	return t.OtherArch != 0 && t.giveUp.IsZero() && time.Since(t.firstSent) >= probeAfter
}

// sendProbe follows a discover with a probe, if one is due. It goes second, so
// that a server which answers both is heard to answer the discover.
func (t *transaction) sendProbe() {
	if !t.probing() {
		return
	}
	if t.sinceProbe%probeEvery == 0 {
		if err := t.socket.send(t.encode(t.probe(), discover, nil)); err != nil {
			t.cannotSend(err)
		}
		t.probe().sendInform()
	}
	t.sinceProbe++
}

// answersProbe reports whether a message offers an address to a probe.
func (t *transaction) answersProbe(b []byte, from netip.Addr) bool {
	if !t.probing() {
		return false
	}
	a, err := t.decode(t.probe(), b, from)
	return err == nil && a.verdict != 0 && a.lease.Addr.IsValid()
}

// afterProbe counts an answered probe, and after the last round asks under the
// other architecture. It returns no lease if the first is to go on asking.
func (c *client) afterProbe(ctx context.Context) (*Lease, error) {
	if c.probesAnswered++; c.probesAnswered == 1 {
		c.logf("a server answers UEFI clients; making sure that it ignores BIOS ones")
	}
	if c.probesAnswered < probeRounds {
		return nil, nil
	}
	c.probesAnswered = 0
	c.logf("no server answers BIOS clients; asking as UEFI, which ibboot.platform=efi does at once")
	other := c.Config
	other.Arch, other.OtherArch, other.Unanswered = c.OtherArch, 0, nil
	ctx, cancel := context.WithTimeout(ctx, betterOfferWait+2*requestFor)
	defer cancel()
	lease, err := Acquire(ctx, other)
	if errs.Has[*NoLeaseError](err) {
		return nil, nil
	}
	return lease, err
}
