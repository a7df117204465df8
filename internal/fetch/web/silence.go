package web

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/retry"
)

// keepAlive makes the kernel probe a silent server. That shows within a minute
// that the server has gone, and at once that its large packets get lost.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: timing.KeepAlive, Interval: timing.KeepAlive, Count: timing.KeepAliveProbes}

var errUnacknowledged = errors.New("the server does not acknowledge the request")

// Timeouts say how long a server may be silent.
type Timeouts struct {
	Answer time.Duration // after it has accepted a request, and before it answers
	Stall  time.Duration // at any other time
}

// A silence is the wait that a request is in, if any.
type silence struct {
	mu sync.Mutex
	wait
}

type wait struct {
	since     time.Time // zero while nothing is awaited
	on        *socket
	reused    bool // the connection was a kept one
	forAnswer bool
}

func (s *silence) begin(w wait) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wait, s.since = w, time.Now()
}

// beginHandshake does nothing if the request has meanwhile been given a kept
// connection, and the new one is left for a later request.
func (s *silence) beginHandshake(on *socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.on == nil {
		s.wait = wait{since: time.Now(), on: on}
	}
}

// reset is for a request that needs a connection.
func (s *silence) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wait = wait{}
}

func (s *silence) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.since = time.Time{}
}

func (s *silence) current() wait {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.wait
}

// watchSilence returns an error when a request's wait should end, and otherwise
// lasts as long as ctx. A server that has accepted a request is not asked again
// soon: Warewulf, for one, gives the second request a half-written file.
func (c *Client) watchSilence(ctx context.Context, name string, s *silence, limits Timeouts) error {
	tick, nextNotice := min(timing.SilenceCheck, limits.Stall), timing.FirstNotice
	for sleep := min(tick, limits.Answer); retry.Sleep(ctx, sleep) == nil; {
		w, limit := s.current(), limits.Stall
		if sleep = tick; w.since.IsZero() {
			continue
		}
		if w.forAnswer {
			limit = limits.Answer
		}
		waited := time.Since(w.since)
		if waited > timing.Diagnose {
			// An error here means that the connection has closed; its reader says why.
			if state, err := w.on.state(); err == nil {
				if state.unacked > 0 && w.reused {
					return errUnacknowledged
				}
				if state.unacked > 0 { // so the request has not been accepted
					w.forAnswer, limit = false, min(limit, limits.Stall)
				}
				if err := c.checkMTU(w.on, state, waited >= limit); err != nil {
					return err
				}
			}
		}
		switch {
		case waited >= limit && w.forAnswer && limit > limits.Stall:
			return advise(StallError(limit), "look in the server's log; if it needs longer to build its answer, raise ibboot.answer-timeout")
		case waited >= limit:
			return StallError(limit)
		case waited >= nextNotice && w.forAnswer && limit > limits.Stall:
			c.Logger().Printf("%s: waiting for the server, which has accepted the request and may be building the answer (%v of %v)", name, waited.Round(time.Second), limit)
			nextNotice += timing.NextNotice
		}
		sleep = min(tick, limit-waited)
	}
	return nil
}
