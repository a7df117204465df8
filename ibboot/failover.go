package ibboot

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/port"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script/env"
)

const (
	// A port with a lease waits for a better port, so that a node keeps one
	// identity from boot to boot.
	linkedGrace   = 2 * time.Second  // if the better port has a link
	trainingGrace = 5 * time.Second  // if its function is starting, or its link may still be training
	chosenGrace   = 10 * time.Second // in either case, if the operator gave the order

	// lastChance is how long the other ports have to get a lease, once one has
	// failed for good or has asked to leave.
	lastChance = 30 * time.Second
	// loopTimeout is how long a script may loop in vain while another port
	// waits. It doubles with each turn, so that a long loop can still finish.
	loopTimeout = 10 * time.Second
)

// A bootPort is a port as failover sees it.
type bootPort interface {
	// prepare takes the port as far as a lease. It changes no address or route,
	// so all ports may run it at once.
	prepare(ctx context.Context) (leasedPort, error)
	linkState() linkState
	status() *report.Status
	// Describe returns the port as a config sees it while another port boots.
	Describe() env.Link
	Seed() retry.Seed
}

// A leasedPort is a port that is ready for its turn.
type leasedPort interface {
	// attempt follows the site's config. Only one port runs it at a time. It
	// records its own end in the status, while syslog can still be reached.
	attempt(ctx context.Context, t turn) (outcome, error)
	// Close undoes the port's set-up, and releases its lease unless it was used.
	Close(used bool) error
}

type linkState int

const (
	linkUp linkState = iota
	linkTraining
	linkDown
)

// A turn tells an attempt about the other ports.
type turn struct {
	others []env.Link
	// otherReady reports whether one of them has a lease and is waiting.
	otherReady func() bool
	// shouldYield reports whether a script that has looped in vain for so long
	// should end its attempt with env.ErrYield.
	shouldYield func(wasted time.Duration) bool
	// firstOfSeveral marks a port's first turn, if another port may boot too.
	firstOfSeveral bool
}

// onlyTurn is the turn of a node that has no other port.
var onlyTurn = turn{otherReady: func() bool { return false }, shouldYield: func(time.Duration) bool { return false }}

// An outcome is where a config led.
type outcome struct {
	*Result
	// tentative marks an exit or a reboot, which is how servers turn away a port
	// that they do not know. It is obeyed only if no other port boots.
	tentative bool
	// inconclusive marks an error after which the port may yet boot: its script
	// was looping, or its server was away. No tentative outcome overrules it.
	inconclusive bool
}

// summary is the word for the attempt's last line.
func (o outcome) summary() string {
	if o.held {
		return report.AskedToReboot
	}
	return string(o.Action)
}

// A scanResult is what one look for ports has found.
type scanResult struct {
	ports   []bootPort // best first
	pending port.Pending
}

// A failover chooses the port that boots. Every port is prepared at once, and
// those that get a lease take turns.
type failover struct {
	// find also starts the adapters that are still wanted, if it may.
	find    func(ctx context.Context, mayStart func() bool) scanResult
	changed <-chan struct{} // a reason to call find at once
	retry   bool            // give a port that fails another turn
	ordered bool            // the operator gave the order
	giveUp  time.Time       // unless a port has a lease by then; zero for never

	candidates []*candidate // best first, and then those that have disappeared
	current    *candidate   // whose turn it is
	postponed  *Result      // a tentative outcome
	pending    port.Pending
	otherReady atomic.Bool
	// promising is the status of the port that has the first turn of all, until that goes
	// badly. No more adapters are started meanwhile, since the jump would wait for them.
	promising atomic.Pointer[report.Status]

	workers  sync.WaitGroup
	found    chan scanResult
	prepared chan preparation
	finished chan turnEnd
}

// A candidate is a port and its history in one failover.
type candidate struct {
	bootPort
	present   bool
	preparing bool
	leased    leasedPort // from the end of prepare to the end of its turn
	graceEnd  time.Time  // when it stops waiting for better ports
	turns     int
	failed    bool // since it last got a lease
	settled   bool // its last turn ended in a tentative outcome, or a conclusive failure
	backoff   *retry.Backoff
	notBefore time.Time
}

type preparation struct {
	*candidate
	leased leasedPort
	err    error
}

type turnEnd struct {
	outcome
	err error
}

// run returns the result to act on, or nil if there is none. The port that led
// to it is returned still set up, unless the result was postponed. All other
// ports are undone.
func (f *failover) run(ctx context.Context) (*Result, *candidate) {
	f.found, f.prepared, f.finished = make(chan scanResult), make(chan preparation), make(chan turnEnd)
	ctx, cancel := context.WithCancel(ctx)
	f.workers.Go(func() { f.scan(ctx) })
	result, winner := f.loop(ctx)
	cancel()
	f.workers.Wait()
	for _, c := range f.candidates {
		if c.leased != nil && c != winner {
			c.undo()
		}
	}
	return result, winner
}

func (f *failover) loop(ctx context.Context) (*Result, *candidate) {
	for {
		var graceOver <-chan time.Time
		if f.current == nil {
			next := f.next()
			switch {
			case errors.Is(ctx.Err(), context.Canceled), ctx.Err() != nil && slices.ContainsFunc(f.candidates, (*candidate).cutShort):
				return nil, nil
			case ctx.Err() != nil, next == nil && f.exhausted():
				return f.postponed, nil
			case next == nil:
			case f.pending.Probing.Before(len(f.betterThan(next))): // the jump would wait for that probe anyway
			case f.mustWait(next):
				graceOver = time.After(time.Until(next.graceEnd))
			default:
				f.startTurn(ctx, next)
			}
		}
		f.publishReady()

		done := ctx.Done()
		if f.current != nil {
			done = nil // the attempt ends by itself, and may have loaded a kernel
		}
		select {
		case found := <-f.found:
			f.update(found)
			f.startDue(ctx)
		case p := <-f.prepared:
			f.endPrepare(ctx, p)
		case end := <-f.finished:
			if winner := f.endTurn(ctx, end); winner != nil {
				return end.Result, winner
			}
		case <-graceOver:
		case <-done:
		}
	}
}

// scan looks for ports again and again, since an adapter may appear at any time.
func (f *failover) scan(ctx context.Context) {
	for backoff := retry.New(0, 50*time.Millisecond, 2*time.Second); ; {
		select {
		case f.found <- f.find(ctx, f.mayStart):
		case <-ctx.Done():
		}
		select {
		case <-time.After(backoff.Next()):
		case <-f.changed:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
	}
}

// mayStart reports whether more adapters may be started. A turn that is waiting, as for
// its link or its server, has gone badly: it goes on waiting until another port is ready.
func (f *failover) mayStart() bool {
	if status := f.promising.Load(); status != nil {
		if code, retrying := status.Holdup(); code != "" && !retrying {
			f.promising.Store(nil)
		}
	}
	return f.promising.Load() == nil
}

// update brings the candidates into line with the ports that are there.
func (f *failover) update(found scanResult) {
	ports := found.ports
	for i, p := range ports {
		if slices.ContainsFunc(f.candidates, func(c *candidate) bool { return c.bootPort == p }) {
			continue
		}
		// A better port that was waited for has yet to train its link.
		for _, c := range f.candidates {
			if c.leased != nil && f.behindPending(c) && slices.Contains(ports[i:], c.bootPort) {
				c.graceEnd = time.Now().Add(f.grace(c))
			}
		}
		f.candidates = append(f.candidates, &candidate{bootPort: p, backoff: retry.New(p.Seed(), 2*time.Second, 30*time.Second)})
	}
	f.pending = found.pending
	for _, c := range f.candidates {
		c.present = slices.Contains(ports, c.bootPort)
	}
	rank := func(c *candidate) uint { return uint(slices.Index(ports, c.bootPort)) } // -1, for the absent, sorts last
	slices.SortStableFunc(f.candidates, func(a, b *candidate) int { return cmp.Compare(rank(a), rank(b)) })
}

// startDue prepares every port that is idle and may have a turn.
func (f *failover) startDue(ctx context.Context) {
	for _, c := range f.candidates {
		idle := c.present && !c.preparing && c.leased == nil
		if !idle || !f.eligible(c) || time.Now().Before(c.notBefore) {
			continue
		}
		c.preparing = true
		f.workers.Go(func() {
			leased, err := c.prepare(ctx)
			if err != nil {
				c.status().End(ctx, err)
			}
			select {
			case f.prepared <- preparation{c, leased, err}:
			case <-ctx.Done():
				if err == nil {
					c.status().Warn(leased.Close(false))
				}
			}
		})
	}
}

func (f *failover) endPrepare(ctx context.Context, p preparation) {
	c := p.candidate
	c.preparing = false
	if p.err != nil {
		f.fail(ctx, c)
		return
	}
	c.leased, c.failed, c.graceEnd = p.leased, false, time.Now().Add(f.grace(c))
}

// grace returns how long a port with a lease waits for a better one.
func (f *failover) grace(c *candidate) time.Duration {
	switch {
	case f.ordered:
		return chosenGrace
	case f.behindPending(c), slices.ContainsFunc(f.betterThan(c), func(b *candidate) bool { return b.linkState() == linkTraining }):
		return trainingGrace
	}
	return linkedGrace
}

// behindPending reports whether a better port than c has yet to appear.
func (f *failover) behindPending(c *candidate) bool {
	return f.pending.All.Before(len(f.betterThan(c)))
}

// eligible reports whether a port may have another turn.
func (f *failover) eligible(c *candidate) bool {
	return (f.postponed == nil || !c.settled) && (f.retry || !c.failed)
}

// mayLease reports whether a port is there, and has a link or may soon have one.
func (c *candidate) mayLease() bool { return c.present && c.linkState() != linkDown }

// cutShort reports whether the port's last turn was stopped before its end.
func (c *candidate) cutShort() bool { return c.turns > 0 && !c.settled }

func (f *failover) betterThan(c *candidate) []*candidate {
	return f.candidates[:slices.Index(f.candidates, c)]
}

// next returns the waiting port that has had the fewest turns, and of those the
// best. It returns nil if none is waiting.
func (f *failover) next() (next *candidate) {
	for _, c := range f.candidates {
		waiting := c.leased != nil && c != f.current && f.eligible(c)
		if waiting && (next == nil || c.turns < next.turns) {
			next = c
		}
	}
	return next
}

// publishReady lets the running attempt see whether another port is waiting.
func (f *failover) publishReady() { f.otherReady.Store(f.next() != nil) }

// mustWait reports whether a better port may yet have its turn before c: its
// first, or the one after both have yielded.
func (f *failover) mustWait(c *candidate) bool {
	due := func(b *candidate) bool { return b.turns <= c.turns && !b.settled && !b.failed && b.mayLease() }
	return time.Now().Before(c.graceEnd) && (f.behindPending(c) || slices.ContainsFunc(f.betterThan(c), due))
}

// exhausted reports whether it is time to stop waiting for a lease.
func (f *failover) exhausted() bool {
	if !f.giveUp.IsZero() && time.Now().After(f.giveUp) {
		return true
	}
	someAreOut := slices.ContainsFunc(f.candidates, func(c *candidate) bool { return !f.eligible(c) })
	someMayBoot := slices.ContainsFunc(f.candidates, func(c *candidate) bool { return f.eligible(c) && c.mayLease() })
	return someAreOut && !someMayBoot && !f.pending.All.Any
}

func (f *failover) startTurn(ctx context.Context, c *candidate) {
	timeout := loopTimeout << min(c.turns, 10)
	t := turn{
		otherReady: f.otherReady.Load,
		shouldYield: func(wasted time.Duration) bool {
			if wasted < timeout {
				return false
			}
			f.promising.Store(nil)
			return f.otherReady.Load()
		},
		firstOfSeveral: c.turns == 0 && f.pending.All.Any,
	}
	for _, other := range f.candidates {
		if other != c && other.present {
			t.others = append(t.others, other.Describe())
			t.firstOfSeveral = t.firstOfSeveral || c.turns == 0 && other.mayLease()
		}
	}
	f.current = c
	if !slices.ContainsFunc(f.candidates, func(c *candidate) bool { return c.turns > 0 }) {
		f.promising.Store(c.status())
	}
	f.publishReady()
	go func(leased leasedPort) {
		o, err := leased.attempt(ctx, t)
		f.finished <- turnEnd{o, err}
	}(c.leased)
}

// endTurn returns the port if its outcome is final, and otherwise undoes it.
func (f *failover) endTurn(ctx context.Context, end turnEnd) *candidate {
	c := f.current
	f.current = nil
	c.turns++
	if end.err == nil && !end.tentative {
		return c
	}
	f.promising.Store(nil)
	c.undo()
	c.settled = !end.inconclusive && ctx.Err() == nil
	switch {
	case end.err == nil:
		f.postpone(c, end.Result)
	case errors.Is(end.err, env.ErrYield):
		c.notBefore = time.Now().Add(c.backoff.Next())
	default:
		f.fail(ctx, c)
	}
	if end.inconclusive && !f.giveUp.IsZero() {
		f.giveUp = c.notBefore.Add(lastChance)
	}
	return nil
}

// postpone keeps a tentative result. The next boot device is preferred to a
// reboot, which is the usual answer to a port that the server does not know.
func (f *failover) postpone(c *candidate, result *Result) {
	if f.postponed == nil || result.Action == LocalBoot || f.postponed.held && !result.held {
		f.postponed = result
	}
	f.giveUp = time.Now().Add(lastChance)
	if !f.exhausted() {
		c.status().Printf("the other ports have their turn before %s", result.Action)
	}
}

func (f *failover) fail(ctx context.Context, c *candidate) {
	if ctx.Err() != nil {
		return
	}
	c.failed, c.notBefore = true, time.Now().Add(c.backoff.Next())
	if f.eligible(c) {
		c.status().Printf("trying again in %.0fs", time.Until(c.notBefore).Seconds())
	} else {
		f.giveUp = time.Now().Add(lastChance)
	}
}

func (c *candidate) undo() {
	c.status().Warn(c.leased.Close(false))
	c.leased = nil
}

// faults returns what stands in each port's way.
func (f *failover) faults() (faults []*report.Fault) {
	for _, c := range f.candidates {
		wait, failure := c.status().Faults()
		if wait != nil && c.present {
			faults = append(faults, wait)
		}
		if failure != nil && (wait == nil || wait.Code != failure.Code) {
			faults = append(faults, failure)
		}
	}
	return faults
}
