package main

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
)

const (
	// seedPlaces is how many peers may share the server's link for one file. The
	// others get it from those. With more, it would send more pieces twice.
	seedPlaces = 4
	// maxSeedPeers counts the peers that hold no place too.
	maxSeedPeers = 32
	// judgingTime is the shortest time over which a peer is judged.
	judgingTime = 250 * time.Millisecond
	// turnInterval is how often a newcomer may take a place from the slowest peer.
	turnInterval = 2 * time.Second
)

// places decides which peers the server sends a file to. A peer holds a place only
// while it makes use of it: the network must be what holds it back, and it must not
// be far slower than another. Peers that all lie behind slow links look just like a
// full link of the server's own, so now and then a newcomer gets a turn regardless.
type places struct {
	mu       sync.Mutex
	peers    []*seedPeer
	lastTurn time.Time
}

// A meteredConn is a connection that knows what it has sent.
type meteredConn interface {
	// traffic fails once the connection is closed.
	traffic() (traffic, error)
	Close() error
}

// A traffic is what a connection has done so far.
type traffic struct {
	bytes uint64        // that the peer has acknowledged
	busy  time.Duration // with data to send, and room for it at the peer
}

type seedPeer struct {
	meteredConn
	last  traffic
	since time.Time

	judged, busy bool
	rate         float64 // in bytes a second
}

// hasRoom reports whether a newcomer would be admitted.
func (p *places) hasRoom() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, ok := p.makeRoom()
	return ok
}

// admit gives a newcomer a place, if it can, and closes the peer that has to leave.
func (p *places) admit(conn meteredConn, warn func(error)) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	leaver, ok := p.makeRoom()
	if !ok {
		return false
	}
	if leaver != nil {
		p.peers, p.lastTurn = slices.DeleteFunc(p.peers, func(s *seedPeer) bool { return s == leaver }), time.Now()
		if err := leaver.Close(); err != nil && !errors.Is(err, net.ErrClosed) {
			warn(err)
		}
	}
	p.peers = append(p.peers, &seedPeer{meteredConn: conn, since: time.Now()})
	return true
}

// makeRoom reports whether a newcomer may come, and who would have to leave for it.
func (p *places) makeRoom() (leaver *seedPeer, ok bool) {
	p.peers = slices.DeleteFunc(p.peers, func(s *seedPeer) bool { return s.measure() != nil })
	slices.SortFunc(p.peers, func(a, b *seedPeer) int { return cmp.Compare(a.rate, b.rate) })
	var holders, others []*seedPeer // the slowest first
	for _, s := range p.peers {
		if !s.judged || s.busy && s.rate >= p.peers[len(p.peers)-1].rate/8 {
			holders = append(holders, s)
		} else {
			others = append(others, s)
		}
	}
	switch slowest := slices.IndexFunc(holders, func(s *seedPeer) bool { return s.judged }); {
	case len(holders) < seedPlaces && len(p.peers) < maxSeedPeers:
		return nil, true
	case len(holders) < seedPlaces:
		return others[0], true
	case slowest >= 0 && time.Since(p.lastTurn) >= turnInterval:
		return holders[slowest], true
	}
	return nil, false
}

func (s *seedPeer) measure() error {
	now, err := s.traffic()
	if elapsed := time.Since(s.since); err == nil && elapsed >= judgingTime {
		s.judged, s.busy, s.rate = true, now.busy-s.last.busy >= elapsed/2, float64(now.bytes-s.last.bytes)/elapsed.Seconds()
		s.last, s.since = now, time.Now()
	}
	return err
}

// traffic asks the kernel.
func (c *countedConn) traffic() (u traffic, err error) {
	err = rawfd.Use(c, func(fd int) error {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err == nil {
			u = traffic{info.Bytes_acked, time.Duration(info.Busy_time-info.Rwnd_limited) * time.Microsecond}
		}
		return err
	})
	return u, err
}
