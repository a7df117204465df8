package ibswitch

import (
	"bytes"
	"slices"
	"testing"
	"time"
)

func TestDirectedRoutes(t *testing.T) {
	inFabric(t, func(t *testing.T, f *Fabric) {
		one, two := f.AddSwitch("one", 0x100, 4), f.AddSwitch("two", 0x200, 4)
		f.Connect(one.Port(2), two.Port(3))
		f.Connect(two.Port(4), one.Port(3))
		a, b := plug(t, f, one.Port(1)), plug(t, f, two.Port(1))
		for _, c := range []struct {
			path    []byte
			guid    uint64
			entered byte
		}{{nil, 0x100, 1}, {[]byte{2}, 0x200, 3}, {[]byte{2, 4}, 0x100, 3}, {[]byte{3, 3, 3}, 0x200, 4}} {
			if info := a.do(methodGet, attrNodeInfo, 0, nil, c.path...); be.Uint64(info[12:]) != c.guid || info[36] != c.entered {
				t.Errorf("by %v: % x", c.path, info)
			}
		}
		for _, nowhere := range []byte{0, 4, 6, 255} {
			a.send(directed(methodGet, attrNodeInfo, 0, nil, nowhere))
			a.wantFrames()
		}

		// A guest does the last step of the way there, and the first of the way back.
		a.send(directed(methodGet, attrNodeInfo, 0, nil, 2, 1))
		m := b.nextMAD()
		if m[6] != 3 || !bytes.Equal(m[193:195], []byte{1, 3}) {
			t.Fatalf("arrived with pointer %d and return path %v", m[6], m[193:195])
		}
		m[3], m[4] = 0x81, 0x80
		b.send(newSMP(nil, 0xffff, 0xffff, m))
		if m := a.nextMAD(); m == nil || m[6] != 1 {
			t.Errorf("came back as % .8x", m)
		}
	})
}

func TestASwitchHasAnAggregationNodeBehindItsLastPort(t *testing.T) {
	inFabric(t, func(t *testing.T, f *Fabric) {
		g := plug(t, f, f.AddSwitch("leaf", 0x0002c90200000001, 4).Port(1))
		last := g.do(methodGet, attrNodeInfo, 0, nil)[3]
		info := g.do(methodGet, attrNodeInfo, 0, nil, last)
		if last != 5 || info[2] != typeHost || be.Uint16(info[30:]) != 0xcf09 || !bytes.Equal(info[37:40], []byte{0, 2, 0xc9}) {
			t.Errorf("behind port %d is % x", last, info)
		}
	})
}

func TestRefusals(t *testing.T) {
	inFabric(t, func(t *testing.T, f *Fabric) {
		g := plug(t, f, f.AddSwitch("leaf", 0x100, 4).Port(1))
		for _, c := range []struct {
			request Packet
			status  byte
		}{
			{directed(0x03, attrNodeInfo, 0, nil), 0x08},
			{directed(methodGet, 0x20, 0, nil), 0x0c},
			{directed(methodSet, attrNodeInfo, 0, nil), 0x0c},
			{directed(methodGet, attrPortInfo, 6, nil), 0x1c},
			{directed(methodGet, attrPKeyTable, 4, nil), 0x1c},
			{directed(methodSet, attrPortInfo, 1, []byte{32: stateActive}), 0x1c},
		} {
			if m := g.ask(c.request); m[5] != c.status {
				t.Errorf("% .24x: status %#x, want %#x", c.request.MAD(), m[5], c.status)
			}
		}
	})
}

func TestMKey(t *testing.T) {
	for level, want := range [][]byte{{7: 0x5a}, {7: 0}, nil} {
		inFabric(t, func(t *testing.T, f *Fabric) {
			g := plug(t, f, f.AddSwitch("leaf", 0x100, 4).Port(1))
			g.do(methodSet, attrPortInfo, 0, []byte{7: 0x5a, 34: byte(level) << 6})
			get := directed(methodGet, attrPortInfo, 0, nil)
			if m := g.ask(get); (m == nil) != (want == nil) || m != nil && !bytes.Equal(m[64:72], want) {
				t.Errorf("level %d answers a Get with no key with % .72x", level, m)
			}
			if g.ask(directed(methodSet, attrPortInfo, 0, nil)) != nil {
				t.Errorf("level %d answers a Set with no key", level)
			}
			if get.MAD()[31] = 0x5a; g.ask(get) == nil {
				t.Errorf("level %d refuses the key", level)
			}
		})
	}
}

func TestForwarding(t *testing.T) {
	inFabric(t, func(t *testing.T, f *Fabric) {
		a, b, c := star(t, f, plug)
		for lid, want := range map[uint16][3]int{2: {0, 1, 0}, 3: {0, 0, 1}, 4: {}, 10: {}, groupLID: {0, 1, 1}, groupLID + 1: {}} {
			a.send(udp(lid, 1, 0))
			if got := [3]int{len(a.received()), len(b.received()), len(c.received())}; got != want {
				t.Errorf("LID %#x reached %v, want %v", lid, got, want)
			}
		}

		m := directed(methodGet, attrNodeDescription, 0, nil).MAD()
		m[1] = ClassLIDRouted
		if m = b.ask(newSMP(nil, 2, switchLID, m)); m == nil || !bytes.HasPrefix(m[64:], []byte("leaf\x00")) {
			t.Errorf("by LID the switch says % x", m)
		}

		b.sendFrame(frame{framePolling, 1, 0, 0})
		b.wantCount(1)
		a.send(udp(2, 1, 0))
		b.wantFrames() // its port is back in Init
	})
}

func TestLinkTrapRepeatsUntilRepressed(t *testing.T) {
	inFabric(t, func(t *testing.T, f *Fabric) {
		sm, b, c := star(t, f, plug)
		b.cable.Pull()
		c.cable.Pull()
		time.Sleep(trapDelay)
		trap := sm.nextMAD()
		if trap == nil || trap.Method() != 5 || !bytes.Equal(trap[64:76], []byte{0x81, 0, 0, 2, 0, 128, 0, switchLID, 0, 0, 0, switchLID}) {
			t.Fatalf("the trap is % .76x", trap)
		}
		if sm.do(methodGet, attrSwitchInfo, 0, nil)[11] != 0x04 || sm.do(methodSet, attrSwitchInfo, 0, []byte{7: switchLID, 11: 0x04})[11] != 0 {
			t.Error("PortStateChange should stay set until it is written")
		}
		time.Sleep(trapInterval)
		sm.wantCount(1)
		trap[3] = 7
		sm.send(newSMP(nil, 1, switchLID, trap))
		time.Sleep(time.Minute)
		sm.wantFrames()
	})
}

func TestRules(t *testing.T) {
	inFabric(t, func(t *testing.T, f *Fabric) {
		a, b, c := star(t, f, plug)
		survivors := func(port uint16) (indexes []int) {
			defer f.Drop(DHCP, 0.1, 7)()
			for i := range 1000 {
				if a.send(udp(2, port, 0)); len(b.received()) == 1 {
					indexes = append(indexes, i)
				}
			}
			return indexes
		}
		if got := survivors(67); len(got) < 870 || len(got) > 930 || !slices.Equal(got, survivors(68)) || len(survivors(69)) != 1000 {
			t.Errorf("%d of 1000 survive; want about 900, the same for the same seed, and only DHCP lost", len(got))
		}

		stop, recorded := f.Cut(After(100, To(b.Node))), f.Record(From(a.Node))
		for range 3 {
			a.send(udp(groupLID, 1, 50))
		}
		stop()
		b.wantCount(2)
		c.wantCount(3)
		if got := len(recorded()); got != 6 {
			t.Errorf("recorded %d trips, want 6", got)
		}

		stop = f.Rewrite(To(b.Node), func(p Packet) { p.IP()[1] = 0xee })
		a.send(udp(groupLID, 1, 0))
		stop()
		if !bytes.Contains(b.received()[0], []byte{0x45, 0xee}) || bytes.Contains(c.received()[0], []byte{0xee}) {
			t.Error("exactly one receiver's copy should have changed")
		}

		f.Delay(Involving(b.Node), time.Second)
		next := f.Next(All)
		for size := 40; size < 50; size++ {
			a.send(udp(2, 1, size))
		}
		b.wantFrames()
		time.Sleep(time.Second)
		if got := b.received(); len(got) != 10 || !slices.IsSortedFunc(got, func(x, y frame) int { return len(x) - len(y) }) {
			t.Errorf("a delay lost or reordered packets: %v", got)
		}
		if p := <-next; len(p.Payload()) != 40 || p.To != b.Node {
			t.Errorf("the next packet was %v", p)
		}
	})
}

func TestSynthetic(t *testing.T) {
	inFabric(t, func(t *testing.T, f *Fabric) {
		sw := f.AddSwitch("edge", 0x100, 2)
		g := plug(t, f, sw.Port(1))
		switches, hosts := f.AddSynthetic(sw.Port(2), Synthetic{Hosts: 1000, Silent: 50, Delay: time.Millisecond})
		for i := range 1000 {
			g.send(directed(methodGet, attrNodeInfo, 0, nil, 2, byte(1+i/32), byte(1+i%32)))
		}
		g.wantFrames()
		time.Sleep(time.Millisecond)
		answered := slices.EqualFunc(g.received(), hosts, func(fr frame, host *Node) bool {
			return be.Uint64(Packet{Bytes: fr[frameHeader:]}.MAD()[64+12:]) == host.GUID()
		})
		if len(switches) != 36 || len(hosts) != 950 || !answered {
			t.Errorf("%d switches and %d hosts; exactly those answered: %t", len(switches), len(hosts), answered)
		}
	})
}
