package env

import (
	"context"
	"time"

	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
)

// A Pacer slows a config that repeats itself, so that it floods neither its
// server nor the console. A loop that gets somewhere runs at full speed.
//
// Take ":retry chain kernel || goto retry". The second request is the same as
// the first, so the Pacer pauses before it, and before each one after that. A
// loop that changes its URL each time is caught by a budget of requests, and one
// that makes no request by a budget of work. The budgets count only once the
// config has come back to where it has been, so a long one is not taken for a loop.
type Pacer struct {
	cfg     PacerConfig
	backoff *retry.Backoff
	asked   map[string]bool // since the last pause, so that a round pauses only once
	credit  int             // for requests
	work    int             // in bytes handled
	pauses  int
	waits   int // pauses, and the config's own sleeps
	looping bool
	wasted  time.Duration // in waits and failed requests, since it began to loop
}

// PacerConfig says how a Pacer waits.
type PacerConfig struct {
	Seed retry.Seed
	Log  report.Logger
	// Caught, if set, is given the error of a request that fails in a loop, and
	// nil when the next request starts.
	Caught func(error)
	// An unattended run skips the pauses, and ends with ErrLoop a config that needs many.
	mode.Mode
	// OtherPortReady reports whether another port is waiting for its turn.
	OtherPortReady func() bool
	// ShouldYield reports whether a loop that has wasted so long should end
	// with ErrYield.
	ShouldYield func(wasted time.Duration) bool
}

const (
	// A request costs 1 of the credit, and a fruitless one fruitlessCost more.
	requestCredit  = 1024
	fruitlessCost  = 20
	creditPerPause = 4 * fruitlessCost

	// freeWork is about 200,000 short lines, and workPerPause about 1,000.
	freeWork     = 32 << 20
	workPerPause = 160 << 10
	// maxWork ends scripts that have no loop, but call one another so often that
	// they might as well have. Each request counts as requestWork.
	maxWork     = 256 << 20
	requestWork = 4 << 10

	// unattendedPauses lets a plan see the end of a loop that counts ten attempts.
	unattendedPauses = 12
)

// NewPacer returns a Pacer for all the configs of one attempt.
func NewPacer(cfg PacerConfig) *Pacer {
	return &Pacer{cfg: cfg, backoff: retry.New(cfg.Seed, time.Second, 30*time.Second), asked: map[string]bool{}, credit: requestCredit}
}

// Reset starts afresh, because a person has just made a choice.
func (p *Pacer) Reset() { *p = *NewPacer(p.cfg) }

// Request makes one use of the network, after a pause if it repeats an earlier
// one with the same key.
func (p *Pacer) Request(ctx context.Context, key string, do func() error) error {
	if p.asked[key] || p.looping && p.credit <= 0 {
		if err := p.Pause(ctx, "repeats its requests"); err != nil {
			return err
		}
	}
	p.asked[key] = true
	p.credit--
	if !p.looping {
		p.Work(requestWork)
	}
	began := time.Now()
	p.caught(nil)
	err := do()
	if err != nil {
		p.caught(err)
		p.Fruitless()
		p.waste(time.Since(began))
	}
	return err
}

func (p *Pacer) caught(err error) {
	if p.cfg.Caught != nil && (p.looping || err == nil) {
		p.cfg.Caught(err)
	}
}

// Fruitless charges for a request that failed, whose file was freed again, or
// that only brought another config.
func (p *Pacer) Fruitless() { p.credit -= fruitlessCost }

// Work charges for bytes handled.
func (p *Pacer) Work(bytes int) { p.work += bytes }

// Step comes before each line. It pauses once the work is over budget.
func (p *Pacer) Step(ctx context.Context) error {
	if !p.looping && p.work >= maxWork {
		return Abortf("the scripts have no loop, but have handled more than the limit of %d MiB", maxWork>>20)
	}
	if !p.looping || p.work < freeWork {
		return nil
	}
	p.work = freeWork - workPerPause
	return p.Pause(ctx, "loops")
}

// Waited records a sleep of the config's own, or a prompt that timed out.
func (p *Pacer) Waited(d time.Duration) {
	p.waits++
	p.waste(d)
}

// Waits counts the pauses and sleeps so far. A round of a loop that has had one
// needs no other.
func (p *Pacer) Waits() int { return p.waits }

func (p *Pacer) waste(d time.Duration) {
	if p.looping {
		p.wasted += d
	}
}

// Loop comes at the start of each further round. It returns ErrYield if the
// loop has kept another port waiting for long enough.
func (p *Pacer) Loop() error {
	if !p.looping {
		p.looping, p.credit, p.work = true, requestCredit, 0
	}
	if p.cfg.ShouldYield(p.wasted) {
		return Abort(ErrYield)
	}
	return nil
}

// OtherPortReady reports whether another port is waiting for its turn.
func (p *Pacer) OtherPortReady() bool { return p.cfg.OtherPortReady() }

// Pause waits, a little longer each time. Why follows "the script".
func (p *Pacer) Pause(ctx context.Context, why string) error {
	if err := p.Loop(); err != nil {
		return err
	}
	clear(p.asked)
	p.credit = max(p.credit, creditPerPause)
	delay := p.backoff.Next()
	p.Waited(delay)
	if p.cfg.Unattended {
		if p.pauses++; p.pauses > unattendedPauses {
			return Abort(ErrLoop)
		}
		return nil
	}
	p.cfg.Log.Printf("the script %s; waiting %.1fs", why, delay.Seconds())
	return retry.Sleep(ctx, delay)
}
