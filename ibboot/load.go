package ibboot

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ibboot/ibboot/internal/diag"
)

const (
	// A dry run has this long to get a lease, unless its context says how long.
	dryRunPatience = time.Minute
	// An adapter is given this long to appear before its absence is a fault.
	adapterPatience = 2 * time.Second
)

// realPort and realLease put the machine's ports behind failover's interfaces.
type realPort struct {
	*Loader
	*port
	began time.Time
}

type realLease struct {
	*Loader
	link *link
}

func (p realPort) status() *log { return p.log }

func (p realPort) linkState() linkState {
	switch waiting := p.log.waitingFor(); {
	case waiting == nil || waiting.Code != diag.NoLink:
		return linkUp
	case time.Since(p.foundAt) < diag.TrainingTime/2:
		return linkTraining
	}
	return linkDown
}

func (p realPort) prepare(ctx context.Context) (leasedPort, error) {
	watch := newStopwatch(p.began)
	watch.lap("adapter")
	k, err := connect(ctx, p.cfg, p.port, watch)
	return realLease{p.Loader, k}, err
}

func (l realLease) close(bool) error { return l.link.close() }

func (l realLease) attempt(ctx context.Context, t turn) (outcome, error) {
	var others []*port
	for _, other := range t.others {
		others = append(others, other.(realPort).port)
	}
	result, err := l.bootFrom(ctx, l.link, others, t.otherReady)
	return outcome{Result: result}, err
}

func (l *Loader) load(ctx context.Context) (*Result, error) {
	began := time.Now()
	var absence *diag.Fault
	f := &failover{retry: l.cfg.Retry, ordered: len(l.cfg.Ports) > 1, find: func(ctx context.Context) (found []bootPort) {
		var ports []*port
		if ports, absence = l.finder.find(ctx); absence == nil {
			l.finder.log.moveOn()
		} else if time.Since(began) >= adapterPatience {
			l.finder.log.wait(absence)
		}
		for _, p := range ports {
			found = append(found, realPort{l, p, began})
		}
		return found
	}}
	if _, bounded := ctx.Deadline(); l.cfg.DryRun && !bounded {
		f.giveUp = began.Add(dryRunPatience)
	}
	result, winner := f.run(ctx)
	if l.finder.modules != nil {
		for _, doing := range l.finder.modules.Busy() {
			l.finder.log.printf("the kernel is still %s; a jump or a reboot waits for that, up to two minutes", doing)
		}
	}
	if winner != nil && result.Action == Boot && !l.cfg.DryRun {
		l.winner = winner.(realLease).link
	} else if winner != nil {
		l.finder.log.warn(winner.close(true))
	}
	if result != nil {
		return result, nil
	}
	faults := f.faults()
	if absence != nil {
		faults = append(faults, l.finder.log.fault(absence))
	}
	if len(faults) == 0 {
		return nil, l.finder.log.fault(diag.Failure(errors.Join(errStopped, context.Cause(ctx))))
	}
	slices.SortStableFunc(faults, func(a, b *Fault) int {
		return slices.Index(diag.Codes, b.Code) - slices.Index(diag.Codes, a.Code)
	})
	errs := make([]error, len(faults))
	for i, f := range faults {
		errs[i] = f
	}
	return nil, errors.Join(errs...)
}
