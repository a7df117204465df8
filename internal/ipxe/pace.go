package ipxe

import (
	"fmt"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
)

const (
	// A run may spend requestCredit before it is slowed, and each pause earns it
	// creditPerPause more. A request costs 1, or fruitlessCost if it fails,
	// is freed again or only brings another script. That catches loops whose URL
	// keeps changing.
	requestCredit  = 1024
	fruitlessCost  = 20
	creditPerPause = 4 * fruitlessCost

	// freeWork is about 200,000 short lines, and workPerPause about 1,000.
	freeWork     = 32 << 20
	workPerPause = 160 << 10
	// printCost is for each line that a loop prints, as a serial console is slow.
	printCost = 8 << 10

	// planPauses lets a plan see the end of a loop that counts ten attempts.
	planPauses = 12
)

// A pacer slows a script that repeats itself, so that it floods neither its
// server nor the console. A loop that gets somewhere runs at full speed.
type pacer struct {
	backoff *retry.Backoff
	pauses  int
	// asked holds the requests since the last pause, so that a loop pauses once
	// a round however many it makes.
	asked        map[string]bool
	credit, work int
	// waited counts the waits, the script's own too, that a round may contain.
	waited int
}

func newPacer(seed retry.Seed) pacer {
	return pacer{backoff: retry.New(seed, time.Second, 30*time.Second), asked: map[string]bool{}, credit: requestCredit}
}

// attended starts afresh, because a person has just made a choice.
func (p *pacer) attended() {
	p.backoff.Reset()
	clear(p.asked)
	p.credit, p.work = requestCredit, 0
}

// paceRequest comes before each use of the network.
func (m *machine) paceRequest(what string) error {
	if m.script != nil {
		// The depth counts, so that endless nesting meets its limit at once.
		what = fingerprint(fmt.Sprint(m.depth), m.script.where(), what)
	}
	if m.pace.asked[what] || m.pace.credit <= 0 {
		if err := m.pause("repeats its requests"); err != nil {
			return err
		}
	}
	m.pace.asked[what] = true
	m.pace.credit--
	return nil
}

// paceJump pauses a loop that has neither changed a setting nor waited since its
// last round.
func (m *machine) paceJump(s *script) error {
	state := func() int { return 1 + m.settings.version + m.pace.waited }
	if s.jumps[s.line] == state() {
		if err := m.pause("loops"); err != nil {
			return err
		}
	}
	s.jumps[s.line] = state()
	return nil
}

// paceWork catches every other endless loop, such as one that only counts.
func (m *machine) paceWork() error {
	if m.pace.work < freeWork {
		return nil
	}
	m.pace.work = freeWork - workPerPause
	return m.pause("loops")
}

func (m *machine) pause(why string) error {
	p := &m.pace
	clear(p.asked)
	p.credit = max(p.credit, creditPerPause)
	p.waited++
	if m.Plan {
		if p.pauses++; p.pauses > planPauses {
			return Abort(ErrLoop)
		}
		return nil
	}
	delay := p.backoff.Next()
	m.printf("the script %s; waiting %.1fs", why, delay.Seconds())
	return retry.Sleep(m.ctx, delay)
}
