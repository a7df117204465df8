package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/retry"
)

// A Swarm is the other nodes that download the same files. Clients may share one.
type Swarm struct {
	server  string // HOST:PORT
	program string
	start   swarm.Starter
	minSize int64
}

// NewSwarm returns the Swarm of the server at HOST[:PORT]. The engine is looked
// for beside this program.
func NewSwarm(server string) (*Swarm, error) {
	server, err := swarm.ParseServer(server)
	if err != nil {
		return nil, fmt.Errorf("the swarm server: %w", err)
	}
	self, err := os.Executable()
	program := filepath.Join(filepath.Dir(self), swarm.Program)
	return &Swarm{server: server, program: program, start: swarm.Executable(program), minSize: swarm.MinSize}, err
}

// Seed leaves an engine to share a kept file for a time. It reports false for a
// file that no swarm would have.
func (s *Swarm) Seed(ctx context.Context, k Kept, file *os.File, limit time.Duration) (seeding bool, _ error) {
	date, dateErr := http.ParseTime(k.Modified)
	if seeding = dateErr == nil && k.Size >= s.minSize; !seeding {
		return false, nil
	}
	server, err := s.find(ctx, new(web.Client))
	if err != nil {
		return false, err
	}
	job := swarm.Job{Server: server, Seed: rand.Uint64(), Size: k.Size, Date: date.Unix(), Stay: limit}
	err = swarm.Stay(ctx, s.program, job, file)
	return err == nil, err
}

func (s *Swarm) find(ctx context.Context, c *web.Client) (netip.AddrPort, error) {
	host, port, err := net.SplitHostPort(s.server)
	if err != nil {
		return netip.AddrPort{}, retry.Permanent(err)
	}
	servers, err := c.Addresses(ctx, host, port)
	if err != nil {
		return netip.AddrPort{}, err
	}
	return servers[0], nil
}

// sharing is the boot server's side of a download from the swarm.
type sharing struct {
	*httpSource
	ruledOut assembly.Version             // of the file, that the swarm cannot give
	engine   atomic.Pointer[swarm.Engine] // nil until it has matched the file in this turn
}

func (s *sharing) source(boot context.Context) (Source, *location) {
	c, link := s.client, s.client.Interface.String()
	if s.restage { // the running system has its routes, and before Linux 5.7 only root may bind
		link = ""
	}
	return &swarm.Source{
		Start: c.Swarm.start, Matched: func(e swarm.Engine) { s.engine.Store(&e) },
		Server: s.findServer, Interface: link, Seed: c.Seed, Read: s.readRange,
		Verified: func() bool { return s.verified(s.file.Progress().Size) },
		Seeds:    &c.seeds, Boot: boot, Log: s.log,
	}, &location{download: s.download, role: peers, name: swarm.Name}
}

func (s *sharing) findServer(ctx context.Context) (netip.AddrPort, error) {
	return s.client.Swarm.find(ctx, &s.client.Client)
}

// worthTrying reports whether the boot server has begun a file that the swarm may have.
func (s *sharing) worthTrying() bool {
	first := s.file.First()
	return first != nil && s.gave(first) && first.Version.Size >= s.client.Swarm.minSize && first.Version != s.ruledOut
}

func (s *sharing) ruleOutVersion() {
	if first := s.file.First(); first != nil {
		s.ruledOut = first.Version
	}
}

// mayTakeOver returns why the boot server's answer is not good enough to match
// the swarm's file by, or nil.
func (s *sharing) mayTakeOver(ctx context.Context) error {
	s.engine.Store(nil)
	switch first := s.file.First(); {
	case first == nil:
		return errChanged
	case !first.Ranges || first.Kind == assembly.Once:
		return retry.Permanentf("the server does not offer ranges of it")
	case !hasRealDate(first.Version):
		return retry.Permanentf("the server gives no real date for it")
	case first.Version.Strength == assembly.Young:
		return retry.Permanentf("it has only just been written")
	case first.Version.Strength == assembly.Weak:
		return retry.Permanentf("the server's date or ETag for it would not show a change")
	case (s.url.Scheme == "https" || first.URL.Scheme == "https") && !s.verified(first.Version.Size):
		return retry.Permanentf("it comes by HTTPS, and no digest or signature stands in for that")
	case s.rangeWorked.Load():
		return nil
	}
	// The only connection is kept until the server has shown that it would go on
	// from another. Its URL may be good for one request.
	if err := s.readRange(ctx, assembly.Range{End: 1}, io.Discard); err != nil {
		return fmt.Errorf("asking for a range of it: %w", err)
	}
	return nil
}

// readRange copies a range of the version that the boot server has begun.
func (s *sharing) readRange(ctx context.Context, want assembly.Range, to io.Writer) error {
	first := s.file.First()
	if first == nil {
		return errChanged
	}
	r, err := s.client.Send(ctx, s.askForRange(first, want).At(first.URL))
	if err != nil {
		return err
	}
	_, end, err := s.accept(r, first, want.Start)
	if errors.Is(err, errNoRanges) || err == nil && end != want.End {
		err = retry.Permanent(errNoRanges)
	} else if err == nil {
		_, err = io.Copy(to, r)
	}
	return errors.Join(err, r.Close())
}

// probeServer finds out whether the boot server would now give twice a rate,
// and what it gives. It asks for a larger range only while that seems so, since
// a room's probes must not crowd a link that is full.
func (s *sharing) probeServer(ctx context.Context, rate float64) (_ float64, faster bool) {
	const firstSize, growth = 4 << 10, 8
	rate = 2 * max(rate, firstSize)
	enough := min(int64(rate*timing.ProbeTime.Seconds()), s.file.Progress().Size)
	for size := min(firstSize, enough); ; size = min(size*growth, enough) {
		start := time.Now()
		step, cancel := context.WithTimeout(ctx, timing.ProbeLatency+seconds(float64(size)/rate))
		err := s.readRange(step, assembly.Range{End: size}, io.Discard)
		if cancel(); err != nil || size == enough {
			return float64(size) / max(time.Since(start), time.Microsecond).Seconds(), err == nil
		}
	}
}
