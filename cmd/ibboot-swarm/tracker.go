package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	announceInterval = 5 * time.Second
	// A silent peer is forgotten. Other clients may keep to longer intervals than
	// the tracker asks for.
	ownExpiry, otherExpiry = 3 * announceInterval, 10 * time.Minute

	maxListed       = 50      // peers in one answer
	maxTracked      = 1 << 16 // peers of one file
	maxPerAddress   = 256
	defaultListSize = 8
)

// A peer is what a client last announced.
type peer struct {
	addr           netip.AddrPort
	other          bool // it is not this program
	left, uploaded int64
	seen           time.Time
}

// A tracker knows the peers of one file.
type tracker struct {
	mu        sync.Mutex
	peers     []peer
	index     map[netip.AddrPort]int
	addresses map[netip.Addr]int // how many peers each has
	totals    totals
}

// totals sum a swarm up.
type totals struct {
	downloading, seeding, others int
	finished                     int   // downloads, since the file was first offered
	left                         int64 // what those that are downloading still need
	uploaded                     int64 // by all peers, including those that have gone
}

// An announce is a client's request to the tracker.
type announce struct {
	peer
	stopped bool
	want    int
}

// parseAnnounce reads a request from an address. The "ip" parameter is ignored,
// so that nobody can have nodes connect to a third party.
func parseAnnounce(query url.Values, from netip.Addr, size int64) (announce, error) {
	port, err := strconv.ParseUint(query.Get("port"), 10, 16)
	if err != nil || port == 0 {
		return announce{}, errors.New("the port is not from 1 to 65535")
	}
	number := func(name string, fallback, limit int64) int64 {
		n, err := strconv.ParseInt(query.Get(name), 10, 64)
		if err != nil || n < 0 {
			return fallback
		}
		return min(n, limit)
	}
	return announce{
		peer: peer{
			addr: netip.AddrPortFrom(from, uint16(port)), other: !strings.HasPrefix(query.Get("peer_id"), ownPrefix),
			left: number("left", size, size), uploaded: number("uploaded", 0, 1<<46), seen: time.Now(),
		},
		stopped: query.Get("event") == "stopped", want: int(number("numwant", defaultListSize, maxListed)),
	}, nil
}

// announce records a, and returns other peers, picked at random.
func (t *tracker) announce(a announce) (picked []netip.AddrPort, _ totals, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i, known := t.index[a.addr]; known {
		before := t.remove(i)
		t.totals.uploaded += max(a.uploaded-before.uploaded, 0)
		if before.left > 0 && a.left == 0 {
			t.totals.finished++
		}
	}
	switch {
	case a.stopped:
		return nil, t.totals, nil
	case len(t.peers) >= maxTracked || t.addresses[a.addr.Addr()] >= maxPerAddress:
		return nil, t.totals, fmt.Errorf("a file may have %d peers, and %d at one address", maxTracked, maxPerAddress)
	}
	for len(picked) < min(a.want, len(t.peers)) {
		if p := t.peers[rand.N(len(t.peers))].addr; !slices.Contains(picked, p) {
			picked = append(picked, p)
		}
	}
	t.add(a.peer)
	return picked, t.totals, nil
}

func (t *tracker) add(p peer) {
	if t.index == nil {
		t.index, t.addresses = map[netip.AddrPort]int{}, map[netip.Addr]int{}
	}
	t.index[p.addr], t.peers = len(t.peers), append(t.peers, p)
	t.count(p, 1)
}

// remove moves the last peer into the place of peer i, which it returns.
func (t *tracker) remove(i int) peer {
	p, last := t.peers[i], t.peers[len(t.peers)-1]
	t.peers[i], t.index[last.addr] = last, i
	t.peers = t.peers[:len(t.peers)-1]
	delete(t.index, p.addr)
	t.count(p, -1)
	return p
}

func (t *tracker) count(p peer, n int) {
	if t.addresses[p.addr.Addr()] += n; t.addresses[p.addr.Addr()] == 0 {
		delete(t.addresses, p.addr.Addr())
	}
	if t.totals.left += int64(n) * p.left; p.left > 0 {
		t.totals.downloading += n
	} else {
		t.totals.seeding += n
	}
	if p.other {
		t.totals.others += n
	}
}

// expire forgets the peers that have fallen silent.
func (t *tracker) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := len(t.peers) - 1; i >= 0; i-- {
		if silent := time.Since(t.peers[i].seen); silent > otherExpiry || silent > ownExpiry && !t.peers[i].other {
			t.remove(i)
		}
	}
}

func (t *tracker) lists(addr netip.Addr) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.addresses[addr] > 0
}

func (t *tracker) sum() totals {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.totals
}
