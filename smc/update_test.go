package smc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/smc/internal/mad"
	"github.com/ibboot/ibboot/smc/internal/sched"
	"github.com/ibboot/ibboot/smc/internal/umad"
)

func TestUpdateAsksThePort(t *testing.T) {
	c, a := newClient(t, connectX, Config{})
	a.keys = [128]uint16{0x7fff, 2: 0x8000, 40: 0x8010, 127: 0x0020}
	got, qdr := update(t, c), Rate{4, "QDR", 40}
	want := Info{
		Port: got.Port, Source: SMP, State: Active, Physical: LinkUp,
		NodeGUID: 0x0002c90300aa0010, SystemGUID: 0x0002c90300aa0013, GID: netip.MustParseAddr("fe80::2:c903:aa:11"),
		LID: 0x11, SMLID: 1, PKeys: []PKey{0x7fff, 0x8010, 0x0020}, DefaultPKey: 0x7fff,
		Rate: qdr, EnabledRate: qdr, SupportedRate: qdr, MTU: 2048, SupportedMTU: 4096,
	}
	if !reflect.DeepEqual(got, want) || got.Degraded() {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
	if n := c.Counters(); n != (Counters{Sent: 7, Received: 7}) {
		t.Errorf("the counters are %+v", n)
	}
	encoded, err := json.Marshal(got)
	shown := fmt.Sprintf("%s %#v", encoded, got)
	if err != nil || strings.Contains(shown, fmt.Sprintf("%x", testMKey)) || strings.Contains(shown, fmt.Sprint(testMKey)) {
		t.Errorf("the M_Key shows in %s (%v)", shown, err)
	}
}

func TestUpdateReportsAChangeOfState(t *testing.T) {
	c, a := newClient(t, connectX, Config{})
	var changed []bool
	for _, a.state = range []uint8{2, 2, 4, 4, 1} {
		changed = append(changed, update(t, c).Changed)
	}
	if want := []bool{false, false, true, false, true}; !slices.Equal(changed, want) {
		t.Errorf("got %v, want %v", changed, want)
	}
}

func TestANarrowLinkIsDegraded(t *testing.T) {
	c, a := newClient(t, connectX, Config{})
	a.garble = edit(mad.AttrPortInfo, 64+31, 1)
	if got := update(t, c); !got.Degraded() || got.Rate.String() != "10 Gb/s (1X QDR)" {
		t.Errorf("got %+v", got)
	}
}

// edit sets one byte in the replies about an attribute.
func edit(attribute mad.Attribute, offset int, value byte) func([]byte) []byte {
	return func(reply []byte) []byte {
		if mad.Attribute(be.Uint16(reply[16:])) == attribute {
			reply[offset] = value
		}
		return reply
	}
}

func refuseAll(err error) func(*mad.Request) error {
	return func(*mad.Request) error { return err }
}

func TestARefusalIsRememberedAndSysfsAnswers(t *testing.T) {
	virtual := connectX.with(files{"device/device": "0x101e"})
	for _, test := range []struct {
		reason string
		device files
		reach  Reach
		set    func(*fakeAdapter)
		mads   int
	}{
		{"refused, as under an M_Key", connectX, 0, func(a *fakeAdapter) { a.refuse = refuseAll(umad.ErrRejected) }, 1},
		{"refused on this virtual function", virtual, 0, func(a *fakeAdapter) { a.refuse = refuseAll(umad.ErrRejected) }, 1},
		{"multi-plane", connectX, 0, func(a *fakeAdapter) { a.refuse = refuseAll(umad.ErrUnsupported) }, 1},
		{"no answer after try 4", connectX, 0, func(a *fakeAdapter) { a.silent = true }, 4},
		{"PortInfo: status 0x000c", connectX, 0, func(a *fakeAdapter) { a.garble = edit(mad.AttrPortInfo, 5, 0x0c) }, 2},
		{"PortInfo: malformed MAD: there is no port state 9", connectX, 0, func(a *fakeAdapter) { a.state = 9 }, 2},
		{"malformed MAD: the reply has 100 bytes", connectX, 0, func(a *fakeAdapter) { a.garble = func(b []byte) []byte { return b[:100] } }, 1},
		{"but the kernel says 0x0002c90300aa0011", connectX, 0, func(a *fakeAdapter) { a.guid++ }, 3},
		{"but the kernel says 0x0000000000000000", virtual.with(files{"ports/1/gids/0": "fe80::"}), 0, func(*fakeAdapter) {}, 3},
		{"link layer Ethernet", roce, 0, func(*fakeAdapter) {}, 0},
		{"turned off", connectX, ReachOff, func(*fakeAdapter) {}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, a := newClient(t, test.device, Config{Reach: test.reach})
			test.set(a)
			for range 2 {
				got := update(t, c)
				if got.Source != Sysfs || !strings.Contains(got.NoSMP, test.reason) || got.State != Active || got.DefaultPKey != 0xffff {
					t.Errorf("%s: got %+v", test.reason, got)
				}
			}
			_, neighbour := c.Neighbour(t.Context())
			_, walk := c.Walk(t.Context())
			if neighbour == nil || walk == nil || a.count() != test.mads {
				t.Errorf("%s: %d MADs, want %d; Neighbour: %v; Walk: %v", test.reason, a.count(), test.mads, neighbour, walk)
			}
		})
	}
}

func TestAnMKeyMayComeWithTheSubnetManager(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, a := newClient(t, connectX.with(noSM), Config{})
		a.state = 2
		got, err := c.WaitActive(t.Context(), func(info Info) {
			if info.Source != SMP || info.State != Init {
				t.Errorf("while waiting: %+v", info)
			}
			a.refuse = refuseAll(umad.ErrRejected)
			c.class.put(t, "mlx5_0", files{"ports/1/state": "4: ACTIVE"})
		})
		if err != nil || got.Source != Sysfs || got.LID != 0x11 || !got.Changed {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestTheUmadDeviceMayComeLateAndAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, a := newClient(t, connectX, Config{})
		dial := c.dial
		c.dial = func(Port) (sched.Transport, error) { return nil, umad.ErrAbsent }
		if got := update(t, c); got.Source != Sysfs || !strings.Contains(got.NoSMP, "ib_umad") {
			t.Errorf("without umad: %+v", got)
		}
		c.dial = dial
		if got := update(t, c); got.Source != SMP {
			t.Errorf("with umad: %+v", got)
		}

		if err := errors.Join(a.conn.Close(), os.RemoveAll(string(c.class.in("mlx5_0").Dir))); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if _, err := c.Update(t.Context()); !errors.Is(err, ErrGone) {
			t.Errorf("without the device: %v", err)
		}
		c.class.put(t, "ibp59s0", connectX)
		if got := update(t, c); got.Source != SMP || got.Device != "ibp59s0" {
			t.Errorf("under a new name: %+v", got)
		}

		if err := c.Close(); err != nil {
			t.Fatal(err)
		}
		if _, err := c.Neighbour(t.Context()); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestWaitActiveTellsTheStatesApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := newClient(t, connectX.with(noCable), Config{Reach: ReachOff})
		start := time.Now()
		time.AfterFunc(20*time.Second, func() { c.class.put(t, "mlx5_0", noSM) })
		time.AfterFunc(30*time.Second, func() { c.class.put(t, "mlx5_0", files{"ports/1/state": "4: ACTIVE"}) })
		seen := map[State][]time.Duration{}
		_, err := c.WaitActive(t.Context(), func(info Info) { seen[info.State] = append(seen[info.State], time.Since(start)) })
		if err != nil || len(seen[Down]) != 4 || len(seen[Init]) != 2 {
			t.Fatalf("%v, after %v", err, seen)
		}
		if seen[Init][0] > 20*time.Second+deadPoll || time.Since(start) > 30*time.Second+livePoll {
			t.Errorf("the link was seen at %v and the SM at %v", seen[Init][0], time.Since(start))
		}
	})
}

func TestADeadPortIsPolledSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, a := newClient(t, connectX.with(noCable), Config{})
		a.state, a.garble = 1, edit(mad.AttrPortInfo, 64+33, 2<<4)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		last, err := c.WaitActive(ctx, nil)
		if !errors.Is(err, context.DeadlineExceeded) || last.Physical != Polling || a.count() > 12*7 {
			t.Errorf("%v after %d SMPs, with %+v", err, a.count(), last)
		}
		looks, polls := 0, pollsFor(last)
		for elapsed := time.Duration(0); elapsed < time.Minute; looks++ {
			elapsed += polls.Next()
		}
		if looks > 125 {
			t.Errorf("%d looks at sysfs in a minute", looks)
		}
	})
}

// Drivers do not all show in sysfs what an SMP says. That must not look like
// an endless change of state.
func TestWaitActiveAllowsForSysfsDisagreeing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, a := newClient(t, connectX.with(noCable), Config{})
		a.state = 1
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := c.WaitActive(ctx, nil); !errors.Is(err, context.DeadlineExceeded) || a.count() > 12*7 {
			t.Errorf("%v after %d SMPs", err, a.count())
		}
	})
}

func TestNeighbour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leaf := newNode(mad.NodeSwitch, 0x0002c90300bb0001, 36)
		leaf.description = "leaf\x1b[2J\n3"
		ask := func(c *Client) string {
			n, err := c.Neighbour(t.Context())
			if err != nil {
				return err.Error()
			}
			return n.String()
		}
		for _, test := range []struct {
			device files
			reach  Reach
			silent bool
			want   string
			mads   int
		}{
			{noSM, ReachNeighbour, false, `port 7 of switch 0x0002c90300bb0001 "leaf\x1b[2J\n3"`, 2 * 2},
			{noSM, ReachNeighbour, true, "asking the neighbour: NodeInfo: no answer after try 4", 4},
			{noSM, ReachLocal, false, "SMPs are limited to the local port", 0},
			{noCable, ReachNeighbour, false, "the link is down", 0},
		} {
			c, a := newClient(t, connectX.with(test.device), Config{Reach: test.reach})
			cable(a.fakeNode, 1, leaf, 7)
			leaf.silent = test.silent
			if first, second := ask(c), ask(c); first != test.want || second != test.want || a.count() != test.mads {
				t.Errorf("got %s, then %s, with %d MADs; want %s with %d", first, second, a.count(), test.want, test.mads)
			}
		}
	})
}

func TestAFailureDuringAResetIsNoRefusal(t *testing.T) {
	for name, reset := range map[string]func(*testing.T, *Client, *fakeAdapter){
		"the driver's own queries fail too": func(t *testing.T, c *Client, _ *fakeAdapter) {
			state := c.class.in("mlx5_0", "ports", "1", "state")
			if err := os.Remove(string(state.Dir)); err != nil {
				t.Fatal(err)
			}
			update(t, c)
			c.class.put(t, "mlx5_0", files{"ports/1/state": "4: ACTIVE"})
		},
		"the port registers again": func(t *testing.T, c *Client, a *fakeAdapter) {
			update(t, c)
			if err := a.conn.Close(); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		},
		"the firmware is busy": func(t *testing.T, c *Client, a *fakeAdapter) {
			a.refuse, a.garble = nil, edit(mad.AttrNodeInfo, 5, 1)
			update(t, c)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, a := newClient(t, connectX, Config{})
			a.refuse = refuseAll(umad.ErrRejected)
			reset(t, c, a)
			a.refuse, a.garble = nil, nil
			if got := update(t, c); got.Source != SMP {
				t.Errorf("%s: SMPs stay off: %s", name, got.NoSMP)
			}
		})
	}
}

func TestASplitPortIsHealthy(t *testing.T) {
	hdr, ndr := Rate{4, "HDR", 200}, Rate{4, "NDR", 400}
	for _, test := range []struct {
		rate, supported     Rate
		degraded, lostLanes bool
	}{
		{Rate{2, "HDR", 100}, hdr, false, false},
		{Rate{2, "NDR", 200}, ndr, false, false},
		{Rate{2, "HDR", 100}, ndr, true, false},
		{Rate{4, "EDR", 100}, hdr, true, false},
		{Rate{2, "EDR", 50}, hdr, true, true},
		{Rate{1, "HDR", 50}, hdr, true, true},
		{Rate{}, hdr, false, false},
		{Rate{1, "SDR", 2.5}, Rate{}, false, false},
	} {
		if i := (Info{Rate: test.rate, SupportedRate: test.supported}); i.Degraded() != test.degraded || i.LostLanes() != test.lostLanes {
			t.Errorf("%v of %v: degraded %v, lost lanes %v", test.rate, test.supported, i.Degraded(), i.LostLanes())
		}
	}
}
