package fetch

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
)

// A simulatedEngine stands in for ibboot-swarm on a fake clock.
type simulatedEngine struct {
	content []byte
	rate    float64
	diesAt  int // after so many pieces, unless zero
	noProof bool
	company bool
	needed  bool // other nodes never stop taking its data

	stop          context.CancelFunc
	whole, exited chan struct{}
	mu            sync.Mutex
	good          int64 // bytes from the start
}

// share has n take part in a swarm whose engines next describes.
func (n *network) share(next func(swarm.Job) *simulatedEngine) {
	n.Swarm = &Swarm{server: headHost + ":6880", minSize: 2 * swarm.SampleSize}
	n.Swarm.start = func(job swarm.Job, draft *payload.Draft, arrived func(int)) (swarm.Engine, error) {
		e := next(job)
		e.noProof = e.noProof && !job.Verified
		writer, reader, err := draft.Lend()
		if err != nil {
			return nil, err
		}
		if len(job.Held) > 0 && job.Held[0].Start == 0 {
			e.good = job.Held[0].End
		}
		var ctx context.Context
		ctx, e.stop = context.WithCancel(context.Background())
		e.whole, e.exited = make(chan struct{}), make(chan struct{})
		go func() {
			defer close(e.exited)
			piece := len(e.content)/256 + 1
			for i, at := 1, int(e.good); at < len(e.content) && i != e.diesAt && !e.noProof; i++ {
				next := e.content[at:min(at+piece, len(e.content))]
				if retry.Sleep(ctx, seconds(float64(len(next))/e.rate)) != nil {
					break
				}
				_, err := writer.WriteAt(next, int64(at))
				must(n.t, err)
				at += len(next)
				e.mu.Lock()
				e.good = int64(at)
				e.mu.Unlock()
				arrived(len(next))
			}
			must(n.t, errors.Join(writer.Close(), reader.Close()))
			if e.good == job.Size {
				close(e.whole)
				<-ctx.Done()
			}
		}()
		return e, nil
	}
}

// Started takes 16 bytes in the middle for the checksum, which few samples meet.
func (e *simulatedEngine) Started(context.Context) (swarm.Report, error) {
	if e.noProof {
		return swarm.Report{}, retry.Permanent(swarm.ErrNoProof)
	}
	middle := int64(len(e.content) / 2)
	sum := sha256.Sum256(e.content[middle:][:16])
	return swarm.Report{Proof: []swarm.Range{{Start: middle, End: middle + 16}}, ProofSum: sum[:]}, nil
}

func (e *simulatedEngine) Wait(ctx context.Context) error {
	select {
	case <-e.whole:
		return nil
	case <-e.exited:
		return errors.New("no peers")
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (e *simulatedEngine) Good() (ranges []swarm.Range, started bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.good > 0 {
		ranges = []swarm.Range{{End: e.good}}
	}
	return ranges, !e.noProof
}

func (e *simulatedEngine) HasCompany() bool { return e.company }

func (e *simulatedEngine) Release() (<-chan struct{}, error) {
	if !e.needed {
		e.stop()
	}
	return e.exited, nil
}

func (e *simulatedEngine) Stop() error {
	e.stop()
	<-e.exited
	return nil
}

func (n *node) said(parts ...string) {
	n.t.Helper()
	for _, part := range parts {
		if !strings.Contains(n.log(), part) {
			n.t.Errorf("%q is missing from:\n%s", part, n.log())
		}
	}
}

// pausing has h's answers wait until a time before their first byte.
func pausing(h handler, until time.Time) handler {
	return func(n int, w http.ResponseWriter, r *http.Request) {
		h(n, &pausingWriter{ResponseWriter: w, pause: func() {
			if r.Header.Get("Range") == "" {
				w.(http.Flusher).Flush()
				time.Sleep(time.Until(until))
			}
		}}, r)
	}
}

func TestTheFasterOfServerAndSwarmIsUsed(t *testing.T) {
	const size = threshold
	content := noise(t, size, 1)
	for name, c := range map[string]struct {
		server  func() handler
		rate    float64
		most    time.Duration
		swarmed bool
	}{
		"a slow server": {func() handler { return slowed(static(content), size/100) }, size / 5, 8 * time.Second, true},
		"a slow swarm":  {func() handler { return slowed(static(content), size/20) }, size / 40, 25 * time.Second, false},
		"a fast server": {func() handler { return slowed(static(content), size/2) }, size * 100, 2100 * time.Millisecond, false},
		"one pause":     {func() handler { return pausing(static(content), time.Now().Add(1500*time.Millisecond)) }, size / 100, 6 * time.Second, false},
		"one 503": {func() handler {
			return inTurn(slowed(static(content), size/100), status(503), slowed(static(content), size/100))
		}, size, 8 * time.Second, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, n *network) {
				n.serve(headHost, c.server())
				n.share(func(swarm.Job) *simulatedEngine { return &simulatedEngine{content: content, rate: c.rate} })
				n.takes(0, c.most, func() { n.gets(head, content) })
				if leftSwarm := strings.Contains(n.log(), "going on by HTTP"); c.swarmed && (leftSwarm || !strings.Contains(n.log(), "with the swarm")) {
					t.Errorf("the swarm did not finish the file:\n%s", n.log())
				}
			})
		})
	}
}

// What the server gave before other nodes came is no promise. What it gives a probe is.
func TestANodeInCompanyLeavesTheSwarmOnlyForAFreshRate(t *testing.T) {
	const size = threshold
	content := noise(t, size, 1)
	for _, c := range []struct {
		later, rate     float64 // the server's, and the swarm's
		company, leaves bool
	}{{size / 100, size / 50, false, true}, {size / 100, size / 50, true, false}, {size / 20, size / 200, true, true}} {
		simulate(t, func(t *testing.T, n *network) {
			n.serve(headHost, inTurn(slowed(static(content), size/20), slowed(static(content), int(c.later))))
			n.share(func(swarm.Job) *simulatedEngine {
				return &simulatedEngine{content: content, rate: c.rate, company: c.company}
			})
			if n.gets(head, content); strings.Contains(n.log(), "going on by HTTP") != c.leaves {
				t.Errorf("%+v:\n%s", c, n.log())
			}
		})
	}
}

func TestATwinInTheSwarmIsNeverTaken(t *testing.T) {
	content := noise(t, threshold, 1)
	twin := append([]byte{}, content...)
	twin[threshold/2]++
	for why, noProof := range map[string]bool{"but other content": false, "cannot come from the swarm": true} {
		simulate(t, func(t *testing.T, n *network) {
			started := 0
			n.serve(headHost, slowed(static(content), threshold/100))
			n.share(func(swarm.Job) *simulatedEngine {
				started++
				return &simulatedEngine{content: twin, rate: 1e9, noProof: noProof}
			})
			n.gets(head, content)
			if n.said(why); started != 1 {
				t.Errorf("the engine was started %d times", started)
			}
		})
	}
}

func TestANodeStaysThreeSecondsForAllItsFiles(t *testing.T) {
	content := noise(t, threshold, 1)
	simulate(t, func(t *testing.T, n *network) {
		n.serve(headHost, slowed(static(content), threshold/100))
		n.share(func(swarm.Job) *simulatedEngine { return &simulatedEngine{content: content, rate: 1e9, needed: true} })
		files := []*payload.File{n.gets(head+"/a", content), n.gets(head+"/b", content), n.gets(head+"/c", content)}
		n.takes(3*time.Second, 3*time.Second, func() {
			must(t, files[0].Close()) // as when a file is unpacked
			n.Leave(t.Context())
			must(t, errors.Join(files[1].Close(), files[2].Close()))
		})
		n.said("staying for at most 3s")
	})
}
