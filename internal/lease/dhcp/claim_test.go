package dhcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/ibboot/ibboot/internal/linux/netif"
)

// holdFor takes a 30 s lease, passes its claim on as the hand-over does, and holds it against later.
func holdFor(t *testing.T, d time.Duration, inUse func(time.Duration) bool, later func(datagram) []datagram) (n *network, log string) {
	n = serving(headServer())
	cfg := n.config()
	cfg.UserClass = "mine"
	var claim Claim
	data, err := json.Marshal(mustAcquire(t, cfg).Claim(cfg))
	if err := errors.Join(err, json.Unmarshal(data, &claim)); err != nil {
		t.Fatal(err)
	}
	n.serve, n.sent = later, nil
	cfg = Config{listen: cfg.listen, Logf: func(format string, args ...any) { log += fmt.Sprintf(format+"\n", args...) }}
	err = claim.Hold(within(t, d), cfg, func(a netip.Addr) (netif.Interface, error) {
		if a != node || !inUse(time.Since(n.began)) {
			return netif.Interface{}, ErrNotInUse
		}
		return netif.Interface{Name: "ib0"}, nil
	})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the hold ended with %v", err)
	}
	return n, log
}

func always(time.Duration) bool { return true }

func TestAHeldLeaseNeverRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, log := holdFor(t, 10*time.Minute, always, headServer().serve)
		if len(n.sent) < 39 || log != "" {
			t.Fatalf("after %d renewals:\n%s", len(n.sent), log)
		}
		var last time.Duration
		for _, d := range n.sent {
			m := read4(d)
			if d.delay-last > 15*time.Second || m.ClientIPAddr.String() != node.String() || m.ClientHWAddr.String() != "00:02:c9:aa:00:11" ||
				string(m.Options[dhcpv4.OptionUserClassInformation.Code()]) != "mine" {
				t.Fatalf("after %v:\n%s", d.delay-last, m.Summary())
			}
			last = d.delay
		}
	})
}

func TestOnlyAnAddressInUseIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, log := holdFor(t, time.Hour, func(at time.Duration) bool { return at > 5*time.Second && at < time.Minute }, headServer().serve)
		if len(n.sent) == 0 || n.sent[0].delay < 5*time.Second || n.sent[len(n.sent)-1].delay > time.Minute || log != "" {
			t.Errorf("%d renewals were sent\n%s", len(n.sent), log)
		}
	})
}

func TestAHeldLeaseOutlastsItsServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, log := holdFor(t, time.Hour, always, func(d datagram) []datagram {
			if d.delay < 30*time.Minute {
				return nil
			}
			return headServer().serve(d)
		})
		want := "no server renews the lease on 192.0.2.17, which may run out: none answers; check that the DHCP server runs, and knows " + n.config().Identity.String() + "\n"
		if last := n.sent[len(n.sent)-1]; last.peer.Addr() != head || last.delay < 59*time.Minute || log != want {
			t.Errorf("the last message went to %v at %v\n%s", last.peer, last.delay, log)
		}
	})
}

func TestAHeldLeaseSaysWhyItIsNotRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, log := holdFor(t, time.Hour, always, func(d datagram) []datagram {
			if isDiscover(d) {
				return nil
			}
			return headServer().refuse(d, "wrong network")
		})
		if strings.Count(log, "\n") != 1 || !strings.Contains(log, "may run out: 192.0.2.1 refused to renew it (wrong network); check ") {
			t.Errorf("it said:\n%s", log)
		}
	})
}

func TestAnotherAddressIsReportedAndGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		moved := server{addr: head, gives: other}
		n, log := holdFor(t, 500*time.Millisecond, always, moved.serve)
		if last := read4(n.sent[len(n.sent)-1]); last.MessageType() != dhcpv4.MessageTypeRelease || !strings.Contains(log, "now gives this node 192.0.2.2") {
			t.Errorf("the last message is a %v\n%s", last.MessageType(), log)
		}
	})
}

func TestFirstOfferAsksAsAPlainClient(t *testing.T) {
	for _, gives := range []netip.Addr{node, {}} {
		synctest.Test(t, func(t *testing.T) {
			n := serving(server{addr: head, gives: gives})
			cfg := n.config()
			cfg.Plain, cfg.Identity.Scheme, cfg.Prefer = true, RFC4390, node
			if offer, err := FirstOffer(within(t, 4*time.Second), cfg); offer != gives || err != nil {
				t.Errorf("got %v, %v; want %v", offer, err, gives)
			}
			for _, d := range n.sent {
				if m := read4(d); m.MessageType() != dhcpv4.MessageTypeDiscover || len(m.ClientHWAddr) != 0 || len(m.Options) != 3 {
					t.Errorf("it sent\n%s", m.Summary())
				}
			}
		})
	}
}
