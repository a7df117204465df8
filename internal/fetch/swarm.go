package fetch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/linux/writers"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// fastEnough is the rate, in bytes a second, at which a server is kept to. The
// engine takes several times the processor time of HTTP, and could gain little.
const fastEnough = 200 << 20

// A Swarm is the other nodes that download the same files. Clients may share one.
type Swarm struct {
	server  string // HOST:PORT
	program string // the path of ibboot-swarm

	used, distrusted atomic.Bool
}

// NewSwarm returns the Swarm of the server at HOST[:PORT]. The engine is looked
// for beside this program.
func NewSwarm(server string) (*Swarm, error) {
	server, err := swarm.ParseServer(server)
	if err != nil {
		return nil, fmt.Errorf("the swarm server: %w", err)
	}
	self, err := os.Executable()
	return &Swarm{server: server, program: filepath.Join(filepath.Dir(self), swarm.Program)}, err
}

// Distrust keeps later downloads from s, if it has given any bytes, and reports
// whether that is new. It is for a check that fails after a download has ended.
func (s *Swarm) Distrust() bool { return s != nil && s.used.Load() && !s.distrusted.Swap(true) }

// sharing is what a download remembers of its tries at the swarm.
type sharing struct {
	modified  string // the file's date
	obstacle  string // why the server's answer cannot be matched, if it cannot
	backoff   *retry.Backoff
	notBefore time.Time
	rate      float64 // its bytes a second, if it was left for being slow
}

// A swarmIsFaster stops a download from a server that sends only so many bytes a second.
type swarmIsFaster float64

func (e swarmIsFaster) Error() string { return slowError(e).Error() }

// A slowSwarm is the bytes a second of a swarm that is left for the server.
type slowSwarm float64

func (e slowSwarm) Error() string { return fmt.Sprintf("it sends only %s/s", text.Size(int64(e))) }

// maySwarm reports whether c is a file for the swarm. If it is, but the server's
// answer is not good enough to match it by, that is noted as the obstacle.
func (s *httpSource) maySwarm(c *content, takesRanges bool, validator strength) bool {
	if s.sharing.modified != c.version.modified { // a new image has a new swarm
		s.sharing = sharing{modified: c.version.modified}
	}
	date, err := http.ParseTime(c.version.modified)
	switch s.sharing.obstacle = ""; {
	case s.client.Swarm == nil || s.isMirror() || c.size < s.client.tuned().swarmSize:
		return false
	case !takesRanges:
		s.sharing.obstacle = "the server does not offer ranges of it"
	case err != nil || date.Before(firstRealDate):
		s.sharing.obstacle = "the server gives no real date for it"
	case validator == young:
		s.sharing.obstacle = "it has only just been written"
	case validator == weak:
		s.sharing.obstacle = "the server's date or ETag for it would not show a change"
	case (s.origin.Scheme == "https" || c.url.Scheme == "https") && !c.vouched:
		s.sharing.obstacle = "it comes by HTTPS, and no digest or signature stands in for that"
	}
	return true
}

// watchForSwarm cancels a download that the swarm should take over.
func (s *httpSource) watchForSwarm(ctx context.Context, c *content, cancel context.CancelCauseFunc) (stop func()) {
	var watcher sync.WaitGroup
	if c.sharable && !s.noSwarm && !s.client.Swarm.distrusted.Load() {
		watcher.Go(func() {
			rate, slow := s.waitUntilSlow(ctx, c)
			if !slow {
				return
			}
			obstacle := s.sharing.obstacle
			// The only connection is kept until the server has shown that it would go
			// on from another. Its URL may be good for one request.
			if obstacle == "" && !c.resumed.Load() {
				if err := s.readSample(ctx, c, 0, make([]byte, 1)); err != nil {
					obstacle = "asking for a range of it: " + text.OneLine(err)
				}
			}
			if obstacle == "" {
				cancel(swarmIsFaster(rate))
			} else if ctx.Err() == nil {
				s.client.logf("warning: %s cannot come from the swarm: %s", Redact(s.origin), obstacle)
				c.sharable = false
			}
		})
	}
	return func() {
		cancel(nil)
		watcher.Wait()
	}
}

// waitUntilSlow returns when c arrives slowly and is far from its end, or when
// ctx ends.
func (s *httpSource) waitUntilSlow(ctx context.Context, c *content) (rate float64, slow bool) {
	tuned := s.client.tuned()
	window, worthwhile := tuned.stall/20, tuned.stall/5
	for before, since := c.held.Load(), time.Now(); retry.Sleep(ctx, window) == nil; {
		held := c.held.Load()
		rate = float64(held-before) / time.Since(since).Seconds()
		before, since = held, time.Now()
		hashIsBehind := c.hashBacklog() > tuned.threshold // so the server is not the limit
		// The server may have been fast only because the other nodes had yet to start.
		mayAsk := since.After(s.sharing.notBefore) || rate < s.sharing.rate
		if rate < fastEnough && float64(c.size-held) > rate*worthwhile.Seconds() && !hashIsBehind && mayAsk {
			return rate, true
		}
	}
	return 0, false
}

// trySwarm reports whether the swarm has completed the file. If not, to is left
// with whatever is certain, for the server to go on from.
func (s *httpSource) trySwarm(ctx context.Context, to *sink, serverRate float64) bool {
	name, stall := Redact(s.origin), s.client.tuned().stall
	s.client.logf("%s: %v; asking the swarm at %s", name, swarmIsFaster(serverRate), s.client.Swarm.server)
	start, before := time.Now(), to.meter.received.Load()
	err := s.share(ctx, to, serverRate)
	if err == nil {
		return true
	}
	to.meter.excuse() // the server still gets all of a script's timeout
	kept := ""
	if to.content.resumable() {
		kept = fmt.Sprintf(", with %s kept", text.Size(to.content.held.Load()))
	}
	if ctx.Err() == nil {
		s.client.logf("%s: swarm: %s; going on by HTTP%s", name, text.OneLine(err), kept)
	}
	// The swarm server may be starting, or hashing a new image, so it is asked
	// again. A swarm that has brought less than the server would have must rest.
	lost := time.Since(start).Seconds() - float64(to.meter.received.Load()-before)/max(serverRate, 1)
	rest := 3 * time.Duration(min(max(lost, 0), stall.Seconds())*float64(time.Second))
	if s.sharing.backoff == nil {
		s.sharing.backoff = retry.New(s.client.Seed, stall/2, 30*stall)
	}
	s.sharing.notBefore = time.Now().Add(s.sharing.backoff.Next() + rest)
	slow, _ := errors.AsType[slowSwarm](err)
	s.sharing.rate = float64(slow)
	s.noSwarm = s.noSwarm || !retryable(err) || errors.Is(err, swarm.ErrOtherFile)
	return false
}

// share has the engine fill what is missing of the file.
func (s *httpSource) share(ctx context.Context, to *sink, serverRate float64) error {
	c, patience := to.content, s.client.tuned().stall
	if s.request.Timeout > 0 {
		patience = min(patience, s.request.Timeout/3)
	}
	job, samples, err := s.describe(ctx, c, patience)
	if err != nil {
		return err
	}
	to.meter.excuse()
	// What the engine could still change must not be hashed yet.
	if err := c.dropHashes(); err != nil {
		return errors.Join(err, to.discard())
	}
	engine, err := swarm.Start(s.client.Swarm.program, job, c.draft, c.meter.add)
	if err != nil {
		c.startHashes()
		return permanent{err}
	}
	failure := awaitEngine(ctx, engine, c.meter, patience, serverRate)
	if err := c.takeBack(ctx, engine, failure == nil, job.Offsets, samples); err != nil {
		return permanent{errors.Join(err, engine.Stop(), to.discard())}
	}
	c.startHashes()
	if c.swarmed {
		s.client.Swarm.used.Store(true)
	}
	if failure != nil {
		return failure
	}
	if c.prefix() != c.size {
		return permanent{errors.Join(fmt.Errorf("%s left gaps in the file", swarm.Program), engine.Stop())}
	}
	c.draft.OnRelease(func() { s.leave(to.boot, engine) })
	return nil
}

// describe returns the engine's job, and the samples that it names.
func (s *httpSource) describe(ctx context.Context, c *content, patience time.Duration) (job swarm.Job, samples []byte, err error) {
	if _, err := os.Stat(s.client.Swarm.program); err != nil {
		return job, nil, permanentf("%w (an image has it if built with mkibboot -swarm)", err)
	}
	if err := payload.CheckMemory("sharing the file", c.size-c.held.Load()+swarm.Memory); err != nil {
		return job, nil, permanent{err}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, stallError(patience))
	defer cancel()
	host, port, err := net.SplitHostPort(s.client.Swarm.server)
	if err != nil {
		return job, nil, permanent{err}
	}
	servers, err := s.client.addresses(ctx, host, port)
	if err != nil {
		return job, nil, err
	}
	date, err := http.ParseTime(c.version.modified)
	if err != nil {
		return job, nil, permanent{err}
	}
	job = swarm.Job{
		Server: servers[0], Interface: s.client.Interface.String(), Seed: uint64(s.client.Seed),
		Size: c.size, Date: date.Unix(), Offsets: sampleOffsets(s.client.Seed, c.size), Held: c.heldRanges(),
	}
	samples = make([]byte, len(job.Offsets)*swarm.SampleSize)
	for i, offset := range job.Offsets {
		if err := s.readSample(ctx, c, offset, samples[i*swarm.SampleSize:][:swarm.SampleSize]); err != nil {
			// Without its type, the error does not keep the swarm from a later try.
			return job, nil, fmt.Errorf("asking the boot server for a sample: %s", text.OneLine(err))
		}
	}
	sum := sha256.Sum256(samples)
	job.Sum = sum[:]
	return job, samples, nil
}

// sampleOffsets picks a file's start, its end, and a random place in each of
// several equal stretches between. A compressed file's end holds its checksum.
func sampleOffsets(seed retry.Seed, size int64) []int64 {
	last, random := size-swarm.SampleSize, seed.Rand()
	offsets, stretch := []int64{0, last}, last/(swarm.Samples-2)
	for i := range int64(swarm.Samples - 2) {
		offsets = append(offsets, i*stretch+random.Int64N(stretch))
	}
	return offsets
}

// readSample fills sample from the version of the file that c has begun.
func (s *httpSource) readSample(ctx context.Context, c *content, offset int64, sample []byte) error {
	p := &piece{end: offset + int64(len(sample))}
	p.next.Store(offset)
	r, err := s.send(ctx, s.client.transport(), c.url, http.MethodGet, c.rangeOf(p), s.rangeTimeouts())
	if err != nil {
		return err
	}
	if _, err = c.accept(r, p); err == nil {
		_, err = io.ReadFull(r, sample)
	}
	return errors.Join(err, r.Close())
}

// awaitEngine returns nil once the file is whole, or why the engine was given up.
func awaitEngine(ctx context.Context, engine *swarm.Engine, m *meter, patience time.Duration, serverRate float64) error {
	for {
		before := m.received.Load()
		if err := engine.Wait(ctx, patience); !errors.Is(err, swarm.ErrBusy) {
			return err
		}
		switch rate := float64(m.received.Load()-before) / patience.Seconds(); {
		case rate == 0:
			return fmt.Errorf("nothing has arrived for %v", patience)
		case rate < serverRate/2:
			return slowSwarm(rate)
		}
	}
}

// takeBack makes sure that the engine can write no more, and makes what it has
// vouched for c's own. A seeding engine is left to run if that can be shown.
// After an error, nothing in c can be trusted.
func (c *content) takeBack(ctx context.Context, engine *swarm.Engine, seeding bool, offsets []int64, samples []byte) (err error) {
	if seeding {
		if c.bytes, err = c.draft.CheckWriters(ctx); c.bytes == nil {
			return err
		}
	}
	if !seeding || err != nil {
		if err := engine.Stop(); err != nil {
			return err
		}
		// Where the kernel will not say, the engine's end has to do.
		if c.bytes, err = c.draft.CheckWriters(ctx); c.bytes == nil || errors.Is(err, writers.ErrOpen) {
			return fmt.Errorf("taking back the file's memory: %w", err)
		}
	}
	good, started := engine.Good()
	if !started {
		return nil
	}
	for i, offset := range offsets {
		end := offset + swarm.SampleSize
		arrived := slices.ContainsFunc(good, func(r swarm.Range) bool { return r.Start <= offset && end <= r.End })
		if arrived && !bytes.Equal(c.bytes[offset:end], samples[i*swarm.SampleSize:][:swarm.SampleSize]) {
			return swarm.ErrOtherFile
		}
	}
	c.swarmed = true
	c.hold(good)
	return nil
}

// heldRanges returns what has arrived, in order. No connection may be running.
func (c *content) heldRanges() (held []swarm.Range) {
	var start int64
	for _, p := range c.pieces {
		if next := p.next.Load(); next < p.end {
			if start < next {
				held = append(held, swarm.Range{Start: start, End: next})
			}
			start = p.end
		}
	}
	if start < c.size {
		held = append(held, swarm.Range{Start: start, End: c.size})
	}
	return held
}

// hold makes the ranges all that has arrived, and cuts the gaps into pieces.
func (c *content) hold(ranges []swarm.Range) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pieces = nil
	var at, held int64
	for _, r := range append(ranges, swarm.Range{Start: c.size, End: c.size}) {
		for at < r.Start {
			p := &piece{end: min(at+standard.threshold, r.Start)}
			p.next.Store(at)
			c.pieces, at = append(c.pieces, p), p.end
		}
		at, held = r.End, held+r.End-r.Start
	}
	c.held.Store(held)
	c.meter.follow(c)
}

// leave ends the seeding of a file whose memory is about to go. For the files
// of a boot, that is after the kernel has been loaded and before the jump.
func (s *httpSource) leave(ctx context.Context, engine *swarm.Engine) {
	name := Redact(s.origin)
	defer time.AfterFunc(swarm.Linger/6, func() {
		s.client.logf("%s: swarm: staying for at most %v, while other nodes need it", name, swarm.Linger)
	}).Stop()
	if err := engine.Leave(ctx); err != nil {
		s.client.logf("warning: %s: swarm: %s", name, text.OneLine(err))
	}
}
