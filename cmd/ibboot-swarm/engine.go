package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"syscall"
	"time"

	"github.com/anacrolix/torrent"
	"github.com/anacrolix/torrent/metainfo"
	"github.com/anacrolix/torrent/peer_protocol"
	"github.com/anacrolix/torrent/storage"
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

	// peerTimeout frees the place of a peer that has lost power.
	peerTimeout = 6 * time.Second
)

// newEngine returns a BitTorrent client with no socket of its own. It can reach
// only what comes from a listener or a dialer that the caller adds.
func newEngine(maxPeers int, added func(*torrent.PeerConn)) (*torrent.Client, error) {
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
	cfg.MaxAllocPeerRequestDataPerConn = 4 * ownChunk
	// A connection's writer can miss the signal that it has work. Its keep-alive
	// timer wakes it again, and peerConn drops the message that this makes.
	cfg.KeepAliveTimeout = 20 * time.Millisecond
	if added != nil {
		cfg.Callbacks.PeerConnAdded = append(cfg.Callbacks.PeerConnAdded, added)
	}
	return torrent.NewClient(cfg)
}

// addTorrent starts on the torrent whose bencoded info dictionary is given.
func addTorrent(engine *torrent.Client, info []byte, chunk int, store pieceStore) (*torrent.Torrent, error) {
	t, _ := engine.AddTorrentOpt(torrent.AddTorrentOpts{
		InfoHash: metainfo.HashBytes(info), Storage: store, ChunkSize: peer_protocol.Integer(chunk), DisableInitialPieceCheck: true,
	})
	if err := t.SetInfoBytes(info); err != nil {
		t.Drop()
		return nil, err
	}
	return t, nil
}

// A pieceStore is one file, as the library's storage.
type pieceStore struct {
	reader io.ReaderAt
	writer io.WriterAt // nil for a file that is whole
	has    func(piece int) bool
	got    func(piece int) error // is called when a piece has matched its hash
}

func (s pieceStore) OpenTorrent(context.Context, *metainfo.Info, metainfo.Hash) (storage.TorrentImpl, error) {
	return storage.TorrentImpl{
		Piece: func(p metainfo.Piece) storage.PieceImpl { return storedPiece{&s, p.Index(), p.Offset()} },
		Close: func() error { return nil },
	}, nil
}

type storedPiece struct {
	*pieceStore
	index  int
	offset int64
}

func (p storedPiece) ReadAt(b []byte, off int64) (int, error) {
	return p.reader.ReadAt(b, p.offset+off)
}

func (p storedPiece) WriteAt(b []byte, off int64) (int, error) {
	if p.whole() {
		return 0, errors.New("a piece that has been checked was to be written again")
	}
	return p.writer.WriteAt(b, p.offset+off)
}

func (p storedPiece) whole() bool            { return p.writer == nil || p.has(p.index) }
func (p storedPiece) MarkComplete() error    { return p.got(p.index) }
func (p storedPiece) MarkNotComplete() error { return nil }
func (p storedPiece) Completion() storage.Completion {
	return storage.Completion{Ok: true, Complete: p.whole()}
}

// A peerConn is a connection to a peer, without the library's keep-alive messages.
type peerConn struct{ net.Conn }

func (c peerConn) Write(b []byte) (int, error) {
	if bytes.Equal(b, []byte{0, 0, 0, 0}) {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: peerTimeout / 3, Interval: peerTimeout / 6, Count: 4}

// tuneSocket is a Control function for sockets that carry pieces. The kernel is
// given little that it cannot send yet, so that a cancelled request costs nothing.
func tuneSocket(_, _ string, raw syscall.RawConn) error {
	return rawfd.Control(raw, func(fd int) error {
		return errors.Join(
			unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, ownChunk/2),
			unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(peerTimeout.Milliseconds())))
	})
}
