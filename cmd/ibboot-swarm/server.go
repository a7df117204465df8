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
	// seedPeers is how many peers the server sends a file to at a time. The others
	// get it from those. With more, it would send more pieces twice.
	seedPeers = 4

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
	l, err := listen(ctx, address, maxConnections, tuneSocket)
	if err != nil {
		return err
	}
	log.Printf("listening on %v, for files of %d MiB and more in %s", l.Addr(), swarm.MinSize>>20, strings.Join(folders, ", "))
	return serve(ctx, l, folders, log)
}

// A server answers nodes and other clients by HTTP.
type server struct{ *catalog }

// serve serves both HTTP and peers on l, and closes it when ctx ends.
func serve(ctx context.Context, l net.Listener, folders []string, log *log.Logger) error {
	engine, err := newEngine(seedPeers, nil)
	if err != nil {
		return errors.Join(err, l.Close())
	}
	s := server{newCatalog(folders, engine, log)}
	mux := http.NewServeMux()
	mux.Handle("GET "+matchPath, s.bencoded(s.match))
	mux.Handle("GET "+announcePath, s.bencoded(s.announce))
	mux.Handle("GET "+listedPath, s.bencoded(s.listed))
	mux.HandleFunc("GET "+torrentPath+"/", s.torrentFile)
	mux.HandleFunc("GET "+statusPath+"{$}", s.status)
	web := &http.Server{
		Handler: mux, ErrorLog: log, MaxHeaderBytes: maxHeader,
		ReadTimeout: requestTimeout, WriteTimeout: 2 * requestTimeout, IdleTimeout: 2 * announceInterval,
	}
	requests, peers := newConnQueue(l.Addr()), newConnQueue(l.Addr())
	engine.AddListener(peers)

	var workers sync.WaitGroup
	workers.Go(func() { s.run(ctx) })
	workers.Go(func() { s.logProgress(ctx) })
	workers.Go(func() {
		acceptAll(ctx, l, func(conn net.Conn) (net.Conn, *connQueue) { return byProtocol(conn, requests, peers) },
			func(err error) { log.Printf("warning: %v", err) })
	})
	workers.Go(func() {
		<-ctx.Done()
		err = errors.Join(l.Close(), web.Close())
	})
	if failure := web.Serve(requests); !errors.Is(failure, http.ErrServerClosed) {
		return failure
	}
	workers.Wait()
	return errors.Join(err, errors.Join(engine.Close()...), peers.Close())
}

// byProtocol tells HTTP from BitTorrent, so that one port does for both. It refuses
// an encrypted handshake, and clients then try a plain one.
func byProtocol(conn net.Conn, requests, peers *connQueue) (net.Conn, *connQueue) {
	start := make([]byte, 4)
	err := conn.SetReadDeadline(time.Now().Add(requestTimeout))
	if err == nil {
		_, err = io.ReadFull(conn, start)
	}
	if errors.Join(err, conn.SetReadDeadline(time.Time{})) != nil {
		return nil, nil
	}
	whole := rewoundConn{conn, io.MultiReader(bytes.NewReader(start), conn)}
	switch string(start) {
	case "GET ", "HEAD":
		return whole, requests
	case "\x13Bit":
		return peerConn{whole}, peers
	}
	return nil, nil
}

// A rewoundConn gives again the bytes that have been looked at.
type rewoundConn struct {
	net.Conn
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
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	if err := s.refresh(ctx); err != nil {
		return nil, err
	}
	o, err := only(s.list(), size, date)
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
	m := match{Info: o.info, Sum: h.Sum(nil), Chunk: ownChunk}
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
	if a.left > 0 && !a.stopped && o.torrent.Stats().ActivePeers < seedPeers {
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
	for _, f := range s.list() {
		if f.offer != nil && r.URL.Path == torrentPath+f.path()+".torrent" {
			tracker := "http://" + ownAddress(r).String() + announcePath
			send(w, "application/x-bittorrent", bencode.MustMarshal(metainfo.MetaInfo{InfoBytes: f.info, Announce: tracker}))
			return
		}
	}
	http.Error(w, "no such file is offered; see "+statusPath, http.StatusNotFound)
}
