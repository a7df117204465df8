package main

import (
	"bytes"
	"context"
	"crypto/sha1"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/anacrolix/torrent"
	"github.com/anacrolix/torrent/metainfo"
	"golang.org/x/sync/errgroup"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/retry"
)

const (
	// tick is how often a node that stays for its peers looks at how they are doing.
	tick = 50 * time.Millisecond
	// idleLimit is how long a node that is whole stays for peers that ask for nothing.
	idleLimit = 300 * time.Millisecond
	// orphanLimit is how long a node waits with neither data nor a server.
	orphanLimit = 3 * time.Second
)

// runForIbboot does the job on standard input.
func runForIbboot(ctx context.Context) error {
	limitMemory()
	if err := giveWay(); err != nil {
		return err
	}
	return runNode(ctx, os.Stdin, os.Stdout, os.NewFile(3, "the file"), os.NewFile(4, "the file"))
}

// limitMemory keeps the engine within swarm.Memory, of which its code takes much.
// The runtime has by now taken memory for each of the node's threads. That is left
// out of the count, or a large node would collect garbage without pause.
func limitMemory() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	debug.SetMemoryLimit(int64(stats.Sys-stats.HeapReleased) + swarm.Memory*3/8)
}

// giveWay makes this process the first to go if memory runs out, and takes away
// root's rights, with which it could change a file that has been verified.
func giveWay() error {
	const nobody = 65534
	if err := os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return nil
	}
	err := syscall.Setgid(nobody)
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.ENOSYS) { // this container or kernel has no other user
		return nil
	}
	if err = errors.Join(err, syscall.Setgroups(nil), syscall.Setuid(nobody)); err != nil {
		return fmt.Errorf("giving up root's rights: %w", err)
	}
	return nil
}

// A node downloads and seeds one file.
type node struct {
	job            swarm.Job
	writer, reader *os.File
	fail           context.CancelCauseFunc
	company        atomic.Bool

	mu      sync.Mutex
	reports *json.Encoder
	good    []bool
}

func runNode(ctx context.Context, in io.Reader, out io.Writer, writer, reader *os.File) (err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	n := &node{writer: writer, reader: reader, fail: fail, reports: json.NewEncoder(out)}
	if err := json.NewDecoder(in).Decode(&n.job); err != nil {
		return fmt.Errorf("reading the job, which only ibboot gives: %w", err)
	}
	released, release := context.WithCancelCause(ctx)
	go func() {
		_, err := io.Copy(io.Discard, in)
		release(errors.Join(errors.New("ibboot has gone"), err))
	}()

	peers := newPeerFinder(n.job, fail)
	m, err := n.match(released, peers.server)
	if errors.Is(err, swarm.ErrOtherFile) {
		return errors.Join(err, n.report(swarm.Report{OtherFile: true}))
	} else if errors.Is(err, swarm.ErrNoProof) {
		return errors.Join(err, n.report(swarm.Report{NoProof: true}))
	} else if err != nil {
		return err
	}
	engine, err := newEngine(maxPeers, func(c *torrent.PeerConn) {
		c.PeerMaxRequests = requestDepth(n.job.Size, m.Chunk)
		if c.RemoteAddr.String() != n.job.Server.String() {
			n.company.Store(true)
		}
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, errors.Join(engine.Close()...)) }()
	t, err := engine.add(m.Info, m.Chunk, pieceStore{reader: reader, writer: writer, has: n.has, got: n.got})
	if err != nil {
		return fmt.Errorf("the server's torrent: %w", err)
	}
	t.SetOnWriteChunkError(fail)
	t.DownloadAll()
	leave, err := peers.join(ctx, engine, t, source{reader, t.Info().PieceLength, func() bool { return true }})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, leave()) }()

	select {
	case <-t.Complete().On():
	case <-released.Done():
		return context.Cause(released)
	}
	if err := errors.Join(writer.Close(), n.report(swarm.Report{Done: true})); err != nil {
		return err
	}
	if n.job.Stay > 0 {
		return stay(ctx, reader, n.job.Stay)
	}
	<-released.Done()
	linger(ctx, t)
	return nil
}

// stay returns after a time, or once the file has been removed. Its memory would
// not be freed for as long as this process had it open.
func stay(ctx context.Context, file *os.File, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for retry.Sleep(ctx, time.Second) == nil {
		if info, err := file.Stat(); err != nil || info.Sys().(*syscall.Stat_t).Nlink == 0 {
			return err
		}
	}
	return nil
}

// requestDepth is how many chunks are asked of one peer at a time. Nodes cannot
// see each other's requests, so the server sends some of those twice.
func requestDepth(size int64, chunk int) int {
	return max(int(min(size/128, 8<<20))/chunk, 2)
}

// match asks the server for the job's file, and reports which pieces of it are
// there already.
func (n *node) match(ctx context.Context, server serverClient) (m match, err error) {
	query := url.Values{"size": {strconv.FormatInt(n.job.Size, 10)}, "date": {strconv.FormatInt(n.job.Date, 10)}}
	for _, offset := range n.job.Offsets {
		query.Add("at", strconv.FormatInt(offset, 10))
	}
	if err := server.ask(ctx, matchPath, query, &m); err != nil {
		return m, err
	}
	info, err := m.check(n.job.Size)
	if err != nil {
		return m, fmt.Errorf("the server %s: %w", server.address, err)
	}
	if m.Chunk == ownChunk && info.PieceLength >= 8*largeChunk {
		m.Chunk = largeChunk
	}
	if !bytes.Equal(m.Sum, n.job.Sum) {
		return m, swarm.ErrOtherFile
	}
	first := swarm.Report{PieceSize: info.PieceLength}
	if !n.job.Verified {
		if first.Proof, first.ProofSum, err = m.proof(server.address); err != nil {
			return m, err
		}
	}
	if err := n.checkHeld(info); err != nil {
		return m, err
	}
	for i, good := range n.good {
		if good {
			first.Pieces = append(first.Pieces, i)
		}
	}
	return m, n.report(first)
}

// checkHeld hashes the pieces that have come by HTTP, on every thread, since the
// download waits for that.
func (n *node) checkHeld(info *metainfo.Info) error {
	n.good = make([]bool, info.NumPieces())
	var hashers errgroup.Group
	hashers.SetLimit(hasherCount())
	for i := range n.good {
		start, size := info.Piece(i).Offset(), info.Piece(i).Length()
		if !slices.ContainsFunc(n.job.Held, func(r swarm.Range) bool { return r.Start <= start && start+size <= r.End }) {
			continue
		}
		n.good[i] = true
		hashers.Go(func() error {
			h := sha1.New()
			if _, err := writeMapped(h, n.reader, start, size); err != nil {
				return err
			}
			if !bytes.Equal(h.Sum(nil), info.Pieces[i*sha1.Size:][:sha1.Size]) {
				return swarm.ErrOtherFile
			}
			return nil
		})
	}
	return hashers.Wait()
}

// proof returns the match's proof. ibboot checks that it keeps to the limits.
func (m match) proof(server string) (ranges []swarm.Range, sum []byte, _ error) {
	switch {
	case m.Version < matchVersion:
		return nil, nil, fmt.Errorf("the server %s is of an older release, and gives no proofs; upgrade it", server)
	case m.Proof == nil:
		return nil, nil, fmt.Errorf("the server %s has the file, but %w", server, errUnproved)
	case len(m.Proof.Ranges) == 0:
		return nil, nil, swarm.ErrNoProof
	}
	return m.Proof.Ranges, m.Proof.Sum, nil
}

// check returns the match's torrent, if it is one that the server would make.
func (m match) check(size int64) (*metainfo.Info, error) {
	var info metainfo.Info
	err := unmarshal(m.Info, &info)
	if err != nil || info.Length != size || info.Files != nil || info.MetaVersion != 0 ||
		info.PieceLength < minPiece || info.PieceLength > maxPiece ||
		int64(len(info.Pieces)) != ((size-1)/info.PieceLength+1)*sha1.Size ||
		m.Chunk != ownChunk && m.Chunk != standardChunk {
		return nil, errors.New("its torrent does not fit the file")
	}
	return &info, nil
}

func (n *node) has(piece int) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.good[piece]
}

func (n *node) got(piece int) error {
	n.mu.Lock()
	n.good[piece] = true
	n.mu.Unlock()
	return n.report(swarm.Report{Pieces: []int{piece}, Company: n.company.Load()})
}

func (n *node) report(r swarm.Report) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	err := n.reports.Encode(r)
	if err != nil {
		n.fail(err)
	}
	return err
}

// linger returns when no peer needs this node, or after swarm.Linger. The library
// drops a peer once both have the whole file.
func linger(ctx context.Context, t *torrent.Torrent) {
	ctx, cancel := context.WithTimeout(ctx, swarm.Linger)
	defer cancel()
	var sent counter
	for {
		stats := t.Stats()
		if stats.ActivePeers == 0 || sent.idle(stats.BytesWrittenData.Int64()) > idleLimit || retry.Sleep(ctx, tick) != nil {
			return
		}
	}
}

// A counter tells how long a number has stayed the same.
type counter struct {
	value int64
	since time.Time
}

func (c *counter) idle(value int64) time.Duration {
	if value != c.value || c.since.IsZero() {
		*c = counter{value, time.Now()}
	}
	return time.Since(c.since)
}
