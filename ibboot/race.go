package ibboot

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/retry"
)

const (
	// A port with a lease waits this long for a better one that has a link, so
	// that a node keeps one identity from boot to boot.
	defaultGrace = 2 * time.Second
	chosenGrace  = 10 * time.Second // where the operator gave the order

	// Without Retry, the other ports have this long after a failure.
	lastChance = 30 * time.Second
	// A dry run has this long to get a lease, unless its context says how long.
	dryRunPatience = time.Minute

	// An adapter is given this long to appear before its absence is a fault.
	adapterPatience = 2 * time.Second
)

// A race is one call of Load. Each port gets as far as a lease on its own, which
// changes no address or route. The race then lets one at a time go on.
type race struct {
	*Loader
	began    time.Time
	entrants []*entrant // best first, and then those that have disappeared
	arrivals chan arrival
	leased   atomic.Int32 // ports that are waiting for their turn
	workers  sync.WaitGroup
	absence  *diag.Fault // why there is no port, if there is none
	giveUp   time.Time   // unless a port has a lease by then; zero for never
}

// An entrant is a port in a race.
type entrant struct {
	*port
	present    bool
	connecting bool
	link       *link // set once it has a lease, until its turn
	leasedAt   time.Time
	failure    *Fault // of its last attempt
	backoff    *retry.Backoff
	notBefore  time.Time
}

type arrival struct {
	*entrant
	link *link
	err  error
}

func newRace(l *Loader) *race {
	return &race{Loader: l, began: time.Now(), arrivals: make(chan arrival)}
}

func (r *race) run(ctx context.Context) (*Result, error) {
	if _, bounded := ctx.Deadline(); r.cfg.DryRun && !bounded {
		r.giveUp = r.began.Add(dryRunPatience)
	}
	racing, cancel := context.WithCancel(ctx)
	result := r.hold(racing)
	cancel()
	r.undoLosers()
	if r.finder.modules != nil {
		for _, doing := range r.finder.modules.Busy() {
			r.finder.log.printf("the kernel is still %s; a jump or a reboot waits for that, up to two minutes", doing)
		}
	}
	if result == nil {
		return nil, r.faults(ctx)
	}
	return result, nil
}

// hold returns nil once ctx has ended or no port has a chance left.
func (r *race) hold(ctx context.Context) *Result {
	scans := retry.New(0, 50*time.Millisecond, 2*time.Second)
	scan := time.After(0)
	for ctx.Err() == nil {
		next, grace := r.next()
		if next != nil {
			if result := r.turn(ctx, next); result != nil {
				return result
			}
			continue
		}
		if grace == nil && r.hopeless() {
			break
		}
		select {
		case <-scan:
			r.enter(ctx)
			scan = time.After(scans.Next())
		case a := <-r.arrivals:
			r.arrive(a)
		case <-grace:
		case <-ctx.Done():
		}
	}
	return nil
}

// enter starts every port that is there and is due an attempt.
func (r *race) enter(ctx context.Context) {
	var ports []*port
	if ports, r.absence = r.finder.find(ctx); r.absence == nil {
		r.finder.log.moveOn()
	} else if time.Since(r.began) >= adapterPatience {
		r.finder.log.wait(r.absence)
	}
	for _, p := range ports {
		if !slices.ContainsFunc(r.entrants, func(e *entrant) bool { return e.port == p }) {
			p.log.moveOn()
			r.entrants = append(r.entrants, &entrant{port: p, backoff: retry.New(retry.Seed(p.GUID), 2*time.Second, 30*time.Second)})
		}
	}
	rank := func(e *entrant) uint { return uint(slices.Index(ports, e.port)) } // the absent come last
	slices.SortStableFunc(r.entrants, func(a, b *entrant) int { return cmp.Compare(rank(a), rank(b)) })

	for _, e := range r.entrants {
		e.present = slices.Contains(ports, e.port)
		due := e.failure == nil || r.cfg.Retry && time.Now().After(e.notBefore)
		if e.present && due && !e.connecting && e.link == nil {
			r.start(ctx, e)
		}
	}
}

func (r *race) start(ctx context.Context, e *entrant) {
	e.connecting = true
	watch := newStopwatch(r.began)
	if e.failure == nil {
		watch.lap("adapter")
	} else {
		watch.lap("earlier attempts")
	}
	r.workers.Go(func() {
		link, err := connect(ctx, r.cfg, e.port, watch)
		if err == nil {
			r.leased.Add(1)
		}
		select {
		case r.arrivals <- arrival{e, link, err}:
		case <-ctx.Done():
			if err == nil {
				e.log.warn(link.close())
			}
		}
	})
}

func (r *race) arrive(a arrival) {
	a.connecting, a.entrant.link, a.leasedAt = false, a.link, time.Now()
	if a.err != nil && !errors.Is(a.err, errStopped) {
		r.fail(a.entrant, a.log.failure(a.err))
	}
}

func (r *race) fail(e *entrant, fault *Fault) {
	e.log.moveOn()
	e.failure, e.notBefore = fault, time.Now().Add(e.backoff.Next())
	if r.cfg.Retry {
		e.log.printf("trying again in %.0fs", time.Until(e.notBefore).Seconds())
	} else {
		r.giveUp = time.Now().Add(lastChance)
	}
}

// next returns the port whose turn it is. If that port should first wait for a
// better one, it returns a channel that tells when it has waited enough.
func (r *race) next() (*entrant, <-chan time.Time) {
	i := slices.IndexFunc(r.entrants, func(e *entrant) bool { return e.link != nil })
	if i < 0 {
		return nil, nil
	}
	grace := defaultGrace
	if len(r.cfg.Ports) > 1 {
		grace = chosenGrace
	}
	e := r.entrants[i]
	if left := grace - time.Since(e.leasedAt); left > 0 && slices.ContainsFunc(r.entrants[:i], (*entrant).promising) {
		return nil, time.After(left)
	}
	return e, nil
}

// promising reports whether the port may have a lease soon.
func (e *entrant) promising() bool {
	waiting := e.log.waitingFor()
	return e.connecting && e.failure == nil && (waiting == nil || waiting.Code != diag.NoLink)
}

func (r *race) hopeless() bool {
	if !r.giveUp.IsZero() && time.Now().After(r.giveUp) && r.leased.Load() == 0 {
		return true
	}
	failed := slices.ContainsFunc(r.entrants, func(e *entrant) bool { return e.failure != nil })
	return !r.cfg.Retry && failed && !slices.ContainsFunc(r.entrants, (*entrant).promising)
}

// turn boots from e's lease. It returns nil, with e undone, if that fails.
func (r *race) turn(ctx context.Context, e *entrant) *Result {
	link := e.link
	e.link = nil
	r.leased.Add(-1)

	var others []*port
	for _, other := range r.entrants {
		if other != e && other.present {
			others = append(others, other.port)
		}
	}
	result, fault := r.bootFrom(ctx, link, others, func() bool { return r.leased.Load() > 0 })
	if fault == nil && result.Action == Boot && !r.cfg.DryRun {
		r.winner = link
		return result
	}
	e.log.warn(link.close())
	if fault != nil && ctx.Err() == nil {
		r.fail(e, fault)
	}
	return result
}

// undoLosers waits for the ports that have been stopped, and undoes those that
// never had their turn.
func (r *race) undoLosers() {
	r.workers.Wait()
	for _, e := range r.entrants {
		if e.link != nil {
			e.log.warn(e.link.close())
		}
	}
}

// faults returns what stands in each port's way, the furthest first.
func (r *race) faults(ctx context.Context) error {
	var faults []*Fault
	if r.absence != nil {
		faults = append(faults, r.finder.log.fault(r.absence))
	}
	for _, e := range r.entrants {
		waiting := e.log.waitingFor()
		if waiting != nil && e.present {
			faults = append(faults, waiting)
		}
		if e.failure != nil && (waiting == nil || waiting.Code != e.failure.Code) {
			faults = append(faults, e.failure)
		}
	}
	if len(faults) == 0 {
		return r.finder.log.fault(diag.Failure(errors.Join(errStopped, context.Cause(ctx))))
	}
	slices.SortStableFunc(faults, func(a, b *Fault) int {
		return slices.Index(diag.Codes, b.Code) - slices.Index(diag.Codes, a.Code)
	})
	errs := make([]error, len(faults))
	for i, f := range faults {
		errs[i] = f
	}
	return errors.Join(errs...)
}
