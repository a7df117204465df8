package dhcp

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// keepFor takes a 30 s lease from the head, and then keeps it against later.
func keepFor(t *testing.T, d time.Duration, later func(datagram) []datagram) (*network, *Lease, error) {
	n := serving(headServer())
	cfg := n.config()
	lease := mustAcquire(t, cfg)
	n.serve, n.sent = later, nil
	next, err := Keep(within(t, d), cfg, lease)
	return n, next, err
}

func TestShortLeaseOutlastsALongDownload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, _, err := keepFor(t, 10*time.Minute, headServer().serve)
		if !errors.Is(err, context.DeadlineExceeded) || len(n.sent) < 39 {
			t.Fatalf("after %d renewals: %v", len(n.sent), err)
		}
		var last time.Duration
		for _, d := range n.sent {
			m, gap := read4(d), d.delay-last
			if gap < 13*time.Second || gap > 15*time.Second || d.peer.Addr() != head ||
				m.ClientIPAddr.String() != node.String() || m.Options[dhcpv4.OptionServerIdentifier.Code()] != nil || m.Options[dhcpv4.OptionRequestedIPAddress.Code()] != nil {
				t.Fatalf("after %v, to %v:\n%s", gap, d.peer, m.Summary())
			}
			last = d.delay
		}
	})
}

func TestAnotherServerTakesOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, _, err := keepFor(t, 2*time.Minute, server{addr: other, gives: node}.serve)
		if last := n.sent[len(n.sent)-1]; !errors.Is(err, context.DeadlineExceeded) || last.peer.Addr() != other {
			t.Errorf("the last renewal went to %v: %v", last.peer, err)
		}
	})
}

func TestLostLease(t *testing.T) {
	for want, later := range map[string]func(datagram) []datagram{
		"it ran out after 30s":                    serving().serve,
		"192.0.2.1 refused to renew it (go away)": func(d datagram) []datagram { return headServer().refuse(d, "go away") },
		"no server renewed it":                    func(d datagram) []datagram { return server{addr: other}.refuse(d, "not mine") },
	} {
		synctest.Test(t, func(t *testing.T) {
			n, _, err := keepFor(t, time.Hour, later)
			if !errors.Is(err, ErrLost) || !strings.Contains(err.Error(), want) || time.Since(n.began) > 30*time.Second {
				t.Errorf("after %v got %v, want %q", time.Since(n.began), err, want)
			}
		})
	}
}

func TestRenewalChangesTheAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, next, err := keepFor(t, time.Hour, server{addr: head, gives: other}.serve)
		if err != nil || next.Addr != netip.PrefixFrom(other, 24) {
			t.Errorf("got %v, %v", next, err)
		}
	})
}

func TestLeaseTimesAreInOrder(t *testing.T) {
	times := []uint32{0, 1, 2, 15, 30, 31, 3600, 1 << 31, 1<<32 - 2}
	for _, valid := range times {
		for _, renew := range times {
			for _, rebind := range times {
				var l Lease
				if l.setTimes(valid, renew, rebind); l.renew < time.Second || l.rebind < l.renew || l.Duration <= l.rebind {
					t.Errorf("%d, %d, %d became %v, %v, %v", valid, renew, rebind, l.Duration, l.renew, l.rebind)
				}
			}
		}
	}
}
