package main

import (
	"math/rand/v2"
	"net/netip"
	"net/url"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anacrolix/torrent/bencode"
	"github.com/anacrolix/torrent/metainfo"
)

func TestTrackerAgreesWithAPlainList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tracked tracker
		random, model := rand.New(rand.NewPCG(1, 2)), map[netip.AddrPort]peer{}
		for range 5000 {
			time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
			addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(random.IntN(10))}), uint16(1+random.IntN(3)))
			a := announce{peer: peer{addr: addr, other: random.IntN(9) == 0, left: random.Int64N(3), seen: time.Now()}, stopped: random.IntN(5) == 0, want: random.IntN(9)}
			delete(model, addr)
			picked, _, err := tracked.announce(a)
			slices.SortFunc(picked, netip.AddrPort.Compare)
			unknown := slices.ContainsFunc(picked, func(p netip.AddrPort) bool { return model[p].addr != p })
			if must(t, err); unknown || !a.stopped && len(slices.Compact(picked)) != min(a.want, len(model)) {
				t.Fatalf("%+v was given %v", a, picked)
			}
			if !a.stopped {
				model[addr] = a.peer
			}
			tracked.expire()
			want, listed := totals{finished: tracked.sum().finished}, false
			for _, p := range model {
				if silent := time.Since(p.seen); silent > 10*time.Minute || !p.other && silent > 15*time.Second {
					delete(model, p.addr)
					continue
				}
				want.left, listed = want.left+p.left, listed || p.addr.Addr() == addr.Addr()
				want.downloading, want.seeding = want.downloading+int(min(p.left, 1)), want.seeding+1-int(min(p.left, 1))
				if p.other {
					want.others++
				}
			}
			if tracked.sum() != want || tracked.lists(addr.Addr()) != listed {
				t.Fatalf("got %+v, want %+v", tracked.sum(), want)
			}
		}
	})
}

func TestPeerListsAreCompact(t *testing.T) {
	var a announcement
	peers := []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:6881"), netip.MustParseAddrPort("[2001:db8::1]:258")}
	a.add(peers[0])
	a.add(peers[1])
	got := a.peers()
	slices.SortFunc(got, netip.AddrPort.Compare)
	if string(a.Peers) != "\xc0\x00\x02\x01\x1a\xe1" || len(a.Peers6) != 18 || !slices.Equal(got, peers) {
		t.Errorf("%x and %x give %v", a.Peers, a.Peers6, got)
	}
}

func FuzzAnnounce(f *testing.F) {
	f.Add("port=6881&left=5&uploaded=9&numwant=200&event=stopped&peer_id=-IB0100-")
	f.Fuzz(func(t *testing.T, raw string) {
		query := (&url.URL{RawQuery: raw}).Query()
		a, err := parseAnnounce(query, netip.IPv6Loopback(), 100)
		if err == nil && (a.addr.Addr() != netip.IPv6Loopback() || a.addr.Port() == 0 || a.left < 0 || a.left > 100 || a.want < 0 || a.want > maxListed) {
			t.Errorf("%q gives %+v", raw, a)
		}
	})
}

func FuzzAnswers(f *testing.F) {
	const size = minPiece + 1
	f.Add(bencode.MustMarshal(match{Chunk: ownChunk, Info: bencode.MustMarshal(metainfo.Info{Length: size, PieceLength: minPiece, Pieces: make([]byte, 40)})}))
	f.Add([]byte("d5:peers7:1234567e"))
	f.Add([]byte("d14:failure reason99999999:e"))
	f.Fuzz(func(t *testing.T, body []byte) {
		var a announcement
		if decodeAnswer(body, &a) == nil && slices.ContainsFunc(a.peers(), func(p netip.AddrPort) bool { return !p.IsValid() }) {
			t.Errorf("the peers are %v", a.peers())
		}
		var m match
		if decodeAnswer(body, &m) == nil {
			if info, err := m.check(size); err == nil && (info.TotalLength() != size || info.NumPieces() > 2) {
				t.Errorf("the torrent is %+v", info)
			}
		}
	})
}
