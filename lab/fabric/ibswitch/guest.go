package ibswitch

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
)

// A frame is what passes between a guest's adapter and the fabric: kind, port,
// width and speed, then any packet. On the socket it follows its length, as
// four big-endian bytes, which is how QEMU's stream back end sends it.
type frame []byte

const (
	framePacket   = iota
	framePolling  // from the adapter, while a port has no link
	frameLinkUp   // from the fabric, with width and speed
	frameLinkDown // either way

	frameHeader = 4
	maxFrame    = 68 << 10 // QEMU's own limit
	guestPorts  = 2

	// maxBacklog is how many bytes may wait for one guest. Beyond it packets
	// are lost, as they are when a real switch's queue outlives its limit.
	maxBacklog = 16 << 20
)

// A socket is where a guest plugs in.
type socket struct {
	conn    net.Conn      // nil while no guest is connected
	wake    chan struct{} // tells conn's writer about the queue
	queue   []frame
	backlog int
}

// AddAdapter adds a guest's adapter, with ports 1 and 2. It can be cabled
// before the guest is attached.
func (f *Fabric) AddAdapter(name string) *Node {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.addNode(name, guestPorts)
	n.socket = &socket{}
	return n
}

// Attach connects an adapter to its guest, in place of any earlier one. The
// far end of conn is QEMU's "-netdev stream". The fabric closes conn, and the
// links go down when the guest exits.
func (n *Node) Attach(conn net.Conn) {
	f := n.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		f.fail(conn.Close())
		return
	}
	n.hangUp()
	wake := make(chan struct{}, 1)
	n.socket.conn, n.socket.wake = conn, wake
	f.workers.Go(func() { n.read(conn) })
	f.workers.Go(func() { n.write(conn, wake) })
}

// hangUp disconnects the guest, if there is one.
func (n *Node) hangUp() {
	s := n.socket
	if s.conn == nil {
		return
	}
	n.fabric.fail(s.conn.Close())
	close(s.wake)
	*s = socket{}
	for _, p := range n.ports {
		p.polling = false
		p.cable.lower()
	}
}

var errFrameSize = errors.New("a frame's length is out of range")

func readFrame(r io.Reader) (frame, error) {
	var length [4]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size < frameHeader || size > maxFrame {
		return nil, fmt.Errorf("%w: %d", errFrameSize, size)
	}
	fr := make(frame, size)
	_, err := io.ReadFull(r, fr)
	return fr, err
}

func (n *Node) read(conn net.Conn) {
	r := bufio.NewReaderSize(conn, 4*maxFrame)
	for connected := true; connected; {
		fr, err := readFrame(r)
		n.fabric.mu.Lock()
		if errors.Is(err, errFrameSize) { // any other error is the guest's exit
			n.fabric.fail(fmt.Errorf("adapter %s: %w", n, err))
		}
		switch {
		case n.socket.conn != conn:
			connected = false
		case err != nil:
			connected = false
			n.hangUp()
		default:
			n.handleFrame(fr)
		}
		n.fabric.mu.Unlock()
	}
}

// handleFrame ignores what is not a frame of ours: firmware, or a kernel with
// virtio_net, may take the device for Ethernet.
func (n *Node) handleFrame(fr frame) {
	p := n.port(int(fr[1]))
	if p == nil || p.number == 0 {
		return
	}
	switch fr[0] {
	case framePacket:
		if packet := (Packet{From: n, Bytes: fr[frameHeader:]}); packet.complete() {
			n.fabric.transmit(p, packet, 0)
		}
	case framePolling, frameLinkDown:
		p.cable.lower()
		// The adapter knows that its link is down, and what waits is stale.
		n.socket.discard(func(queued frame) bool { return queued[1] == p.number })
		p.polling = fr[0] == framePolling
		p.cable.raise()
	}
}

// write is the only place that waits for a guest, and it holds up no other.
func (n *Node) write(conn net.Conn, wake <-chan struct{}) {
	for range wake {
		var batch []frame
		n.fabric.mu.Lock()
		if s := n.socket; s.conn == conn {
			batch, s.queue, s.backlog = s.queue, nil, 0
		}
		n.fabric.mu.Unlock()

		var out net.Buffers
		for _, fr := range batch {
			out = append(out, binary.BigEndian.AppendUint32(nil, uint32(len(fr))), fr)
		}
		if _, err := out.WriteTo(conn); err != nil {
			return // the reader sees the same, and hangs up
		}
	}
}

// send queues a packet for one of the guest's ports, if there is room.
func (s *socket) send(port byte, packet []byte) {
	if s.backlog < maxBacklog {
		s.notify(slices.Concat(frame{framePacket, port, 0, 0}, packet))
	}
}

// notify queues a frame that must not be lost.
func (s *socket) notify(fr frame) {
	if s.conn == nil {
		return
	}
	s.queue = append(s.queue, fr)
	s.backlog += len(fr)
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *socket) discard(unwanted func(frame) bool) {
	s.queue = slices.DeleteFunc(s.queue, unwanted)
	s.backlog = 0
	for _, fr := range s.queue {
		s.backlog += len(fr)
	}
}
