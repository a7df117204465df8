package dhcp

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv6"

	"github.com/ibboot/ibboot/internal/linux/netif"
)

func prefixOption(prefix string, bits, flags, valid, preferred byte) string {
	return string([]byte{raPrefix, 4, bits, flags, 7: valid, 11: preferred, 15: 0}) + string(ip(prefix))
}

// statelessAdvert has a prefix to make addresses in, a name server and a domain.
func statelessAdvert(flags byte) []byte {
	b := advertise(60, prefixOption("2001:db8::", 64, raOnLink|raAutonomous, 60, 60),
		string([]byte{raDNS, 3, 7: 60})+string(ip("2001:db8::53")), string([]byte{raSearch, 2, 7: 60})+"\x03lab\x00\x00\x00\x00")
	b[5] = flags
	return b
}

type answers6 = map[dhcpv6.MessageType][]byte

var (
	information = message6(7, everyOption6[1:]...)
	noAddresses = message6(2, tlv(13, "\x00\x02none"))
)

const informationRequest = dhcpv6.MessageTypeInformationRequest

func stateless(flags byte, answers answers6) (*network, Config) {
	n := serving6(answers)
	n.router, n.own, n.dad = func() []byte { return statelessAdvert(flags) }, netip.MustParsePrefix("2001:db8::a/64"), 2*time.Second
	cfg := n.config()
	cfg.IPv6 = true
	return n, cfg
}

func TestAnAddressFromARouterGetsItsSettingsFromAServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, cfg := stateless(raOther, answers6{1: noAddresses, informationRequest: information})
		cfg.Unanswered = func(s Status) {
			if s.Problem != "" || s.Elapsed > time.Second {
				t.Errorf("it complains: %v", s)
			}
		}
		l := mustAcquire(t, cfg)
		const want = "{2001:db8::a/64 [{::/0 fe80::1}] 0 [2001:db8::35 2001:db8::53] [example lab]} http://[2001:db8::1]/boot true 0s\n"
		if got := fmt.Sprintln(l.Settings, l.File, l.Autoconfigured, l.Duration); got != want || time.Since(n.began) > n.dad+2*time.Second {
			t.Errorf("after %v:\ngot  %swant %s", time.Since(n.began), got, want)
		}
		for _, d := range n.sent {
			m, err := dhcpv6.MessageFromBytes(d.data)
			if err != nil {
				t.Fatal(err)
			}
			if m.MessageType == informationRequest && (m.Options.OneIANA() != nil || !m.IsOptionRequested(dhcpv6.OptionInfMaxRT) || d.delay < n.dad) {
				t.Errorf("after %v it sent %s", d.delay, m.Summary())
			}
		}
	})
}

func TestALeaseIsPreferredToARoutersPrefix(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, cfg := stateless(0, answers6{1: message6(2, everyOption6...), 3: message6(7, everyOption6...), informationRequest: information})
		serve, informed := n.serve, false
		n.serve = func(d datagram) []datagram { // every solicit is lost until then
			if informed = informed || d.data[0] == byte(informationRequest); !informed {
				return nil
			}
			return serve(d)
		}
		n.dad = 0
		if l := mustAcquire(t, cfg); l.Autoconfigured || l.Addr.String() != "2001:db8::17/64" {
			t.Errorf("got %v", l)
		}
	})
}

func TestARouterIsEnoughIfTheBootFileIsKnown(t *testing.T) {
	for flags, within := range map[byte]time.Duration{0: 4 * time.Second, raOther: 9 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			n, cfg := stateless(flags, nil)
			cfg.AnyOffer = true
			if l := mustAcquire(t, cfg); !l.Autoconfigured || fmt.Sprint(l.Addr, l.DNS) != "2001:db8::a/64 [2001:db8::53]" || time.Since(n.began) > within {
				t.Errorf("flags %#x: got %v after %v", flags, l.Settings, time.Since(n.began))
			}
		})
	}
}

func TestWhyARoutersPrefixIsNotEnough(t *testing.T) {
	for want, c := range map[string]struct {
		flags   byte
		answers answers6
		dad     time.Duration
	}{
		"fe80::1 has no address for this node (none)":     {raManaged, answers6{1: noAddresses, informationRequest: information}, 0},
		"gives addresses, but no DHCPv6 server answers":   {raOther, nil, 0},
		"fe80::1 has no settings for this node (go away)": {raOther, answers6{informationRequest: message6(7, tlv(13, "\x00\x01go away"))}, 0},
		"in 2001:db8::/64, but ib0 has made none":         {raOther, answers6{informationRequest: information}, time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			n, cfg := stateless(c.flags, c.answers)
			n.dad = c.dad
			if l, err := Acquire(within(t, time.Minute), cfg); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, %v; want %q", l, err, want)
			}
		})
	}
}

func TestAHeldLeaseIsNotReplacedByARoutersPrefix(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, cfg := stateless(0, answers6{informationRequest: information})
		var log string
		cfg.Logf = func(format string, args ...any) { log += fmt.Sprintf(format, args...) }
		claim := Claim{Addr: netip.MustParsePrefix("2001:db8::17/64"), Identity: cfg.Identity}
		err := claim.Hold(within(t, time.Minute), cfg, func(netip.Addr) (netif.Interface, error) { return cfg.Interface, nil })
		if !errors.Is(err, context.DeadlineExceeded) || !strings.HasPrefix(log, "no server renews") {
			t.Errorf("got %v, after: %s", err, log)
		}
	})
}

func TestWhichPrefixesGiveAddresses(t *testing.T) {
	good := prefixOption("2001:db8:1::", 64, raAutonomous, 60, 30)
	for name, bad := range map[string]string{
		"not autonomous": prefixOption("2001:db8::", 64, raOnLink, 60, 60), "too long": prefixOption("2001:db8::", 80, raAutonomous, 60, 60),
		"deprecated": prefixOption("2001:db8::", 64, raAutonomous, 60, 0), "preferred for longer than valid": prefixOption("2001:db8::", 64, raAutonomous, 30, 60),
		"link-local": prefixOption("fe80::", 64, raAutonomous, 60, 60),
	} {
		if got := parseAdvert(advertise(60, bad, good), router).autonomous(); got.String() != "2001:db8:1::/64" {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestSilenceToDHCPIsToldFromAnIPv6Network(t *testing.T) {
	for _, hasRouter := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			n := serving()
			if hasRouter {
				n.router = func() []byte { return statelessAdvert(raManaged) }
			}
			cfg := n.config()
			cfg.Unanswered = func(s Status) {
				if s.Elapsed < probeAfter && n.solicited > 0 {
					t.Errorf("routers were asked after %v", s.Elapsed)
				}
			}
			_, err := Acquire(within(t, time.Hour), cfg)
			if silence, ok := errors.AsType[*NoLeaseError](err); !ok || silence.RouterOnly != hasRouter || n.solicited > solicitations {
				t.Errorf("after %d solicitations: %v", n.solicited, err)
			}
		})
	}
}
