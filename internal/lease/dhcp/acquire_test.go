package dhcp

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
)

func TestEveryMessageSaysWhoAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := serving(headServer())
		cfg := n.config()
		cfg.UUID = [16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
		if lease := mustAcquire(t, cfg); lease.String() != "192.0.2.17/24 from 192.0.2.1 for 30s" {
			t.Errorf("got %v", lease)
		}
		if len(n.sent) != 2 || time.Since(n.began) != 0 {
			t.Fatalf("took %d messages and %v", len(n.sent), time.Since(n.began))
		}
		for _, d := range n.sent {
			m := read4(d)
			if m.HWType != 1 || m.ClientHWAddr.String() != "00:02:c9:aa:00:11" || !m.IsBroadcast() || d.peer.String() != "255.255.255.255:67" {
				t.Errorf("sent to %v:\n%s", d.peer, m.Summary())
			}
			for code, want := range map[uint8]string{
				60: "PXEClient:Arch:00000:UNDI:002001",
				61: "\xff\x00\x00\x00\x00\x00\x02\x00\x00\x02\xc9\x00\x00\x02\xc9\x03\x00\xaa\x00\x11",
				77: "iPXE",
				93: "\x00\x00",
				94: "\x01\x02\x01",
				97: "\x00\x03\x02\x01\x00\x05\x04\x07\x06\x08\x09\x0a\x0b\x0c\x0d\x0e\x0f",
			} {
				if got := string(m.Options[code]); got != want {
					t.Errorf("option %d is %q, want %q", code, got, want)
				}
			}
			if inner := (&Reply{Options: map[int][]byte{175: m.Options[175]}}).inner(dhcpv4.GenericOptionCode(175)); inner[19] == nil || inner[24] == nil {
				t.Errorf("option 175 lacks HTTP or bzImage: %x", m.Options[175])
			}
		}
		if m := read4(n.sent[1]); !bytes.Equal(m.Options[50], node.AsSlice()) || !bytes.Equal(m.Options[54], head.AsSlice()) {
			t.Errorf("the request is\n%s", m.Summary())
		}
	})
}

func TestOverrides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := serving(headServer())
		cfg := n.config()
		cfg.Identity, cfg.UserClass, cfg.Arch, cfg.Prefer = InfiniBand(testGUID, MAC, mac("02:00:00:00:00:07")), "xNBA", ArchARM64, node
		mustAcquire(t, cfg)
		m := read4(n.sent[0])
		if m.ClientHWAddr.String() != "02:00:00:00:00:07" || colons(m.Options[61]) != "01:02:00:00:00:00:07" || string(m.Options[77]) != "xNBA" ||
			string(m.Options[60]) != "PXEClient:Arch:00011:UNDI:003010" || !bytes.Equal(m.Options[50], node.AsSlice()) {
			t.Errorf("sent\n%s", m.Summary())
		}
	})
}

func TestChoiceAmongOffers(t *testing.T) {
	pool := server{addr: other, gives: netip.MustParseAddr("192.0.2.200")}
	slow := headServer()
	slow.delay = 3 * time.Second
	slowPool := pool
	slowPool.delay = slow.delay
	proxy := server{addr: head, file: "proxy.ipxe", options: dhcpv4.Options{dhcpv4.OptionClassIdentifier.Code(): []byte(pxeClient)}}
	lateProxy := proxy
	lateProxy.delay = time.Second
	for name, c := range map[string]struct {
		servers  []server
		anyOffer bool
		from     netip.Addr
		file     string
		took     time.Duration
	}{
		"a boot file wins over an earlier pool": {[]server{pool, slow}, false, head, "boot.ipxe", 6 * time.Second},
		"a pool alone will do":                  {[]server{pool}, false, other, "", betterOfferWait},
		"no wait when the file is known":        {[]server{pool, slow}, true, other, "", 0},
		"a proxy before the pool":               {[]server{proxy, pool}, false, other, "proxy.ipxe", 0},
		"a proxy before a slow pool":            {[]server{proxy, slowPool}, false, other, "proxy.ipxe", 6 * time.Second},
		"a proxy after the pool":                {[]server{pool, lateProxy}, false, other, "proxy.ipxe", time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := serving(c.servers...)
				cfg := n.config()
				cfg.AnyOffer = c.anyOffer
				cfg.Unanswered = func(s Status) {
					if s.Problem != "" || s.Elapsed > slow.delay {
						t.Errorf("a false alarm: %v", s)
					}
				}
				lease := mustAcquire(t, cfg)
				if file, _ := lease.Boot(); lease.Server != c.from || file != c.file || time.Since(n.began) != c.took {
					t.Errorf("got %v and %q after %v", lease, file, time.Since(n.began))
				}
			})
		})
	}
}

func TestOtherNodesOffersAreIgnored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		decoy := server{addr: head, gives: other, file: "wrong"}
		n := &network{serve: func(d datagram) (replies []datagram) {
			for i := range 600 {
				m := decoy.reply(read4(d), dhcpv4.MessageTypeAck)
				switch i % 3 { // the last two drew the same transaction id
				case 0:
					m.TransactionID[i%4] ^= 1
				case 1:
					m.ClientHWAddr = mac("00:02:c9:aa:00:12")
				case 2:
					m.ClientHWAddr, m.Options[dhcpv4.OptionClientIdentifier.Code()] = nil, InfiniBand(testGUID+1, RFC4390, nil).ID
				}
				replies = append(replies, decoy.say(m)...)
			}
			return append(replies, headServer().serve(d)...)
		}}
		if lease := mustAcquire(t, n.config()); lease.Addr.Addr() != node || lease.File != "boot.ipxe" {
			t.Errorf("got %v", lease)
		}
	})
}

func TestIdenticalNodesDrawDifferentIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // their clocks agree exactly
		const nodes = 200
		ids, waits := map[dhcpv4.TransactionID]bool{}, map[time.Duration]bool{}
		for i := range uint64(nodes) {
			n := serving()
			cfg := n.config()
			cfg.Identity = InfiniBand(testGUID+i, "", nil)
			if _, err := Acquire(within(t, eagerFirst+1), cfg); err == nil {
				t.Fatal("a lease from nobody")
			}
			ids[read4(n.sent[0]).TransactionID], waits[n.sent[1].delay] = true, true
		}
		if len(ids) < nodes-1 || len(waits) < nodes-2 {
			t.Errorf("%d nodes drew %d ids and %d delays", nodes, len(ids), len(waits))
		}
	})
}

func TestServerDownForTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const outage = 10 * time.Minute
		n := &network{serve: func(d datagram) []datagram {
			if d.delay < outage {
				return nil
			}
			return headServer().serve(d)
		}}
		cfg := n.config()
		var last Status
		cfg.Unanswered = func(s Status) { last = s }
		mustAcquire(t, cfg)
		if took := time.Since(n.began); took > outage+patientLimit || len(n.sent) > 115 {
			t.Errorf("took %v and %d messages", took, len(n.sent))
		}
		if last.Sent != len(n.sent)-2 || last.Elapsed < outage {
			t.Errorf("the last report was %q", last)
		}
	})
}

func TestLossAndDuplicates(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			n := &network{serve: func(d datagram) (replies []datagram) {
				for range random.IntN(3) {
					s := headServer()
					s.delay = time.Duration(random.IntN(3000)) * time.Millisecond
					replies = append(replies, s.serve(d)...)
				}
				return replies
			}}
			if lease := mustAcquire(t, n.config()); lease.Addr.Addr() != node || isDiscover(n.sent[len(n.sent)-1]) {
				t.Errorf("seed %d: got %v without its request", seed, lease)
			}
		})
	}
}

func TestNAKStartsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{serve: func(d datagram) []datagram {
			if !isDiscover(d) && d.delay < time.Minute {
				return headServer().refuse(d, "in use\x1b[2J")
			}
			return append(server{addr: other}.refuse(d, "not mine"), headServer().serve(d)...)
		}}
		cfg := n.config()
		var log []string
		cfg.Logf = func(_ string, args ...any) { log = append(log, args[0].(string)) }
		mustAcquire(t, cfg)
		const want = `192.0.2.1 offered 192.0.2.17 and then refused it (in use\x1b[2J)`
		// With the shortest pauses, a minute holds ten attempts of up to four messages.
		if all := strings.Join(log, "\n"); strings.Count(all, want) != 1 || len(n.sent) > 10*4 {
			t.Errorf("after %d messages the log is:\n%s", len(n.sent), all)
		}
	})
}

func TestNoLeaseSaysWhy(t *testing.T) {
	spoil := func(edit func(b []byte) []byte) *network {
		return &network{serve: func(d datagram) []datagram {
			replies := headServer().serve(d)
			replies[0].data = edit(replies[0].data)
			return replies
		}}
	}
	with := func(code uint8, value ...byte) *network {
		return serving(server{addr: head, gives: node, options: dhcpv4.Options{code: value}})
	}
	const malformed = "malformed DHCP reply from 192.0.2.1: "
	for want, n := range map[string]*network{
		"requests in 1m0s: context deadline exceeded":          serving(),
		"only the ProxyDHCP server 192.0.2.1 answers":          serving(server{addr: head, file: "x"}),
		"cannot send on ib0: network is down":                  {fail: unix.ENETDOWN},
		malformed + "it has 100 bytes":                         spoil(func(b []byte) []byte { return b[:100] }),
		malformed + "it lacks the magic cookie":                spoil(func(b []byte) []byte { b[cookieAt]++; return b }),
		malformed + "an option is cut off":                     spoil(func(b []byte) []byte { return b[:optionsAt+3] }),
		malformed + "it has message type 77":                   with(dhcpv4.OptionDHCPMessageType.Code(), 77),
		malformed + "ff00ff00 is not a subnet mask":            with(dhcpv4.OptionSubnetMask.Code(), 255, 0, 255, 0),
		malformed + "no host can have the address 127.0.0.1":   serving(server{addr: head, gives: netip.MustParseAddr("127.0.0.1")}),
		"192.0.2.1 offered 192.0.2.17 and then did not answer": with(dhcpv4.OptionDHCPMessageType.Code(), byte(dhcpv4.MessageTypeOffer)),
	} {
		synctest.Test(t, func(t *testing.T) {
			_, err := Acquire(within(t, time.Minute), n.config())
			if !errs.Has[*NoLeaseError](err) || !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestVanishedInterfaceEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{fail: unix.ENODEV}
		if _, err := Acquire(t.Context(), n.config()); !errors.Is(err, unix.ENODEV) {
			t.Errorf("got %v", err)
		}
	})
}

func TestGivingUpDoesNotDisplaceTheProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := serving()
		n.fail = errors.New("the queue is full")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		cfg := n.config()
		cfg.Unanswered = func(Status) {
			n.fail = errors.New("use of closed file")
			cancel()
		}
		if _, err := Acquire(ctx, cfg); err == nil || !strings.Contains(err.Error(), "the queue is full") {
			t.Errorf("got %v", err)
		}
	})
}
