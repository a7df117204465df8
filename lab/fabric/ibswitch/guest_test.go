package ibswitch

import (
	"bytes"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// A guest stands in for an adapter with one port. All tests run on a fake clock.
type guest struct {
	*Node
	t      *testing.T
	conn   net.Conn
	cable  *Cable
	frames chan frame
}

func inFabric(t *testing.T, test func(*testing.T, *Fabric)) {
	synctest.Test(t, func(t *testing.T) {
		f := New()
		test(t, f)
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	})
}

// plugDeaf adds a guest that never reads.
func plugDeaf(t *testing.T, f *Fabric, to *Port) *guest {
	near, far := net.Pipe()
	g := &guest{Node: f.AddAdapter("guest"), t: t, conn: far, frames: make(chan frame, 2000)}
	g.cable = f.Connect(g.Port(1), to)
	g.Attach(near)
	g.sendFrame(frame{framePolling, 1, 0, 0})
	return g
}

func plug(t *testing.T, f *Fabric, to *Port) *guest {
	g := plugDeaf(t, f, to)
	go func() {
		for fr, err := readFrame(g.conn); err == nil; fr, err = readFrame(g.conn) {
			g.frames <- fr
		}
	}()
	g.wantFrames(frame{frameLinkUp, 1, byte(Width4x), byte(QDR)})
	return g
}

func (g *guest) sendFrame(fr frame) {
	if _, err := g.conn.Write(append(be.AppendUint32(nil, uint32(len(fr))), fr...)); err != nil {
		g.t.Fatal(err)
	}
	synctest.Wait()
}

func (g *guest) send(p Packet) { g.sendFrame(append(frame{framePacket, 1, 0, 0}, p.Bytes...)) }

// received returns what has come by now.
func (g *guest) received() (frames []frame) {
	synctest.Wait()
	for len(g.frames) > 0 {
		frames = append(frames, <-g.frames)
	}
	return frames
}

func (g *guest) wantFrames(want ...frame) {
	g.t.Helper()
	if got := g.received(); !slices.EqualFunc(got, want, slices.Equal) {
		g.t.Fatalf("received %v, want %v", got, want)
	}
}

func (g *guest) wantCount(want int) {
	g.t.Helper()
	if got := len(g.received()); got != want {
		g.t.Fatalf("received %d frames, want %d", got, want)
	}
}

// nextMAD returns the one MAD that has come, or nil.
func (g *guest) nextMAD() MAD {
	g.t.Helper()
	frames := g.received()
	if len(frames) > 1 {
		g.t.Fatalf("received %d frames", len(frames))
	}
	if len(frames) == 0 {
		return nil
	}
	return Packet{Bytes: frames[0][frameHeader:]}.MAD()
}

// directed is an SMP as it leaves an adapter's port 1, to go on by path.
func directed(method byte, attribute uint16, modifier uint32, data []byte, path ...byte) Packet {
	m := make(MAD, sizeMAD)
	copy(m, []byte{1, 0x81, 1, method, 0, 0, 1, byte(1 + len(path))})
	be.PutUint16(m[16:], attribute)
	be.PutUint32(m[20:], modifier)
	be.PutUint32(m[32:], 0xffffffff)
	copy(m[64:], data)
	copy(m[129:], append([]byte{1}, path...))
	return newSMP(nil, 0xffff, 0xffff, m)
}

func (g *guest) ask(p Packet) MAD {
	g.send(p)
	return g.nextMAD()
}

func (g *guest) do(method byte, attribute uint16, modifier uint32, data []byte, path ...byte) *[64]byte {
	g.t.Helper()
	m := g.ask(directed(method, attribute, modifier, data, path...))
	if m == nil || !bytes.Equal(m[3:7], []byte{0x81, 0x80, 0, 1}) {
		g.t.Fatalf("attribute %#x by %v: the response is % .8x", attribute, path, m)
	}
	return m.data()
}

// udp is an IPoIB datagram.
func udp(dlid, port uint16, size int) Packet {
	body := make([]byte, max(size, 32))
	body[0], body[4], body[4+9] = 0x08, 0x45, 17
	be.PutUint16(body[4+22:], port)
	p := newSMP(nil, 1, dlid, body)
	p.Bytes[0], p.Bytes[sizeLRH+7] = 0, 0x48 // lane 0, and an ordinary queue pair
	return p
}

const switchLID, groupLID = 9, 0xc021

// star is a switch with guests of LIDs 1, 2 and 3 on ports 1, 2 and 20, set up
// by the first as a subnet manager would. Only the third may be deaf.
func star(t *testing.T, f *Fabric, third func(*testing.T, *Fabric, *Port) *guest) (a, b, c *guest) {
	sw := f.AddSwitch("leaf", 0x100, 36)
	a, b, c = plug(t, f, sw.Port(1)), plug(t, f, sw.Port(2)), third(t, f, sw.Port(20))
	a.do(methodSet, attrSwitchInfo, 0, []byte{7: switchLID, 11: 0x04})
	a.do(methodSet, attrPortInfo, 0, []byte{17: switchLID, 19: 1})
	a.do(methodSet, attrUnicastTable, 0, []byte{0xff, 1, 2, 20, 0xff, 10: 2})
	a.do(methodSet, attrMulticastTable, 1, []byte{3: 1<<1 | 1<<2})
	a.do(methodSet, attrMulticastTable, 1<<28|1, []byte{3: 1 << (20 - 16)})
	for _, port := range []uint32{1, 2, 20} {
		a.do(methodSet, attrPortInfo, port, []byte{32: stateArmed})
		a.do(methodSet, attrPortInfo, port, []byte{32: stateActive})
	}
	return a, b, c
}

func TestCable(t *testing.T) {
	inFabric(t, func(t *testing.T, f *Fabric) {
		sw := f.AddSwitch("leaf", 0x100, 2)
		g, other := plug(t, f, sw.Port(1)), plug(t, f, sw.Port(2))
		poll := frame{framePolling, 1, 0, 0}
		g.cable.Pull()
		g.wantFrames(frame{frameLinkDown, 1, 0, 0})
		g.sendFrame(poll)
		g.cable.Train(Width1x, EDR)
		g.wantFrames()
		g.cable.Plug()
		g.wantFrames(frame{frameLinkUp, 1, 1, 0x20})
		if info := other.do(methodGet, attrPortInfo, 1, nil); info[31] != 1 || info[62]>>4 != 2 || info[32]&0xf != stateInit {
			t.Errorf("the switch's end is % x", info)
		}

		g.sendFrame(poll) // a new kernel's driver
		g.wantFrames(frame{frameLinkUp, 1, 1, 0x20})
		if err := g.conn.Close(); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if info := other.do(methodGet, attrPortInfo, 1, nil); info[32]&0xf != stateDown {
			t.Errorf("after the guest's exit the switch's end is % x", info)
		}
	})
}

func TestDeafGuestHoldsUpNobody(t *testing.T) {
	inFabric(t, func(t *testing.T, f *Fabric) {
		a, b, deaf := star(t, f, plugDeaf)
		start := time.Now()
		for range 400 {
			a.send(udp(groupLID, 1, 60000))
			b.wantCount(1)
		}
		if backlog := deaf.socket.backlog; backlog > maxBacklog+maxFrame || time.Since(start) > 0 {
			t.Errorf("%d bytes wait, after %v", backlog, time.Since(start))
		}
	})
}

func FuzzFrame(f *testing.F) {
	for _, p := range []Packet{udp(groupLID, 67, 0), udp(2, 1, 0), directed(methodGet, attrNodeInfo, 0, nil, 2), directed(methodSet, attrPortInfo, 2, nil)} {
		f.Add(append([]byte{framePacket, 1, 0, 0}, p.Bytes...))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if len(b) < frameHeader || len(b) > maxFrame {
			return
		}
		inFabric(t, func(t *testing.T, f *Fabric) {
			a, other, _ := star(t, f, plug)
			f.Cut(DHCP)
			a.sendFrame(b)
			if got := other.received(); len(got) > 1 {
				t.Errorf("one frame became %d", len(got))
			}
		})
	})
}

func TestThrottle(t *testing.T) {
	inFabric(t, func(t *testing.T, f *Fabric) {
		a, b, _ := star(t, f, plug)
		stop := f.Throttle(To(b.Node), 10000)
		for range 30 {
			a.send(udp(2, 1, 1000))
		}
		b.wantCount(1)
		time.Sleep(500 * time.Millisecond)
		b.wantCount(5)
		time.Sleep(time.Minute)
		b.wantCount(5) // the rest found the queue full
		stop()
		a.send(udp(2, 1, 1000))
		a.send(udp(2, 1, 1000))
		b.wantCount(2)
	})
}
