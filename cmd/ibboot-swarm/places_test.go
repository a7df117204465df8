package main

import (
	"bytes"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
)

// A steadyPeer takes so many bytes a second, and keeps the server busy or not.
type steadyPeer struct {
	rate   float64
	busy   bool
	since  time.Time
	closed bool
}

func (p *steadyPeer) traffic() (t traffic, _ error) {
	if p.closed {
		return t, net.ErrClosed
	}
	if t.bytes = uint64(p.rate * time.Since(p.since).Seconds()); p.busy {
		t.busy = time.Since(p.since)
	}
	return t, nil
}

func (p *steadyPeer) Close() error {
	p.closed = true
	return nil
}

// knock has so many peers try to come in at once, and returns those that have.
func knock(t *testing.T, p *places, count int, rate float64, busy bool) (admitted []*steadyPeer) {
	for range count {
		peer, promised := &steadyPeer{rate: rate, busy: busy, since: time.Now()}, p.hasRoom()
		if p.admit(peer, func(err error) { t.Error(err) }) != promised {
			t.Errorf("hasRoom said %v", promised)
		}
		if promised {
			admitted = append(admitted, peer)
		}
	}
	return admitted
}

func TestAFullLinkIsSharedByFewPeers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p places
		first := knock(t, &p, 100, 1e5, true)
		if len(first) != seedPlaces {
			t.Fatalf("%d peers came in", len(first))
		}
		turns := 0
		for range 100 {
			time.Sleep(turnInterval / 10)
			turns += len(knock(t, &p, 10, 1e5, true))
		}
		if turns != 10 || len(p.peers) != seedPlaces {
			t.Errorf("%d newcomers had a turn, and %d peers are there", turns, len(p.peers))
		}
		must(t, p.peers[0].Close())
		if n := len(knock(t, &p, 10, 1e5, true)); n != 1 {
			t.Errorf("%d peers took the place of one that had left", n)
		}
	})
}

func TestSlowPeersHoldNoPlaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p places
		for range 10 * maxSeedPeers { // these take their time to ask, or to read
			knock(t, &p, 1, 16e3, false)
			time.Sleep(judgingTime)
		}
		if n := len(knock(t, &p, seedPlaces, 1e9, true)); n != seedPlaces || len(p.peers) > maxSeedPeers {
			t.Errorf("%d sound nodes came in, among %d peers", n, len(p.peers))
		}
	})
	synctest.Test(t, func(t *testing.T) {
		var p places
		knock(t, &p, seedPlaces, 16e3, true) // these lie behind slow links
		for _, want := range []int{1, seedPlaces - 1} {
			time.Sleep(judgingTime)
			if n := len(knock(t, &p, want, 1e9, true)); n != want {
				t.Errorf("%d sound nodes came in, want %d", n, want)
			}
		}
	})
}

func TestANodeGetsPastPeersThatTakeNothing(t *testing.T) {
	t.Parallel()
	dir, content := publicDir(t), noise(t, swarm.MinSize, 1)
	write(t, dir+"/image", content)
	h := newHead(t, dir)
	h.awaitLog("offering")
	m, err := h.match(swarm.MinSize)
	must(t, err)
	var peers []client
	for id := range byte(2 * seedPlaces) {
		peer, err := h.connect(m.Info, id)
		must(t, err)
		peers = append(peers, peer)
		time.Sleep(judgingTime)
	}
	got, err := h.download(content, 0)
	if must(t, err); !bytes.Equal(got, content) {
		t.Error("the file is wrong")
	}
	for _, peer := range peers { // they cost nothing, so none had to leave
		_, err := peer.block()
		must(t, err)
	}
}
