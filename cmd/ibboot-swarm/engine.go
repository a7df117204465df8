package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/anacrolix/torrent"
	"github.com/anacrolix/torrent/metainfo"
	"github.com/anacrolix/torrent/peer_protocol"
	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
)

const (
	// ownPrefix starts the peer IDs of this program.
	ownPrefix = "-IB0100-"

	// ownChunk is what a node asks for at a time. It takes a third of the processor
	// time of standardChunk, which is all that some other clients will send.
	ownChunk      = 128 << 10
	standardChunk = 16 << 10
	// largeChunk saves a little more, for a file whose pieces hold eight of them. With
	// a larger one, the buffers for maxPeers would not fit in swarm.Memory.
	largeChunk = 256 << 10

	maxThreads = 8

	// peerTimeout frees the place of a peer that has lost power.
	peerTimeout = 6 * time.Second
)

// tuneRuntime fits Go's runtime to the library, which allocates a buffer for every
// chunk that it sends, and keeps little.
func tuneRuntime() {
	// Each thread costs memory and a share in every collection, and the library has
	// one lock for all of them.
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), maxThreads))
	debug.SetGCPercent(400)
}

// hasherCount is how many pieces are hashed at a time.
func hasherCount() int { return max(runtime.GOMAXPROCS(0)/2, 2) }

// An engine is a BitTorrent client with no socket of its own. It can reach only
// what comes from a listener or a dialer that the caller adds, through wrap.
type engine struct {
	*torrent.Client
	activity activity
}

func newEngine(maxPeers int, added func(*torrent.PeerConn)) (*engine, error) {
	cfg := torrent.NewDefaultClientConfig()
	// By default the library would reach for the internet.
	cfg.NoDHT, cfg.NoDefaultPortForwarding, cfg.DisableTrackers, cfg.DisablePEX = true, true, true, true
	cfg.DisableTCP, cfg.DisableUTP, cfg.DisableWebtorrent, cfg.DisableWebseeds = true, true, true, true
	cfg.HTTPDialContext = func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }
	// With the extension protocol, a peer could name addresses to connect to. With
	// the fast extension, a connection whose requests were cancelled stays idle.
	cfg.Extensions = torrent.PeerExtensionBits{}
	cfg.HeaderObfuscationPolicy = torrent.HeaderObfuscationPolicy{RequirePreferred: true}

	cfg.Bep20, cfg.Seed, cfg.DropDuplicatePeerIds = ownPrefix, true, true
	cfg.DefaultStorage = pieceStore{} // or it would open a database in the working directory
	cfg.Slogger = slog.New(slog.DiscardHandler)
	cfg.EstablishedConnsPerTorrent = maxPeers
	cfg.NominalDialTimeout, cfg.MinDialTimeout = peerTimeout/2, peerTimeout/2
	cfg.MaxUnverifiedBytes = 0 // a limit would have every node ask for the same pieces
	cfg.MaxAllocPeerRequestDataPerConn = 2 * largeChunk
	cfg.PieceHashersPerTorrent = hasherCount()
	cfg.KeepAliveTimeout = nudgeInterval
	if added != nil {
		cfg.Callbacks.PeerConnAdded = append(cfg.Callbacks.PeerConnAdded, added)
	}
	client, err := torrent.NewClient(cfg)
	return &engine{Client: client}, err
}

// add starts on the torrent whose bencoded info dictionary is given.
func (e *engine) add(info []byte, chunk int, store pieceStore) (*torrent.Torrent, error) {
	t, _ := e.AddTorrentOpt(torrent.AddTorrentOpts{
		InfoHash: metainfo.HashBytes(info), Storage: store, ChunkSize: peer_protocol.Integer(chunk), DisableInitialPieceCheck: true,
	})
	if err := t.SetInfoBytes(info); err != nil {
		t.Drop()
		return nil, err
	}
	return t, nil
}

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: peerTimeout / 3, Interval: peerTimeout / 6, Count: 4}

// tuneSocket is a Control function for sockets that carry pieces.
func tuneSocket(_, _ string, raw syscall.RawConn) error {
	return rawfd.Control(raw, func(fd int) error {
		return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(peerTimeout.Milliseconds()))
	})
}
