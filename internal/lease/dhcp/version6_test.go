package dhcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv6"
)

var router = netip.MustParseAddr("fe80::1")

func tlv(code uint16, parts ...string) string {
	return string(shorts(code)) + string(counted(strings.Join(parts, "")))
}

// message6 lays out a reply to the test node's transaction 0.
func message6(kind byte, options ...string) []byte {
	return slices.Concat([]byte{kind, 0, 0, 0}, []byte(tlv(1, "\x00\x02\x00\x00\x02\xc9\x00\x00\x02\xc9\x03\x00\xaa\x00\x11")+tlv(2, "server")+strings.Join(options, "")))
}

var everyOption6 = []string{
	tlv(3, strings.Repeat("\x00", 12), tlv(5, string(ip("2001:db8::17")), "\x00\x00\x00\x1e\x00\x00\x00\x1e")),
	tlv(59, "http://[2001:db8::1]/boot"), tlv(60, "\x00\x01a\x00\x03b=c"), tlv(23, string(ip("2001:db8::35"))),
	tlv(24, "\x07example\x00"), tlv(39, "\x00\x02n1\x07example\x00"), tlv(56, tlv(1, string(ip("2001:db8::7b")))),
}

// advertise lays out a router advertisement.
func advertise(lifetime byte, options ...string) []byte {
	return append([]byte{advertisement, 7: lifetime, 15: 0}, strings.Join(options, "")...)
}

func onLink(prefix string, bits byte) string {
	return string([]byte{raPrefix, 4, bits, raOnLink, 7: 60, 15: 0}) + string(ip(prefix))
}

// serving6 answers each message that answers lists.
func serving6(answers map[dhcpv6.MessageType][]byte) *network {
	return &network{serve: func(d datagram) []datagram {
		reply := slices.Clone(answers[dhcpv6.MessageType(d.data[0])])
		if reply == nil {
			return nil
		}
		copy(reply[1:4], d.data[1:])
		return []datagram{{data: reply, peer: netip.AddrPortFrom(router, serverPort6)}}
	}}
}

func TestDHCPv6(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reply := message6(7, everyOption6...)
		n := serving6(map[dhcpv6.MessageType][]byte{1: message6(2, everyOption6...), 3: reply, 5: reply})
		cfg := n.config()
		cfg.IPv6 = true
		l := mustAcquire(t, cfg)
		const want = "{2001:db8::17/64 [] 0 [2001:db8::35] [example]} http://[2001:db8::1]/boot [a b=c] n1 example [2001:db8::7b] 30s\n"
		if got := fmt.Sprintln(l.Settings, l.File, l.BootParams, l.HostName, l.Domain, l.NTP, l.Duration); got != want {
			t.Errorf("got  %swant %s", got, want)
		}
		if _, err := Keep(within(t, 2*time.Minute), cfg, l); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("renewing: %v", err)
		}
		for _, d := range n.sent {
			m, err := dhcpv6.MessageFromBytes(d.data)
			if err != nil {
				t.Fatal(err)
			}
			if !m.IsOptionRequested(dhcpv6.OptionBootfileURL) || !bytes.Equal(m.Options.ClientID().ToBytes(), cfg.Identity.DUID()) ||
				string(m.Options.UserClasses()[0]) != "iPXE" || (m.Options.ServerID() == nil) != (m.MessageType == dhcpv6.MessageTypeSolicit) {
				t.Errorf("sent %s", m.Summary())
			}
		}
	})
}

func TestRequest6IsANewExchange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := serving6(map[dhcpv6.MessageType][]byte{1: message6(2, everyOption6...), 3: message6(7, everyOption6...)})
		serve, start := n.serve, time.Now()
		n.serve = func(d datagram) []datagram {
			if time.Since(start) < time.Second {
				return nil
			}
			return serve(d)
		}
		cfg := n.config()
		cfg.IPv6 = true
		mustAcquire(t, cfg)
		at := slices.IndexFunc(n.sent, func(d datagram) bool { return d.data[0] == byte(dhcpv6.MessageTypeRequest) })
		solicit, solicitErr := dhcpv6.MessageFromBytes(n.sent[at-1].data)
		request, err := dhcpv6.MessageFromBytes(n.sent[at].data)
		if err = errors.Join(solicitErr, err); err != nil {
			t.Fatal(err)
		}
		if request.TransactionID == solicit.TransactionID || request.Options.ElapsedTime() != 0 ||
			solicit.Options.ElapsedTime() < time.Second || !solicit.IsOptionRequested(dhcpv6.OptionSolMaxRT) {
			t.Errorf("sent %s\nand %s", solicit.Summary(), request.Summary())
		}
	})
}

func TestNoLease6SaysWhy(t *testing.T) {
	for want, reply := range map[string][]byte{
		"fe80::1 has no address for this node (pool is empty)": message6(2, tlv(13, "\x00\x02pool is empty")),
		"fe80::1 has no address for this node (none)":          message6(2, tlv(3, strings.Repeat("\x00", 12), tlv(13, "\x00\x02none"))),
		"its address option is cut off":                        message6(2, tlv(3, "short")),
		"an option is cut off":                                 message6(2, "\x00\x03\x00\x40"),
		"it has message type 9":                                message6(9),
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := serving6(map[dhcpv6.MessageType][]byte{1: reply}).config()
			cfg.IPv6 = true
			if _, err := Acquire(within(t, time.Minute), cfg); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestAdvertisement(t *testing.T) {
	for want, b := range map[string][]byte{
		"true {2001:db8::17/48 [{::/0 fe80::1}] 2044 [] []}":            advertise(60, onLink("2001:db8::", 48), "\x05\x01\x00\x00\x00\x00\x07\xfc"),
		"true {2001:db8::17/128 [{::/0 fe80::1}] 0 [] []}":              advertise(60),
		"true {2001:db8::17/64 [{2001:db8:1::/64 invalid IP}] 0 [] []}": advertise(0, onLink("2001:db8:1::", 64)),
		"true {2001:db8::17/64 [{2001:db8::/32 fe80::1}] 0 [] []}":      advertise(0, "\x18\x02\x20\x00\x00\x00\x00\x3c\x20\x01\x0d\xb8\x00\x00\x00\x00"),
		"false {2001:db8::17/64 [] 0 [] []}":                            advertise(60, "\x03\x00\x00\x00\x00\x00\x00\x00"),
	} {
		var l Lease
		l.Addr = netip.MustParsePrefix("2001:db8::17/64")
		a := parseAdvert(b, router)
		if a != nil {
			a.complete(&l.Settings)
		}
		if got := fmt.Sprint(a != nil, l.Settings); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzAdvertisement(f *testing.F) {
	f.Add(advertise(60, onLink("2001:db8::", 48), onLink("2001:db8:1::", 64)))
	f.Add(statelessAdvert(raOther))
	f.Fuzz(func(t *testing.T, b []byte) {
		var l Lease
		held := netip.MustParsePrefix("2001:db8::17/64")
		l.Addr = held
		a := parseAdvert(b, router)
		if a != nil {
			a.complete(&l.Settings)
		}
		if p := a.autonomous(); p.IsValid() && (p.Bits() != 64 || !p.Addr().IsGlobalUnicast()) {
			t.Errorf("addresses are to be made in %v", p)
		}
		if !l.Addr.IsValid() || l.Addr.Addr() != held.Addr() {
			t.Errorf("the address became %v", l.Addr)
		}
	})
}
