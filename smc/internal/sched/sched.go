// Package sched runs MAD transactions under a window and a rate.
//
// Subnet management packets have no flow control, so only a small window of
// them may be on the wire. But a node that does not answer holds its place in
// the window until it times out, and a few such nodes stall a sweep. So while
// the window stays full, one more MAD goes out each interval, up to a cap.
package sched

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/smc/internal/mad"
)

var (
	// ErrNoAnswer means that the last try timed out.
	ErrNoAnswer = errors.New("no answer")
	// ErrBusy means that the last try was answered with "busy".
	ErrBusy = errors.New("still busy")
	// ErrStopped means that the transport was closed or failed.
	ErrStopped = errors.New("the MAD device is closed")
)

// A Transport carries MADs. Close must make Receive fail.
type Transport interface {
	Send(r *mad.Request, timeout time.Duration) error
	Receive() ([]byte, error)
	Close() error
}

// Limits bound a Scheduler. They apply to retries as to first tries.
type Limits struct {
	Window   int           // MADs on the wire
	Interval time.Duration // between MADs beyond the window; 0 sends none
	Cap      int           // MADs outstanding beyond the window
	Timeout  time.Duration // for one try
	Retries  int           // tries after the first
}

// Counters say what a Scheduler has done, and then what it is doing.
type Counters struct {
	Sent          int
	SentRateBased int
	Received      int
	Timeouts      int
	Retries       int

	Outstanding int // transactions begun and not ended
	OnWire      int // tries in the window
	RateBased   int // tries beyond it
}

// A Scheduler is safe for concurrent use.
type Scheduler struct {
	transport Transport
	limits    Limits
	seed      retry.Seed

	stopped chan struct{} // closed when receiving ends
	failure error         // why; set before stopped is closed

	mu        sync.Mutex
	counters  Counters
	lastID    uint32
	waiting   map[uint32]chan []byte // tries by transaction id
	queue     []*turn
	lastGrant time.Time
	pacing    bool
}

// New returns a Scheduler that owns the transport.
func New(transport Transport, limits Limits, seed retry.Seed) *Scheduler {
	s := &Scheduler{
		transport: transport,
		limits:    limits,
		seed:      seed,
		stopped:   make(chan struct{}),
		waiting:   map[uint32]chan []byte{},
	}
	go s.receive()
	return s
}

// Close closes the transport, which ends every transaction.
func (s *Scheduler) Close() error {
	err := s.transport.Close()
	<-s.stopped
	return err
}

// Stopped reports whether the Scheduler can carry no more transactions.
func (s *Scheduler) Stopped() bool {
	select {
	case <-s.stopped:
		return true
	default:
		return false
	}
}

// Counters returns the counters as they stand.
func (s *Scheduler) Counters() Counters {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counters
}

func (s *Scheduler) count(counter *int, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*counter += n
}

// Do sends a request until it is answered, and returns the attribute's bytes
// from the reply. Only silence and "busy" are retried. An error from the
// transport or from [mad.Request.Answer] is returned as it is.
func (s *Scheduler) Do(ctx context.Context, r mad.Request) ([]byte, error) {
	s.count(&s.counters.Outstanding, 1)
	defer s.count(&s.counters.Outstanding, -1)

	timeout := s.limits.Timeout
	var backoff *retry.Backoff
	for tries := 1; ; tries++ {
		reply, err := s.try(ctx, &r, timeout)
		if err == nil && !mad.Busy(reply) {
			return r.Answer(reply)
		}
		if err == nil {
			err = ErrBusy
		} else if !errors.Is(err, ErrNoAnswer) {
			return nil, err
		}
		if tries > s.limits.Retries {
			return nil, fmt.Errorf("%w after try %d", err, tries)
		}
		if backoff == nil {
			backoff = s.backoff(r.Class())
		}
		if err := backoff.Wait(ctx); err != nil {
			return nil, err
		}
		// An SA under load answers late, and the kernel drops a late reply, so the
		// SA's timeout grows. A node answers at once or never.
		if r.Class() == mad.ClassSA && timeout < 16*s.limits.Timeout {
			timeout *= 2
		}
		s.count(&s.counters.Retries, 1)
	}
}

// backoff returns the pauses between tries: long for the SA, which all nodes
// share, and short for a node.
func (s *Scheduler) backoff(class mad.Class) *retry.Backoff {
	if class == mad.ClassSA {
		return retry.New(s.seed, 2*s.limits.Timeout, 16*s.limits.Timeout)
	}
	return retry.New(s.seed, s.limits.Timeout/16, s.limits.Timeout)
}

// try sends the request once. Each try has its own transaction id, because the
// kernel refuses one that it still remembers.
func (s *Scheduler) try(ctx context.Context, r *mad.Request, timeout time.Duration) ([]byte, error) {
	turn, err := s.admit(ctx)
	defer s.release(turn)
	if err != nil {
		return nil, err
	}
	id, replies := s.expect(turn)
	defer s.forget(id)
	r.SetID(id)
	if err := s.transport.Send(r, timeout); err != nil {
		return nil, err
	}
	select {
	case reply := <-replies:
		return reply, nil
	case <-time.After(timeout):
		s.count(&s.counters.Timeouts, 1)
		return nil, ErrNoAnswer
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-s.stopped:
		return nil, s.failure
	}
}

// expect counts a try as sent, and returns its id and where its reply will go.
func (s *Scheduler) expect(t *turn) (uint32, <-chan []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counters.Sent++
	if t.rateBased {
		s.counters.SentRateBased++
	}
	s.lastID++
	replies := make(chan []byte, 1)
	s.waiting[s.lastID] = replies
	return s.lastID, replies
}

func (s *Scheduler) forget(id uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waiting, id)
}

// receive hands each reply to its try, and drops late and repeated ones.
func (s *Scheduler) receive() {
	for {
		packet, err := s.transport.Receive()
		if err != nil {
			s.failure = fmt.Errorf("%w: %w", ErrStopped, err)
			close(s.stopped)
			return
		}
		id, ok := mad.ID(packet)
		s.mu.Lock()
		if replies := s.waiting[id]; ok && replies != nil {
			delete(s.waiting, id)
			s.counters.Received++
			replies <- packet
		}
		s.mu.Unlock()
	}
}
