package fetch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
)

// This file is the only place that chooses a source, waits, or gives up. The
// figures that it names are in timing/timing.go.
//
// One source fills the file at a time. The mirrors come first, then the boot
// server, and then any mirror that has failed before (choose). The swarm only
// ever takes over from a slow boot server.
//
// A source is left when it fails, when the file fails a check (blame), when a
// mirror or the swarm falls silent, or when another would finish sooner (watch).
//
// A download gives up when the boot server refuses for good, when its file fails
// a check with nobody else to blame, when there has been no progress for as long
// as the request allows (giveUp), or when its context ends. No fault of a mirror
// or of the swarm ends a download.

// A Source is somewhere that a file can come from.
type Source interface {
	// Fill goes on from what file holds if it can, and otherwise begins it again.
	// It returns nil when the file is whole, and an error when it fails or ctx ends.
	Fill(ctx context.Context, file *assembly.File) error
}

// A candidate is a source, and how it has done.
type candidate struct {
	Source
	*location
	standing
	excluded  bool // it is not asked for this file again
	timesLeft int  // for being slow
	backoff   *retry.Backoff
}

// A standing is what is known of a source. A mirror's lasts beyond one file.
type standing struct {
	rate      float64   // bytes a second when it was left for being slow, or else zero
	notBefore time.Time // it rests until then
	demoted   bool      // it is a mirror that now comes after the boot server
	unreached bool      // its last failure may have been the network's
}

func (c *candidate) resting() bool { return time.Now().Before(c.notBefore) }

// A scheduler gets one download's file, in as many attempts as it takes.
type scheduler struct {
	*download
	candidates []*candidate // the mirrors, the boot server and the swarm
	server     *candidate
	next       *candidate // if set, it has the next turn
	sharing    *sharing   // nil if there is no swarm

	failure  error     // the boot server's last
	furthest int64     // the most bytes that the file has held
	advanced time.Time // when that last grew, or the clock was reset
}

func (s *scheduler) run(ctx context.Context) (*payload.File, error) {
	s.resetIdle()
	for {
		c := s.choose()
		if c == nil {
			if err := s.wait(ctx); err != nil {
				return nil, err
			}
			continue
		}
		t, err := s.attempt(ctx, c)
		if err == nil {
			return t.result, nil
		}
		if err := s.judge(ctx, t, err); err != nil {
			return nil, err
		}
	}
}

// choose returns whose turn it is, or nil if all are resting.
func (s *scheduler) choose() (c *candidate) {
	if c, s.next = s.next, nil; c != nil {
		return c
	}
	for _, demoted := range []bool{false, true} {
		for _, c := range s.candidates {
			// A mirror must not undo the boot server's progress while that rests.
			undoes := c.role == mirror && s.serverCanResume() && !s.canResume(c.location)
			if c.role != peers && c.demoted == demoted && !c.excluded && !c.resting() && !undoes {
				return c
			}
		}
	}
	return nil
}

// wait sleeps for a moment of the boot server's rest, unless it is time to give up.
func (s *scheduler) wait(ctx context.Context) error {
	if err := s.giveUp(); err != nil {
		return err
	}
	step := min(time.Until(s.server.notBefore), timing.GiveUpCheck)
	if timeout := s.request.Timeout; timeout > 0 {
		step = min(step, timeout-time.Since(s.advanced))
	}
	if retry.Sleep(ctx, step) != nil {
		return s.interrupted(ctx, s.failure, false)
	}
	return nil
}

// giveUp returns the download's error if it has got no further for too long.
// Bytes that only make up for lost ones are no progress.
func (s *scheduler) giveUp() error {
	switch idle, r := time.Since(s.advanced), s.request; {
	case s.oneTry, r.Timeout == 0 && r.GiveUp != nil && r.GiveUp(idle, s.furthest):
		return s.failure
	case r.Timeout > 0 && idle >= r.Timeout:
		return timedOut(r.Timeout, s.failure)
	}
	return nil
}

// resetIdle restarts the clock that a download gives up by.
func (s *scheduler) resetIdle() { s.advanced = time.Now() }

// A turn is one source's attempt.
type turn struct {
	*candidate
	began    time.Time
	received int64         // the file's count of bytes by then
	result   *payload.File // if it succeeded
}

// attempt has one source complete the file while it is watched, and checks the result.
func (s *scheduler) attempt(ctx context.Context, c *candidate) (turn, error) {
	t := turn{candidate: c, began: time.Now(), received: s.file.Progress().Received}
	watched, leave := context.WithCancelCause(ctx)
	var watchers sync.WaitGroup
	watchers.Go(func() { leave(s.watchSilence(watched, t)) })
	watchers.Go(func() { leave(s.watchRate(watched, t)) })
	err := c.Fill(watched, s.file)
	if why := context.Cause(watched); err != nil && why != nil && retryable(err) && !errs.Has[*SignatureError](err) && !errs.Has[final](err) {
		err = why // the source was only interrupted
	}
	leave(nil)
	watchers.Wait()
	if err == nil || errors.Is(err, assembly.ErrEnough) {
		t.result, err = s.finish(ctx)
	}
	return t, err
}

// judge decides what follows a failed attempt. An error ends the download.
func (s *scheduler) judge(ctx context.Context, t turn, err error) error {
	have := s.file.Progress()
	if have.Held > s.furthest {
		s.furthest, s.advanced = have.Held, later(s.advanced, have.Arrived)
		s.server.backoff.Reset()
	}
	slow, isSlow := errors.AsType[outpaced](err)
	switch {
	case ctx.Err() != nil:
		return s.interrupted(ctx, s.failure, true)
	case errors.Is(err, ErrTimedOut) && s.failure != nil && !errs.Has[*SignatureError](err):
		return timedOut(s.request.Timeout, s.failure)
	case errors.Is(err, ErrTimedOut) || errs.Has[final](err):
		return err
	case errs.Has[badFile](err):
		return s.blame(t, err)
	case retry.IsAtOnce(err):
		s.askAgain(t.candidate, err)
	case isSlow && slow.of != s.file.First(): // the file has begun again since it was measured
		s.next = t.candidate
	case isSlow:
		return s.handOver(t, slow)
	case t.role == mirror && errors.Is(err, web.ErrCut) && s.canResume(t.location) && have.Received-t.received > s.limits().Unsplit/16:
		s.next = t.candidate // it is getting there
	case t.role != bootServer:
		s.setAside(t, err)
	case !retryable(err):
		return err
	default:
		return s.restServer(err)
	}
	return nil
}

// askAgain gives c the next turn, since the way in which it is asked has changed.
func (s *scheduler) askAgain(c *candidate, why error) {
	s.logAskingAgain(c.location, why)
	s.next = c
	s.resetIdle()
}

// restServer has the boot server rest after a failure that may pass.
func (s *scheduler) restServer(err error) error {
	s.failure = err
	if err := s.giveUp(); err != nil {
		return err
	}
	// Jitter comes on top of Retry-After, which is the same for every node.
	rest := retryAfter(err) + s.server.backoff.Next()
	s.server.standing = standing{notBefore: time.Now().Add(rest)}
	s.announceRetry(err, rest)
	// If the fault is the network's, the nodes must not all leave their mirrors for it.
	for _, c := range s.candidates {
		if c.role == mirror && c.unreached && errs.Has[web.UnreachableError](err) {
			c.standing = s.server.standing
			s.remember(c)
		}
	}
	return nil
}

// setAside has a mirror or the swarm rest after a failure, or excludes it if the
// failure would repeat. A mirror is also demoted, unless it only lacks this file.
func (s *scheduler) setAside(t turn, err error) {
	if s.failure == nil || t.role == peers {
		s.resetIdle() // the boot server still gets all of its time
	}
	demoted := t.demoted
	if !errors.Is(err, ErrNotFound) && !errs.Has[*payload.TooLargeError](err) && !errors.Is(err, errNotForMirrors) {
		// The time that the boot server would have taken for the same bytes is not wasted.
		worth := float64(s.file.Progress().Received-t.received) / max(s.expectedRate(s.server), 1)
		wasted := seconds(min(max(time.Since(t.began).Seconds()-worth, 0), timing.LongestWaste.Seconds()))
		slow, _ := errors.AsType[outpaced](err)
		t.standing = standing{
			rate:      slow.rate,
			notBefore: time.Now().Add(retryAfter(err) + t.backoff.Next() + timing.RestFactor*wasted),
			demoted:   t.role == mirror,
			unreached: errs.Has[web.UnreachableError](err) || errs.Has[web.StallError](err),
		}
		s.remember(t.candidate)
	}
	switch {
	case retryable(err):
	case errors.Is(err, errNotForMirrors):
		s.exclude(func(c *candidate) bool { return c.role == mirror })
	case t.role == mirror:
		t.excluded = true
	default:
		s.sharing.ruleOutVersion() // a new image has a new swarm
	}
	s.logSetAside(t.location, err, t.demoted && !demoted)
}

func (s *scheduler) exclude(which func(*candidate) bool) {
	for _, c := range s.candidates {
		c.excluded = c.excluded || which(c)
	}
}

// blame follows a failed check. The least trusted source that had a part in the
// file is left out, and the file is fetched again. If the boot server gave it
// all, it is asked once past any cache, and once for a file in one piece.
func (s *scheduler) blame(t turn, err error) error {
	origins := s.file.Origins()
	if err := s.file.Discard(); err != nil {
		return err
	}
	for _, role := range []role{peers, mirror} {
		for _, c := range s.candidates {
			if c.role == role && slices.ContainsFunc(origins, c.gave) {
				c.excluded, t.candidate = true, c
				s.setAside(t, err)
				return nil
			}
		}
	}
	why := s.distrust(origins, err)
	if why == nil {
		return err
	}
	s.askAgain(s.server, why)
	return nil
}

// handOver gives the next turn to the source that should be faster.
func (s *scheduler) handOver(t turn, slow outpaced) error {
	t.timesLeft++
	s.next = slow.by
	s.resetIdle()
	if t.role != bootServer {
		s.setAside(t, slow)
		return nil // what it has brought is kept until another source begins again
	}
	t.rate = slow.rate
	s.logLeavingServer(slow, slow.by.location)
	if slow.by.role == mirror && !s.canResume(slow.by.location) {
		return s.file.Discard()
	}
	return nil
}

// watchSilence returns an error when no byte has arrived for too long, or nil
// when ctx ends. Without a script's timeout, the boot server's protocol decides
// how long that server may be silent.
func (s *scheduler) watchSilence(ctx context.Context, t turn) error {
	const never = time.Duration(math.MaxInt64)
	timeout, limit := never, never
	switch t.role {
	case mirror:
		limit = timing.MirrorSilence
	case peers:
		limit = s.limits().SwarmSilence
	}
	if s.request.Timeout > 0 {
		if timeout = s.request.Timeout; t.role != bootServer {
			limit = min(limit, time.Duration(float64(timeout)*timing.TimeoutShare))
		}
	}
	for {
		arrived := s.file.Progress().Arrived
		toTimeout, toLimit := timeout-time.Since(later(arrived, s.advanced)), limit-time.Since(later(arrived, t.began))
		switch {
		case toTimeout <= 0:
			return timedOut(timeout, nil)
		case toLimit <= 0:
			return web.StallError(limit.Round(time.Millisecond))
		case retry.Sleep(ctx, min(toTimeout, toLimit, timing.IdlePayload)) != nil:
			return nil
		}
	}
}

// An outpaced error leaves a source for one that should finish sooner.
type outpaced struct {
	rate float64 // of the source that is left; never zero
	by   *candidate
	of   *assembly.Origin // the answer that had begun the file
}

func (e outpaced) Error() string { return fmt.Sprintf("it sends only %s", perSecond(e.rate)) }

// watchRate returns an outpaced error when another source should take over, or
// nil when ctx ends.
func (s *scheduler) watchRate(ctx context.Context, t turn) error {
	if len(s.candidates) == 1 {
		<-ctx.Done()
		return nil
	}
	rates := meter{{t.began, t.received}}
	probes := retry.New(s.client.Seed, timing.FirstProbe, timing.LongestProbe)
	nextProbe := t.began.Add(probes.Next())
	for retry.Sleep(ctx, timing.Measure) == nil {
		if t.role == peers && !s.sharing.started.Load() { // the boot server's samples are no part of its rate
			rates = meter{{time.Now(), t.received}}
			continue
		}
		// The boot server may have been slow only for a moment, so it is measured again.
		if t.role == peers && time.Now().After(nextProbe) {
			if rate, faster := s.sharing.probeServer(ctx, rates.mean()); faster {
				s.server.rate = rate
			}
			nextProbe = time.Now().Add(probes.Next())
		}
		rates.note(s.file.Progress().Received)
		if s.file.HashBacklog() > s.limits().Unsplit {
			continue // the hash sets the pace, and not the source
		}
		slow := s.fastestRival(t.candidate, rates)
		if slow.by == nil {
			continue
		}
		if slow.by.role != peers {
			return slow
		}
		err := s.sharing.mayTakeOver(ctx)
		if err == nil {
			return slow
		}
		if retryable(err) {
			slow.by.standing = standing{notBefore: time.Now().Add(retryAfter(err) + slow.by.backoff.Next())}
		} else {
			s.sharing.ruleOutVersion()
			s.warnNotShared(err)
		}
	}
	return nil
}

// fastestRival compares the time that c needs for the rest of the file, at its
// present rate, with the time that each other source promises. The result has
// no rival unless one is clearly better.
func (s *scheduler) fastestRival(c *candidate, rates meter) (best outpaced) {
	first, have := s.file.First(), s.file.Progress()
	missing := float64(have.Size - have.Held)
	if have.Size < 0 {
		missing = timing.UnknownSize
	}
	least := [...]time.Duration{bootServer: timing.ServerWindow, mirror: timing.MirrorWindow, peers: timing.SwarmWindow}[c.role]
	soonest := math.Inf(1)
	for _, rival := range s.candidates {
		if rival == c || rival.excluded || rival.role == peers && (c != s.server || !s.sharing.worthTrying()) {
			continue
		}
		bytes, gain := missing, timing.ResumeGain
		restarts := rival.role != peers && !s.canResume(rival.location)
		if restarts {
			bytes, gain = missing+float64(have.Held), timing.RestartGain
		}
		promised := s.limits().SwitchCost.Seconds() + bytes/s.expectedRate(rival) // infinite at a rate of zero
		// A source that is left again and again gets longer each time, so one of them finishes.
		window := max(least, seconds(min(promised*timing.WindowShare, timing.LongestWindow.Seconds()))) << min(c.timesLeft, 10)
		rate, known := rates.over(window)
		if !known || restarts && rate == 0 { // a pause is no reason to throw bytes away
			continue
		}
		if rate = max(rate, 1); promised < gain*missing/rate && promised < soonest {
			soonest, best = promised, outpaced{rate, rival, first}
		}
	}
	return best
}

// expectedRate returns the bytes a second that c should give if it took over now.
func (s *scheduler) expectedRate(c *candidate) float64 {
	switch {
	case c.role == peers && !c.resting():
		return s.limits().SwarmRate // more nodes may have joined since it was left
	case c.rate > 0 || c.resting() || c.demoted:
		return c.rate
	}
	return s.limits().ServerRate
}
