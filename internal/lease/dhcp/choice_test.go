package dhcp

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv6"
)

// fickle serves as s does, but refuses the requests for its offer, or ignores them.
func fickle(s server, silent bool) func(datagram) []datagram {
	return func(d datagram) []datagram {
		replies := s.serve(d)
		switch {
		case isDiscover(d) || replies == nil:
			return replies
		case silent:
			return nil
		}
		return s.refuse(d, "")
	}
}

func TestAServerThatGoesBackOnItsOfferIsPassedOver(t *testing.T) {
	for _, c := range []struct {
		silent, anyOffer bool
		fickle           int
		delay, within    time.Duration
	}{
		{fickle: 1, delay: 20 * time.Millisecond, within: time.Second},
		{fickle: 1, delay: 20 * time.Millisecond, within: time.Second, anyOffer: true},
		{fickle: 1, delay: 20 * time.Millisecond, within: requestFor + time.Second, silent: true},
		{fickle: 3, delay: 20 * time.Millisecond, within: 3 * time.Second},
		{fickle: 1, delay: 3 * time.Second, within: 17 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			good := headServer()
			good.delay = c.delay
			n := &network{serve: func(d datagram) (replies []datagram) {
				for i := range c.fickle {
					bad := server{addr: netip.AddrFrom4([4]byte{192, 0, 2, byte(2 + i)}), gives: node.Next(), file: "old.0"}
					replies = append(replies, fickle(bad, c.silent)(d)...)
				}
				return append(replies, good.serve(d)...)
			}}
			cfg := n.config()
			cfg.AnyOffer, cfg.Failures = c.anyOffer, Failures{}
			if l := mustAcquire(t, cfg); l.Server != head || l.File != good.file || time.Since(n.began) > c.within {
				t.Errorf("%+v: got %v and %q after %v", c, l, l.File, time.Since(n.began))
			}
			again := time.Now()
			if mustAcquire(t, cfg); time.Since(again) != 2*c.delay {
				t.Errorf("%+v: asking again took %v", c, time.Since(again))
			}
		})
	}
}

func TestOneRefusalDoesNotSendANodeToAStrayPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, refused := server{addr: other, gives: node.Next()}, false
		n := &network{serve: func(d datagram) []datagram {
			if !isDiscover(d) && !refused {
				refused = true
				return headServer().refuse(d, "")
			}
			return append(pool.serve(d), headServer().serve(d)...)
		}}
		if l := mustAcquire(t, n.config()); l.Server != head || time.Since(n.began) > 2*time.Second {
			t.Errorf("got %v after %v", l, time.Since(n.began))
		}
	})
}

func TestAServer6ThatGoesBackOnItsOfferIsPassedOver(t *testing.T) {
	for _, silent := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			// Both servers are behind one relay, and differ only in their id.
			renamed := func(b []byte) []byte { return bytes.Replace(b, []byte("server"), []byte("fickle"), 1) }
			good := serving6(map[dhcpv6.MessageType][]byte{1: message6(2, everyOption6...), 3: message6(7, everyOption6...)})
			answers := map[dhcpv6.MessageType][]byte{1: renamed(message6(2, everyOption6...))}
			if !silent {
				answers[3] = renamed(message6(7, tlv(13, "\x00\x02no")))
			}
			bad := serving6(answers)
			n := &network{serve: func(d datagram) []datagram {
				if bytes.Contains(d.data, []byte("fickle")) {
					return bad.serve(d)
				}
				return slices.Concat(bad.serve(d), good.serve(d))
			}}
			cfg := n.config()
			cfg.IPv6 = true
			if l := mustAcquire(t, cfg); l.serverKey() != "server" || time.Since(n.began) > 2*requestFor {
				t.Errorf("silent %v: got a lease from %q after %v", silent, l.serverKey(), time.Since(n.began))
			}
		})
	}
}

func TestTextOptionsMayEndInNUL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		texts := map[uint8]string{12: "n1", 15: "example", 17: "/root", 66: "head", 67: "boot", 209: "config", 210: "/tftp/"}
		s := server{addr: head, gives: node, options: dhcpv4.Options{119: []byte("\x01a\x00\x00"), 128: {1, 0}}}
		for code, text := range texts {
			s.options[code] = []byte(text + "\x00\x00")
		}
		l := mustAcquire(t, serving(s).config())
		const want = `["n1" "example" ["a"] "head" "boot" "\x01\x00"]`
		if got := fmt.Sprintf("%q", []any{l.HostName, l.Domain, l.Search, l.NextServer, l.File, l.Options[128]}); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		for code, text := range texts {
			if got := string(l.Options[int(code)]); got != text {
				t.Errorf("scripts see option %d as %q", code, got)
			}
		}
	})
	l := Lease{Reply: Reply{Options: map[int][]byte{59: []byte("tftp://a/b\x00"), 60: counted("c\x00")}}}
	if l.configure6(t.Errorf); l.File != "tftp://a/b" || !slices.Equal(l.BootParams, []string{"c"}) {
		t.Errorf("DHCPv6 gives %q and %q", l.File, l.BootParams)
	}
}

func TestFeaturesAreThoseThatSitesTest(t *testing.T) {
	for arch, c := range map[uint16]struct{ has, lacks []uint8 }{
		ArchBIOS:  {[]uint8{17, 19, 20, 24, 33, 34, 35, 39, 41, 177, 235}, []uint8{36}},
		ArchARM64: {[]uint8{17, 19, 20, 36, 39, 41, 177, 235}, []uint8{33}},
	} {
		listed := (&Reply{Options: map[int][]byte{175: Config{Arch: arch}.features()}}).inner(optIPXE)
		for _, code := range slices.Concat(c.has, c.lacks) {
			if got := listed[code] != nil; got != slices.Contains(c.has, code) {
				t.Errorf("architecture %d lists feature %d: %v", arch, code, got)
			}
		}
	}
}
