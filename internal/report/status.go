package report

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/text"
)

// reminder is how often an unchanged wait is logged again, for an operator who
// attaches to the console late.
const reminder = time.Minute

// A Status is the state of one port: its stage, what it is waiting for, and why
// it last failed. It logs each change. It is safe for concurrent use.
type Status struct {
	log   *Log
	port  string
	place atomic.Pointer[Place]

	mu      sync.Mutex
	stage   Stage
	entered time.Time
	spent   map[Stage]time.Duration
	waits   map[Stage]*problem
	failure *problem
	attempt attempt
	setback setback // of the last attempt that ended
}

// A problem is a fault that lasts.
type problem struct {
	fault           *Fault
	stage           Stage
	dedupKey        string
	since, loggedAt time.Time
}

// Status returns a new Status for a port, or with "" for the whole machine.
func (l *Log) Status(port string) *Status {
	s := &Status{log: l, port: text.Escape(port)}
	s.Locate(Place{})
	s.Begin(time.Now())
	s.attempt.number = 0 // none has begun yet
	return s
}

// Begin starts an attempt. The time since the boot began is charged to finding
// the adapter, or else to the attempts before this one.
func (s *Status) Begin(boot time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stage, s.entered = Adapter, boot
	s.attempt = attempt{number: s.attempt.number + 1, began: boot}
	s.spent, s.waits = map[Stage]time.Duration{}, map[Stage]*problem{}
	if s.failure != nil {
		s.spent[earlier], s.entered, s.attempt.began = time.Since(boot), time.Now(), time.Now()
	}
}

const earlier Stage = "earlier attempts"

// Enter moves the port to a stage, which it may have been in before.
func (s *Status) Enter(stage Stage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spent[s.stage] += time.Since(s.entered)
	s.stage, s.entered = stage, time.Now()
}

// Stage returns the stage that the port is in.
func (s *Status) Stage() Stage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stage
}

// Times says how long the attempt has spent in each stage.
func (s *Status) Times() string {
	s.Enter(s.Stage())
	s.mu.Lock()
	defer s.mu.Unlock()
	var line strings.Builder
	var total time.Duration
	for _, stage := range append([]Stage{earlier}, stages...) {
		if spent, entered := s.spent[stage]; entered {
			fmt.Fprintf(&line, "%s %.2fs, ", stage, spent.Seconds())
			total += spent
		}
	}
	return fmt.Sprintf("%stotal %.2fs", &line, total.Seconds())
}

// Wait records what a stage is waiting for, and logs it if that has changed.
// While an earlier stage is waiting too, nothing is logged: a pulled cable
// explains a stalled download.
func (s *Status) Wait(stage Stage, f *Fault) { s.WaitKeyed(stage, f, fmt.Sprint(f.Cause, f.Next)) }

// WaitKeyed is Wait for a cause that holds counts or times. Only a change of
// dedupKey counts as a change.
func (s *Status) WaitKeyed(stage Stage, f *Fault, dedupKey string) {
	now := time.Now()
	wait := &problem{s.Explain(f), stage, dedupKey, now, now}
	s.mu.Lock()
	old := s.waits[stage]
	s.waits[stage] = wait
	// A wait for carrier goes on under the code of its cause, once that is known.
	sameCode := old != nil && (old.fault.Code == wait.fault.Code || old.fault.Code == NoCarrier)
	if sameCode {
		wait.since = old.since
	}
	repeated := sameCode && old.dedupKey == dedupKey && now.Sub(old.loggedAt) < reminder
	hidden := s.firstWait() != wait
	if repeated {
		wait.loggedAt = old.loggedAt
	} else if hidden {
		wait.loggedAt = time.Time{}
	}
	s.mu.Unlock()

	if !sameCode {
		s.logCleared(old)
	}
	if !repeated && !hidden {
		s.logFault(stage, wait.fault)
	}
}

// ClearWait ends a stage's wait, if it has one.
func (s *Status) ClearWait(stage Stage) { s.logCleared(s.takeWait(stage)) }

// DropWait forgets a wait that was given up, and so has not cleared.
func (s *Status) DropWait(stage Stage) { s.takeWait(stage) }

func (s *Status) takeWait(stage Stage) *problem {
	s.mu.Lock()
	defer s.mu.Unlock()
	wait := s.waits[stage]
	delete(s.waits, stage)
	return wait
}

func (s *Status) firstWait() *problem {
	for _, stage := range stages {
		if wait := s.waits[stage]; wait != nil {
			return wait
		}
	}
	return nil
}

// logCleared is silent about a fault that was never logged.
func (s *Status) logCleared(p *problem) {
	if p != nil && !p.loggedAt.IsZero() {
		line := fmt.Sprintf("%s cleared after %.1fs", p.fault.Code, time.Since(p.since).Seconds())
		s.add(Event{Stage: p.stage, Text: line, Cleared: p.fault, Code: p.fault.Code})
	}
}

// End records how an attempt ended. An error is logged as its failure, unless
// ctx has ended, and the attempt is summed up, unless ctx was cancelled. Success
// clears an earlier failure, and is followed by Conclude.
func (s *Status) End(ctx context.Context, err error) {
	s.mu.Lock()
	last, now := s.failure, time.Now()
	switch {
	case err == nil:
		s.failure = nil
		defer s.logCleared(last)
	case ctx.Err() == nil:
		s.failure = &problem{fault: s.Explain(err), stage: s.stage, since: now, loggedAt: now}
		if last != nil {
			s.failure.since = last.since
		}
		clear(s.waits)
		defer s.conclude(s.failure.fault.Code, true)
		defer s.logFault(s.stage, s.failure.fault)
	default:
		if s.firstWait() == nil { // a wait says more than "timed out"
			s.waits[s.stage] = &problem{fault: s.Explain(AsStopped(err)), stage: s.stage}
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			defer s.conclude(s.firstWait().fault.Code, true)
		}
	}
	s.mu.Unlock()
}

// Faults returns what the port is waiting for and why it last failed. Either
// may be nil.
func (s *Status) Faults() (wait, failure *Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.firstWait(); p != nil {
		wait = p.fault
	}
	if s.failure != nil {
		failure = s.failure.fault
	}
	return wait, failure
}
