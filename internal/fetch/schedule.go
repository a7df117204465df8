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
// A source is left
//   - when it fails (judge), or the whole file fails a check (blame);
//   - when it is a mirror or the swarm, and falls silent (watchSilence);
//   - when another should finish clearly sooner (watchRate), even one that is resting.
//
// A download gives up
//   - when the boot server refuses for good, or its file fails a check and no
//     other way of asking is left;
//   - when the boot server has failed, and the file has got no further than before
//     for as long as the request allows (giveUp). That may be for ever;
//   - when the boot server sends nothing for the request's Timeout, which is a
//     script's --timeout;
//   - when its context ends, or memory cannot be freed.
//
// No fault of a mirror or the swarm ends a download, and their turns do not count
// against the boot server's time.
//
// Errors say what may follow them (errors.go):
//
//	retryable      the same request could succeed later; any error that is not marked
//	retry.AtOnce   the way of asking has changed, which it can only a few times
//	badFile        the file is whole, and has failed a check
//	final          the boot server is at fault, though another source had the turn:
//	               it is away when asked to confirm a mirror's file, for one

// A Source is somewhere that a file can come from.
type Source interface {
	// Fill goes on from what file holds if it can, and otherwise begins it again.
	// It returns nil when the file is whole, and an error when it fails or ctx ends.
	// The watchers read file meanwhile, and they alone touch the candidates.
	Fill(ctx context.Context, file *assembly.File) error
}

// A candidate is a source, and how it has done.
type candidate struct {
	Source
	*location
	standing
	excluded bool // it is not asked for this file again; never the boot server
	outpaced int  // how often it has been left for being slow
	backoff  *retry.Backoff
}

// A standing is what is known of a source. A mirror's lasts beyond one file.
type standing struct {
	rate      float64   // bytes a second when it was last found slow; zero if never, or if it has failed since
	notBefore time.Time // it rests until then
	demoted   bool      // it is a mirror that now comes after the boot server
	unreached bool      // its last failure may have been the network's
}

func (c *candidate) resting() bool { return time.Now().Before(c.notBefore) }

// A scheduler gets one download's file, in as many attempts as it takes.
type scheduler struct {
	*download
	candidates []*candidate // the mirrors in this node's order, the boot server, and the swarm
	server     *candidate
	next       *candidate // if set, it has the next turn, rested or not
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

// giveUp returns the download's error if it has got no further for too long, or
// has only one try, as for a signature.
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
	received int64         // how many bytes had ever arrived by then
	result   *payload.File // if it succeeded
}

func (s *scheduler) newTurn(c *candidate) turn {
	return turn{candidate: c, began: time.Now(), received: s.file.Progress().Received}
}

// attempt has one source complete the file while it is watched, and checks the result.
func (s *scheduler) attempt(ctx context.Context, c *candidate) (turn, error) {
	t := s.newTurn(c)
	watched, leave := context.WithCancelCause(ctx)
	var watchers sync.WaitGroup
	watchers.Go(func() { leave(s.watchSilence(watched, t)) })
	watchers.Go(func() { leave(s.watchRate(watched, t)) })
	err := c.Fill(watched, s.file)
	// A source that was interrupted says only that, so the watcher's reason counts.
	// A signature's failure is kept, since an image with keys lets no script catch it.
	if why := context.Cause(watched); why != nil && err != nil && retryable(err) && !errs.Has[*SignatureError](err) && !errs.Has[final](err) {
		err = why
	}
	leave(nil)
	watchers.Wait()
	if err == nil || errors.Is(err, assembly.ErrEnough) { // the latter, if only its start is wanted
		t.result, err = s.finish(ctx)
	}
	return t, err
}

// judge decides what follows a failed attempt. An error ends the download.
func (s *scheduler) judge(ctx context.Context, t turn, err error) error {
	have := s.file.Progress()
	headway := have.Held - s.furthest
	if headway > 0 {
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
	case t.role == mirror && errors.Is(err, web.ErrCut) && s.canResume(t.location) && headway >= timing.Headway:
		s.next = t.candidate // a mirror that hangs up now and then still gets there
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
	// If the fault is the network's, the nodes must not all leave their mirrors for
	// it. So those mirrors are forgiven, and come first again after this rest.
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
	if s.advanced = s.advanced.Add(time.Since(t.began)); s.advanced.After(time.Now()) {
		s.resetIdle() // the turn is taken off the clock, and no more
	}
	demoted := t.demoted
	blameless := !retryable(err) && (errors.Is(err, ErrNotFound) || errs.Has[*payload.TooLargeError](err) || errors.Is(err, errNotForMirrors))
	if !blameless {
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
// all, it is asked once past any cache, and once more without joining parts
// that no validator ties together (distrust).
func (s *scheduler) blame(t turn, err error) error {
	origins := s.file.Origins()
	s.furthest = 0 // the next file's bytes are progress
	if err := s.file.Discard(); err != nil {
		return err
	}
	for _, role := range []role{peers, mirror} {
		for _, c := range s.candidates {
			if c.role == role && slices.ContainsFunc(origins, c.gave) {
				if c.excluded = true; c != t.candidate {
					t = s.newTurn(c) // the last turn was not its own
				}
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
	t.outpaced++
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
// when ctx ends. Without a Timeout, the boot server's protocol decides how long
// that server may be silent.
func (s *scheduler) watchSilence(ctx context.Context, t turn) error {
	timeout := s.request.Timeout
	limit, since, failure := timeout, s.advanced, timedOut(timeout, nil)
	if t.role != bootServer {
		if limit = timing.MirrorSilence; t.role == peers {
			limit = s.limits().SwarmSilence
		}
		if timeout > 0 {
			limit = min(limit, seconds(timeout.Seconds()*timing.TimeoutShare))
		}
		since, failure = t.began, web.StallError(limit.Round(time.Millisecond))
	}
	for limit > 0 && ctx.Err() == nil {
		left := limit - time.Since(later(since, s.file.Progress().Arrived))
		if left <= 0 {
			return failure
		}
		select {
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
	<-ctx.Done()
	return nil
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
	alone := true
	for retry.Sleep(ctx, timing.Measure) == nil {
		if t.role == peers && s.sharing.engine.Load() == nil { // matching the file is no part of its rate
			rates = meter{{time.Now(), t.received}}
			continue
		}
		// Other nodes now share the boot server's link, so its earlier rate promises nothing.
		// Nodes that went back for it would crowd the swarm out for the rest.
		if t.role == peers && alone && (*s.sharing.engine.Load()).HasCompany() {
			alone, s.server.rate = false, 1
		}
		// The boot server may have been slow only for a moment, so it is measured again.
		if t.role == peers && time.Now().After(nextProbe) {
			if rate, faster := s.sharing.probeServer(ctx, rates.mean()); faster {
				s.server.rate = rate
			}
			nextProbe = time.Now().Add(probes.Next())
		}
		rates.note(s.file.Progress().Received)
		if s.file.HashBacklog() > timing.HashLag {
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
		bytes, share := missing, timing.ResumeShare
		restarts := rival.role != peers && !s.canResume(rival.location)
		if restarts {
			bytes, share = missing+float64(have.Held), timing.RestartShare
		}
		promised := s.limits().SwitchCost.Seconds() + bytes/s.expectedRate(rival) // infinite at a rate of zero
		// A source that is left again and again gets longer each time, so one of them finishes.
		window := max(least, seconds(min(promised*timing.WindowShare, timing.LongestWindow.Seconds()))) << min(c.outpaced, 10)
		rate, known := rates.over(window)
		if !known || restarts && rate == 0 { // a pause is no reason to throw bytes away
			continue
		}
		if rate = max(rate, 1); promised < share*missing/rate && promised < soonest {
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
		return c.rate // zero after a failure, so that it never takes over
	}
	return s.limits().ServerRate // a guess, for a mirror too
}
