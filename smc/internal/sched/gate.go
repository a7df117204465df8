package sched

import (
	"context"
	"time"
)

// A turn is one try's place in the queue, and then on the wire.
type turn struct {
	granted   chan struct{} // closed when the try may be sent
	held      bool          // granted, and not yet released
	rateBased bool          // sent beyond the window
	released  bool
}

// admit waits until the limits allow one more MAD, first come first served.
// The turn must be released, even after an error.
func (s *Scheduler) admit(ctx context.Context) (*turn, error) {
	t := &turn{granted: make(chan struct{})}
	s.mu.Lock()
	s.queue = append(s.queue, t)
	s.grant()
	s.mu.Unlock()
	select {
	case <-t.granted:
		return t, context.Cause(ctx)
	case <-ctx.Done():
		return t, context.Cause(ctx)
	case <-s.stopped:
		return t, s.failure
	}
}

// release gives a turn's place to the next in the queue.
func (s *Scheduler) release(t *turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case t.held && t.rateBased:
		s.counters.RateBased--
	case t.held:
		s.counters.OnWire--
	}
	t.held, t.released = false, true
	s.grant()
}

// grant lets through as much of the queue as the limits allow, and sets the
// pacer if time alone will allow more. The caller holds s.mu.
func (s *Scheduler) grant() {
	for ; len(s.queue) > 0; s.queue = s.queue[1:] {
		t, c := s.queue[0], &s.counters
		if t.released {
			continue
		}
		now := time.Now()
		switch wait := s.limits.Interval - now.Sub(s.lastGrant); {
		case c.OnWire < s.limits.Window:
			c.OnWire++
		case s.limits.Interval == 0 || c.RateBased >= s.limits.Cap:
			return
		case wait > 0:
			s.pace(wait)
			return
		default:
			t.rateBased = true
			c.RateBased++
		}
		t.held, s.lastGrant = true, now
		close(t.granted)
	}
}

// pace calls grant again after wait, unless an earlier call is already due.
func (s *Scheduler) pace(wait time.Duration) {
	if s.pacing {
		return
	}
	s.pacing = true
	time.AfterFunc(wait, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pacing = false
		s.grant()
	})
}
