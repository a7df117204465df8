package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/anacrolix/torrent/bencode"
	"github.com/anacrolix/torrent/metainfo"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
)

const (
	maxConnections = 1 << 15
	maxHeader      = 4 << 10
)

func listenAndServe(ctx context.Context, address string, folders []string, log *log.Logger) error {
	for i, folder := range folders {
		info, err := os.Stat(folder)
		if err == nil && !info.IsDir() {
			err = fmt.Errorf("%s is not a folder; name the folder that holds it", folder)
		}
		if err == nil {
			folders[i], err = filepath.Abs(folder)
		}
		if err != nil {
			return err
		}
	}
	l, err := listenOn(ctx, address, log)
	if err != nil {
		return err
	}
	log.Printf("serving the files of %d MiB and more that everyone may read in %s", swarm.MinSize>>20, strings.Join(folders, ", "))
	return serve(ctx, l, folders, log)
}

// listenOn listens on an address, or on the fabric if that is empty.
func listenOn(ctx context.Context, address string, log *log.Logger) (net.Listener, error) {
	if address == "" {
		return listenOnFabric(ctx, log)
	}
	l, err := listen(ctx, withPort(address), tuneSocket)
	if err == nil {
		log.Printf("listening on %v", l.Addr())
	}
	return l, err
}

// A server answers nodes and other clients by HTTP.
type server struct {
	*watcher
	requests, peers *connQueue
}

// serve serves both HTTP and peers on l, and closes it when ctx ends.
func serve(ctx context.Context, l net.Listener, folders []string, log *log.Logger) error {
	engine, err := newEngine(2*maxSeedPeers, nil) // so that places alone decides
	if err != nil {
		return errors.Join(err, l.Close())
	}
	s := server{newWatcher(folders, newCatalog(engine, log)), newConnQueue(l.Addr()), newConnQueue(l.Addr())}
	mux := http.NewServeMux()
	mux.Handle("GET "+matchPath, s.bencoded(s.match))
	mux.Handle("GET "+announcePath, s.bencoded(s.announce))
	mux.Handle("GET "+listedPath, s.bencoded(s.listed))
	mux.HandleFunc("GET "+torrentPath+"/", s.torrentFile)
	mux.HandleFunc("GET "+statusPath+"{$}", s.statusPage)
	mux.HandleFunc("GET "+statusJSONPath, s.statusJSON)
	web := &http.Server{
		Handler: mux, ErrorLog: log, MaxHeaderBytes: maxHeader,
		ReadTimeout: requestTimeout, WriteTimeout: 2 * requestTimeout, IdleTimeout: 2 * announceInterval,
	}
	engine.AddListener(s.peers)

	var workers sync.WaitGroup
	for _, work := range []func(context.Context){s.scanQuickly, s.scanFully, s.hashing().run, s.proving().run, s.logProgress} {
		workers.Go(func() { work(ctx) })
	}
	workers.Go(func() { acceptAll(ctx, l, maxConnections, s.route, s.warn) })
	workers.Go(func() {
		<-ctx.Done()
		err = errors.Join(l.Close(), web.Close())
	})
	if failure := web.Serve(s.requests); !errors.Is(failure, http.ErrServerClosed) {
		return failure
	}
	workers.Wait()
	s.close()
	return errors.Join(err, errors.Join(engine.Close()...), s.peers.Close())
}

// route tells HTTP from BitTorrent, so that one port does for both. It refuses an
// encrypted handshake, and clients then try a plain one.
func (s server) route(conn *countedConn) (net.Conn, *connQueue) {
	const infoHashAt = 28 // in a handshake
	var seen bytes.Buffer
	peek := func(n int) string {
		err := conn.SetReadDeadline(time.Now().Add(requestTimeout))
		if err == nil {
			_, err = io.CopyN(&seen, conn, int64(n-seen.Len()))
		}
		if errors.Join(err, conn.SetReadDeadline(time.Time{})) != nil {
			return strings.Repeat("\x00", n)
		}
		return seen.String()
	}
	whole := rewoundConn{conn, io.MultiReader(&seen, conn)}
	switch peek(4) {
	case "GET ", "HEAD":
		return whole, s.requests
	case "\x13Bit":
		if peer := s.admit(whole, conn, peek(infoHashAt + metainfo.HashSize)[infoHashAt:]); peer != nil {
			return peer, s.peers
		}
	}
	return nil, nil
}

// admit returns a peer's connection for the engine, or nil if there is no place for it.
func (s server) admit(conn tcpConn, meter meteredConn, infoHash string) net.Conn {
	o, err := s.byHash(infoHash)
	if err != nil || !o.places.admit(meter, s.warn) {
		return nil
	}
	peer, err := s.engine.wrap(conn, source{o.content, o.torrent.Info().PieceLength, func() bool { return s.stands(o) }})
	if err != nil {
		s.warn(err)
	}
	return peer
}

// A rewoundConn gives again the bytes that have been looked at.
type rewoundConn struct {
	tcpConn
	reader io.Reader
}

func (c rewoundConn) Read(b []byte) (int, error) { return c.reader.Read(b) }

// bencoded answers as a tracker does, which gives a refusal the status 200 too.
func (s server) bencoded(answer func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, err := answer(r)
		if err != nil {
			v = refusal{err.Error()}
		}
		send(w, "text/plain", bencode.MustMarshal(v))
	}
}

func send(w http.ResponseWriter, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	if _, err := w.Write(body); err != nil {
		panic(http.ErrAbortHandler) // the client has gone, which is not worth a line in the log
	}
}

// ownAddress returns the server's address, as the request's client reaches it.
func ownAddress(r *http.Request) netip.AddrPort {
	return addrPort(r.Context().Value(http.LocalAddrContextKey).(net.Addr))
}

// match finds the file that a node describes, as the folders are now.
func (s server) match(r *http.Request) (any, error) {
	query := r.URL.Query()
	size, sizeErr := strconv.ParseInt(query.Get("size"), 10, 64)
	date, dateErr := strconv.ParseInt(query.Get("date"), 10, 64)
	if sizeErr != nil || dateErr != nil || len(query["at"]) > swarm.Samples {
		return nil, fmt.Errorf("a match needs a size, a date and at most %d offsets", swarm.Samples)
	}
	s.refresh()
	o, err := s.request(size, date)
	if errors.Is(err, errNoSuchFile) {
		wake(s.hurryFull)
	}
	if err != nil {
		return nil, err
	}
	h, sample := sha256.New(), make([]byte, swarm.SampleSize)
	for _, at := range query["at"] {
		offset, err := strconv.ParseInt(at, 10, 64)
		if err == nil {
			_, err = o.content.ReadAt(sample, offset)
		}
		if err != nil {
			return nil, fmt.Errorf("reading a sample: %w", err)
		}
		h.Write(sample)
	}
	m := match{Info: o.info, Sum: h.Sum(nil), Chunk: ownChunk, Version: matchVersion, Proof: o.proof}
	if o.tracker.sum().others > 0 {
		m.Chunk = standardChunk
	}
	return m, nil
}

func (s server) announce(r *http.Request) (any, error) {
	query := r.URL.Query()
	o, err := s.byHash(query.Get("info_hash"))
	if err != nil {
		return nil, err
	}
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil {
		return nil, err
	}
	a, err := parseAnnounce(query, from.Addr().Unmap().WithZone(""), o.torrent.Length())
	if err != nil {
		return nil, err
	}
	peers, sum, err := o.tracker.announce(a)
	answer := announcement{Interval: int(announceInterval.Seconds()), MinInterval: 1, Complete: sum.seeding + 1, Incomplete: sum.downloading}
	if a.left > 0 && !a.stopped && o.places.hasRoom() {
		answer.add(ownAddress(r))
	}
	for _, p := range peers {
		answer.add(p)
	}
	return answer, err
}

func (s server) listed(r *http.Request) (any, error) {
	o, err := s.byHash(r.URL.Query().Get("info_hash"))
	if err != nil {
		return nil, err
	}
	if addr, err := netip.ParseAddr(r.URL.Query().Get("ip")); err != nil || !o.tracker.lists(addr) {
		return nil, errors.New("that address is not among the file's peers")
	}
	return struct{}{}, nil
}

// torrentFile gives another client what it needs to join a swarm.
func (s server) torrentFile(w http.ResponseWriter, r *http.Request) {
	files := s.current(func(f *file) bool { return f.offer != nil && r.URL.Path == torrentPath+f.path()+".torrent" })
	if len(files) == 0 {
		http.Error(w, "no such file is offered; see "+statusPath, http.StatusNotFound)
		return
	}
	tracker := "http://" + ownAddress(r).String() + announcePath
	send(w, "application/x-bittorrent", bencode.MustMarshal(metainfo.MetaInfo{InfoBytes: files[0].info, Announce: tracker}))
}
