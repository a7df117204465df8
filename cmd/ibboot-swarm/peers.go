package main

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/anacrolix/torrent"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/retry"
)

const (
	// A node connects to minPeers others, and takes up to maxPeers. Each peer costs
	// memory, and a message for every piece.
	minPeers = 4
	maxPeers = 16
	// starveLimit is how long a node waits for data before it looks for more peers.
	starveLimit = 500 * time.Millisecond
	// farewellLimit is how long a node's boot waits for the server to hear that it leaves.
	farewellLimit = 200 * time.Millisecond
)

// A peerFinder holds all of a node's sockets. They are bound to the boot
// interface, and lead only to the server and to the peers that it lists.
type peerFinder struct {
	server serverClient
	dialer net.Dialer
	seed   retry.Seed
	fail   func(error)

	wrap    func(tcpConn) (net.Conn, error)
	torrent *torrent.Torrent
	query   url.Values // what every announcement has
	listed  sync.Map   // of netip.Addr
}

func newPeerFinder(job swarm.Job, fail func(error)) *peerFinder {
	f := &peerFinder{seed: retry.Seed(job.Seed), fail: fail}
	f.dialer = net.Dialer{KeepAliveConfig: keepAlive, Control: func(network, address string, raw syscall.RawConn) error {
		return errors.Join(netif.Interface{Name: job.Interface}.Bind(network, address, raw), tuneSocket(network, address, raw))
	}}
	f.server = serverClient{job.Server.String(), &http.Transport{DialContext: f.dialer.DialContext, MaxConnsPerHost: 2}}
	return f
}

// join takes part in t's swarm until leave is called.
func (f *peerFinder) join(ctx context.Context, engine *engine, t *torrent.Torrent, from source) (leave func() error, err error) {
	l, err := listen(ctx, ":0", f.dialer.Control)
	if err != nil {
		return nil, err
	}
	id := engine.PeerID()
	f.wrap = func(conn tcpConn) (net.Conn, error) { return engine.wrap(conn, from) }
	f.torrent, f.query = t, url.Values{
		"info_hash": {t.InfoHash().AsString()}, "peer_id": {string(id[:])},
		"port": {strconv.Itoa(int(addrPort(l.Addr()).Port()))}, "compact": {"1"},
	}
	admitted := newConnQueue(l.Addr())
	engine.AddListener(admitted)
	engine.AddDialer(f)

	running, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	workers.Go(func() { f.keepConnected(running) })
	workers.Go(func() {
		acceptAll(running, l, 2*maxPeers, func(conn *countedConn) (net.Conn, *connQueue) {
			if !f.isListed(running, addrPort(conn.RemoteAddr()).Addr()) {
				return nil, nil
			}
			peer, err := f.wrap(conn)
			if err != nil {
				f.fail(err)
				return nil, nil
			}
			return peer, admitted
		}, f.fail)
	})
	return func() error {
		stop()
		err := errors.Join(l.Close(), errors.Join(engine.Close()...), admitted.Close())
		workers.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellLimit)
		defer cancel()
		defer f.server.transport.CloseIdleConnections()
		if farewell := f.announce(ctx, "stopped", 0); t.BytesMissing() == 0 {
			return errors.Join(err, farewell)
		}
		return err // the cause of the failure is all that matters
	}, nil
}

// keepConnected announces the node at every interval, and sooner if it lacks
// peers or data. It fails the node if it can get neither.
func (f *peerFinder) keepConnected(ctx context.Context) {
	backoff := retry.New(f.seed, starveLimit/2, announceInterval)
	var received counter
	var due, earliest time.Time
	for event := "started"; ; {
		stats := f.torrent.Stats()
		starved, want := received.idle(stats.BytesReadUsefulData.Int64()), 0
		switch {
		case f.torrent.Complete().Bool():
			starved = 0
		case starved > starveLimit:
			want = max(minPeers-stats.ActivePeers, 2)
		default:
			want = max(minPeers-stats.ActivePeers, 0)
		}
		if want == 0 {
			backoff.Reset()
		}
		if now := time.Now(); now.After(due) || want > 0 && now.After(earliest) {
			if err := f.announce(ctx, event, want); err == nil {
				event = ""
			} else if starved > orphanLimit && ctx.Err() == nil {
				f.fail(err)
			}
			due, earliest = time.Now().Add(announceInterval), time.Now().Add(min(backoff.Next(), orphanLimit/2))
		}
		next := time.Until(due)
		if want > 0 {
			next = time.Until(earliest)
		} else if !f.torrent.Complete().Bool() {
			next = starveLimit / 4
		}
		if retry.Sleep(ctx, next) != nil {
			return
		}
	}
}

// announce tells the tracker how the node is doing, and connects to the peers
// that it lists.
func (f *peerFinder) announce(ctx context.Context, event string, want int) error {
	stats := f.torrent.Stats()
	query := url.Values{
		"numwant": {strconv.Itoa(want)}, "left": {strconv.FormatInt(f.torrent.BytesMissing(), 10)},
		"uploaded": {stats.BytesWrittenData.String()}, "downloaded": {stats.BytesReadData.String()},
	}
	if maps.Copy(query, f.query); event != "" {
		query.Set("event", event)
	}
	var answer announcement
	if err := f.server.ask(ctx, announcePath, query, &answer); err != nil {
		return err
	}
	var peers []torrent.PeerInfo
	for _, peer := range answer.peers() {
		f.listed.Store(peer.Addr(), nil)
		peers = append(peers, torrent.PeerInfo{Addr: peer, Source: torrent.PeerSourceTracker})
	}
	f.torrent.AddPeers(peers)
	return nil
}

// isListed reports whether the server has an address among the file's peers.
func (f *peerFinder) isListed(ctx context.Context, addr netip.Addr) bool {
	if _, known := f.listed.Load(addr); known {
		return true
	}
	query := url.Values{"info_hash": f.query["info_hash"], "ip": {addr.String()}}
	return f.server.ask(ctx, listedPath, query, new(struct{})) == nil
}

// Dial implements torrent.Dialer.
func (f *peerFinder) Dial(ctx context.Context, address string) (net.Conn, error) {
	peer, err := netip.ParseAddrPort(address)
	if _, known := f.listed.Load(peer.Addr()); err != nil || !known {
		return nil, errors.New("the server has not listed " + address)
	}
	conn, err := f.dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return f.wrap(conn.(*net.TCPConn))
}

// DialerNetwork implements torrent.Dialer.
func (*peerFinder) DialerNetwork() string { return "tcp" }
