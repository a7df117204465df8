package dhcp

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/ibboot/ibboot/internal/linux/netif"
)

const testGUID = 0x0002c90300aa0011

var (
	head  = netip.MustParseAddr("192.0.2.1")
	other = netip.MustParseAddr("192.0.2.2")
	node  = netip.MustParseAddr("192.0.2.17")
)

// A datagram is one on its way, in either direction.
type datagram struct {
	data  []byte
	peer  netip.AddrPort
	delay time.Duration // from the server; or, once sent, since the test began
}

// A network stands in for the kernel and the servers, on synctest's clock.
type network struct {
	serve func(datagram) []datagram
	fail  error // of every send
	// router, if set, answers router solicitations. The kernel has the address own
	// from so long after the first answer.
	router     func() []byte
	own        netip.Prefix
	dad        time.Duration
	advertised time.Time
	solicited  int

	began time.Time
	sent  []datagram
}

func (n *network) config() Config {
	n.began = time.Now()
	return Config{
		Interface: netif.Interface{Name: "ib0"},
		Identity:  InfiniBand(testGUID, "", nil),
		addrs: func(string) ([]netip.Prefix, error) {
			if n.advertised.IsZero() || time.Since(n.advertised) < n.dad {
				return nil, nil
			}
			return []netip.Prefix{netip.MustParsePrefix("fe80::17/64"), n.own}, nil
		},
		listen: func(e endpoint) (socket, error) {
			return &fakeSocket{network: n, forRouters: e.router, inbox: make(chan datagram, 1024), closed: make(chan struct{})}, nil
		},
	}
}

type fakeSocket struct {
	*network
	forRouters bool
	inbox      chan datagram
	closed     chan struct{}
	deadline   time.Time
}

func (s *fakeSocket) send(b []byte, to netip.AddrPort) error {
	if s.fail != nil {
		return s.fail
	}
	if s.forRouters {
		if s.solicited++; s.router != nil {
			s.inbox <- datagram{data: s.router(), peer: netip.AddrPortFrom(router, 0)}
			s.advertised = cmp.Or(s.advertised, time.Now())
		}
		return nil
	}
	d := datagram{b, to, time.Since(s.began)}
	s.sent = append(s.sent, d)
	for _, reply := range s.serve(d) {
		if reply.delay == 0 {
			s.inbox <- reply
		} else {
			time.AfterFunc(reply.delay, func() { s.inbox <- reply })
		}
	}
	return nil
}

func (s *fakeSocket) receive(b []byte) (int, netip.Addr, error) {
	select {
	case d := <-s.inbox:
		return copy(b, d.data), d.peer.Addr(), nil
	case <-s.closed:
		return 0, netip.Addr{}, os.ErrClosed
	case <-time.After(time.Until(s.deadline)):
		return 0, netip.Addr{}, os.ErrDeadlineExceeded
	}
}

func (s *fakeSocket) others() int                       { return 0 }
func (s *fakeSocket) SetReadDeadline(t time.Time) error { s.deadline = t; return nil }
func (s *fakeSocket) Close() error                      { close(s.closed); return nil }

// A server answers every DHCP request in the same way.
type server struct {
	addr    netip.Addr
	gives   netip.Addr // nothing, for a proxy
	file    string
	options dhcpv4.Options
	delay   time.Duration
}

func headServer() server { return server{addr: head, gives: node, file: "boot.ipxe"} }

func (s server) reply(request *dhcpv4.DHCPv4, kind dhcpv4.MessageType) *dhcpv4.DHCPv4 {
	m := &dhcpv4.DHCPv4{
		OpCode: dhcpv4.OpcodeBootReply, HWType: request.HWType, ClientHWAddr: request.ClientHWAddr,
		TransactionID: request.TransactionID, YourIPAddr: s.gives.AsSlice(), BootFileName: s.file,
		Options: dhcpv4.Options{
			dhcpv4.OptionDHCPMessageType.Code(): {byte(kind)}, dhcpv4.OptionServerIdentifier.Code(): s.addr.AsSlice(),
			dhcpv4.OptionSubnetMask.Code(): {255, 255, 255, 0}, dhcpv4.OptionIPAddressLeaseTime.Code(): {0, 0, 0, 30},
		},
	}
	for code, value := range s.options {
		m.Options[code] = value
	}
	return m
}

func (s server) say(m *dhcpv4.DHCPv4) []datagram {
	return []datagram{{m.ToBytes(), netip.AddrPortFrom(s.addr, serverPort4), s.delay}}
}

func (s server) serve(d datagram) []datagram {
	request := read4(d)
	chosen := request.Options[dhcpv4.OptionServerIdentifier.Code()]
	switch {
	case d.peer.Addr() != broadcast && d.peer.Addr() != s.addr:
	case request.MessageType() == dhcpv4.MessageTypeDiscover:
		return s.say(s.reply(request, dhcpv4.MessageTypeOffer))
	case chosen == nil || bytes.Equal(chosen, s.addr.AsSlice()):
		return s.say(s.reply(request, dhcpv4.MessageTypeAck))
	}
	return nil
}

func (s server) refuse(d datagram, message string) []datagram {
	s.gives, s.options = netip.Addr{}, dhcpv4.Options{dhcpv4.OptionMessage.Code(): []byte(message)}
	return s.say(s.reply(read4(d), dhcpv4.MessageTypeNak))
}

func serving(servers ...server) *network {
	return &network{serve: func(d datagram) (replies []datagram) {
		for _, s := range servers {
			replies = slices.Concat(replies, s.serve(d))
		}
		return replies
	}}
}

func read4(d datagram) *dhcpv4.DHCPv4 {
	m, err := dhcpv4.FromBytes(d.data)
	if err != nil {
		panic(err)
	}
	return m
}

func isDiscover(d datagram) bool { return read4(d).MessageType() == dhcpv4.MessageTypeDiscover }

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func mustAcquire(t *testing.T, cfg Config) *Lease {
	t.Helper()
	lease, err := Acquire(within(t, time.Hour), cfg)
	if err != nil {
		t.Fatal(err)
	}
	return lease
}

func ip(s string) []byte { return netip.MustParseAddr(s).AsSlice() }

func mac(s string) net.HardwareAddr {
	addr, err := net.ParseMAC(s)
	if err != nil {
		panic(err)
	}
	return addr
}
