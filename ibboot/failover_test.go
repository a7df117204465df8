package ibboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/port"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/syslog"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script/env"
)

const never = 1000 * time.Hour

// A fakePort is a port whose server does as its script says. Times count from
// the start of the test.
type fakePort struct {
	name            string
	appears, leaves time.Duration
	// A port with a start is a PCI function, which appears that long after it is bound.
	// It can be bound once its firmware is ready.
	start, firmware time.Duration
	linkAt          time.Duration // its link trains for 30 s, and is then down until this time
	leaseTakes      time.Duration
	prepareErr      error
	recovers        bool // from prepareErr, after one try
	// script has a word for each turn, the last of which repeats: boot, fail, away,
	// exit, reboot, poweroff, hang, loop, slow, which boots after 100 s, stall, which
	// waits until another port is ready, or uefi, which boots only as UEFI.
	script string

	rig   *rig
	log   *report.Status
	turns int
	bound time.Time
}

// A rig runs a failover and records what it did.
type rig struct {
	failover
	began time.Time

	mu      sync.Mutex
	trace   []string // such as "a boot"
	console []string
	open    map[string]int // set-ups that have not been undone
	inTurn  int
	t       *testing.T
}

func (r *rig) now() time.Duration { return time.Since(r.began) }

func (r *rig) note(p *fakePort, what string, opened int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trace = append(r.trace, p.name+" "+what)
	if r.open[p.name] += opened; r.open[p.name] > 1 || r.open[p.name] < 0 {
		r.t.Errorf("%s is set up %d times over: %v", p.name, r.open[p.name], r.trace)
	}
}

// turns returns the trace without the leases and their ends.
func (r *rig) turns() string {
	return strings.Join(slices.DeleteFunc(slices.Clone(r.trace), func(entry string) bool {
		return strings.HasSuffix(entry, " leased") || strings.HasSuffix(entry, " released")
	}), ", ")
}

func (p *fakePort) status() *report.Status { return p.log }

func (p *fakePort) Describe() env.Link { return env.Link{Driver: p.name} }

func (p *fakePort) Seed() retry.Seed { return 0 }

func (p *fakePort) linkState() linkState {
	switch now := p.rig.now(); {
	case now >= p.linkAt:
		return linkUp
	case now < 30*time.Second:
		return linkTraining
	}
	return linkDown
}

func (p *fakePort) prepare(ctx context.Context) (leasedPort, error) {
	p.log.Begin(p.rig.began)
	if err := retry.Sleep(ctx, p.linkAt-p.rig.now()); err != nil {
		return nil, &report.Fault{Code: report.NoLink, Cause: "down"}
	}
	if err := retry.Sleep(ctx, p.leaseTakes); err != nil {
		return nil, &report.Fault{Code: report.NoDHCP, Cause: "silence"}
	}
	if p.prepareErr != nil {
		p.rig.note(p, "broke", 0)
		err := p.prepareErr
		if p.recovers {
			p.prepareErr = nil
		}
		return nil, err
	}
	p.rig.note(p, "leased", 1)
	return p, nil
}

func (p *fakePort) Close(used bool) error {
	if used {
		p.rig.t.Errorf("%s kept a lease that it did not use", p.name)
	}
	p.rig.note(p, "released", -1)
	return nil
}

func (p *fakePort) attempt(ctx context.Context, t turn) (_ outcome, err error) {
	defer func() { p.log.End(ctx, err) }()
	if p.rig.inTurn++; p.rig.inTurn > 1 || slices.ContainsFunc(t.others, func(l env.Link) bool { return l.Driver == p.name }) {
		p.rig.t.Errorf("%s has its turn with %d others, or beside itself", p.name, p.rig.inTurn-1)
	}
	defer func() { p.rig.inTurn-- }()
	words := strings.Fields(p.script)
	word := words[min(p.turns, len(words)-1)]
	p.turns++
	p.rig.note(p, word, 0)
	result := func(action Action) *Result {
		return &Result{Action: action, Cmdline: fmt.Sprintf("%s of %d", p.name, 1+len(t.others))}
	}
	switch word {
	case "fail":
		time.Sleep(3 * time.Second)
		return outcome{}, &report.Fault{Code: report.FetchFailed, Cause: "404"}
	case "away":
		time.Sleep(10 * time.Second)
		return outcome{inconclusive: true}, &report.Fault{Code: report.FetchFailed, Cause: "silence"}
	case "exit":
		return outcome{Result: result(LocalBoot), tentative: true}, nil
	case "reboot":
		return outcome{Result: result(Reboot), tentative: true}, nil
	case "poweroff":
		return outcome{Result: result(PowerOff)}, nil
	case "uefi":
		if t.firstOfSeveral {
			return outcome{inconclusive: true}, env.ErrYield
		}
	case "slow":
		time.Sleep(100 * time.Second)
	case "stall":
		stalled := &report.Fault{Code: report.NoCarrier, Cause: "pulled"}
		for p.log.Wait(report.Link, stalled); !t.otherReady() && ctx.Err() == nil; {
			time.Sleep(time.Second)
		}
		return outcome{inconclusive: true}, stalled
	case "hang", "loop":
		for wasted := time.Duration(0); word == "hang" || !t.shouldYield(wasted); wasted += time.Second {
			if retry.Sleep(ctx, time.Second) != nil {
				return outcome{}, &report.Fault{Code: report.FetchFailed, Cause: "stalled"}
			}
		}
		return outcome{inconclusive: true}, env.ErrYield
	}
	return outcome{Result: result(Boot)}, nil
}

// A scene is a node's ports, best first, and what should become of them.
type scene struct {
	ports          []fakePort
	retry, ordered bool
	giveUp         time.Duration
	timeout        time.Duration // an hour if zero
	cancel         bool          // in place of the timeout

	turns       string
	result      string        // such as "boot a of 2", or the faults
	after, upTo time.Duration // the bounds of its duration
	says, omits string
}

func (s scene) run(t *testing.T) *rig {
	r := &rig{began: time.Now(), open: map[string]int{}, t: t}
	log := newLog(func(e Event) { r.console = append(r.console, e.String()) }, syslog.New())
	ports := slices.Clone(s.ports)
	for i := range ports {
		p := &ports[i]
		p.name, p.rig = string(rune('a'+i)), r
		p.log = log.Status(p.name)
	}
	r.retry, r.ordered = s.retry, s.ordered
	if s.giveUp != 0 {
		r.giveUp = r.began.Add(s.giveUp)
	}
	changed := make(chan struct{}, 2*len(ports))
	r.changed = changed
	signalAfter := func(d time.Duration) { time.AfterFunc(d, func() { changed <- struct{}{} }) }
	for _, p := range ports {
		if p.firmware != 0 {
			signalAfter(p.firmware)
		}
	}
	r.find = func(_ context.Context, mayStart func() bool) (found scanResult) {
		for i := range ports {
			p := &ports[i]
			if p.start != 0 && p.bound.IsZero() && mayStart() && r.now() >= p.firmware {
				p.bound = time.Now()
				r.note(p, "bound", 0)
				signalAfter(p.start)
			}
			switch rank := (port.Rank{Any: r.now() < 30*time.Second, After: len(found.ports)}); {
			case p.start == 0 || !p.bound.IsZero() && time.Since(p.bound) >= p.start:
				if r.now() >= p.appears && (p.leaves == 0 || r.now() < p.leaves) {
					found.ports = append(found.ports, p)
				}
			case p.bound.IsZero():
				found.pending.All = cmp.Or(found.pending.All, rank)
			default:
				found.pending.All, found.pending.Probing = cmp.Or(found.pending.All, rank), cmp.Or(found.pending.Probing, rank)
			}
		}
		return found
	}
	if s.timeout == 0 {
		s.timeout = time.Hour
	}
	ctx, cancel := context.WithTimeout(t.Context(), s.timeout+time.Millisecond)
	defer cancel()
	if s.cancel {
		time.AfterFunc(s.timeout, cancel)
	}

	result, winner := r.run(ctx)
	var got []string
	if result != nil {
		got = append(got, fmt.Sprint(result.Action, " ", result.Cmdline))
	} else {
		for _, fault := range r.faults() {
			got = append(got, fault.Port+" "+fault.Code)
		}
	}
	if strings.Join(got, ", ") != s.result || s.turns != "" && r.turns() != s.turns {
		t.Errorf("got %q after turns %q, want %q after %q", got, r.turns(), s.result, s.turns)
	}
	if r.now() < s.after || r.now() > s.upTo {
		t.Errorf("it took %v, want %v to %v", r.now(), s.after, s.upTo)
	}
	for i := range ports {
		if p := &ports[i]; (r.open[p.name] == 1) != (winner != nil && winner.leased == leasedPort(p)) {
			t.Errorf("%s is left set up %d times, and the winner is %v", p.name, r.open[p.name], winner)
		}
	}
	console := strings.Join(r.console, "\n")
	if !strings.Contains(console, s.says) || s.omits != "" && strings.Contains(console, s.omits) {
		t.Errorf("want %q and not %q on the console:\n%s", s.says, s.omits, console)
	}
	return r
}

func TestFailover(t *testing.T) {
	const s = time.Second
	type ports = []fakePort
	boots, fails, exits, reboots := fakePort{script: "boot"}, fakePort{script: "fail"}, fakePort{script: "exit"}, fakePort{script: "reboot"}
	silent, unplugged := fakePort{leaseTakes: never}, fakePort{linkAt: never}
	late := func(d time.Duration, script string) fakePort { return fakePort{leaseTakes: d, script: script} }
	function := func(firmware, start time.Duration) fakePort {
		return fakePort{firmware: firmware, start: start, leaseTakes: s, script: "boot"}
	}
	broken := fakePort{leaseTakes: s, prepareErr: &report.Fault{Code: report.NoAdapter, Cause: "gone"}}

	for name, scene := range map[string]scene{
		"one port":          {ports: ports{boots}, turns: "a boot", result: "boot a of 1"},
		"the best port":     {ports: ports{boots, boots}, turns: "a boot", result: "boot a of 2"},
		"the best of three": {ports: ports{late(s, "boot"), boots, boots}, turns: "a boot", result: "boot a of 3", after: s, upTo: s},
		"a late adapter":    {ports: ports{{appears: 20 * s, script: "boot"}}, result: "boot a of 1", after: 20 * s, upTo: 22 * s},
		"no adapter":        {timeout: 9 * s, after: 9 * s, upTo: 10 * s},

		"no wait for a worse port":       {ports: ports{boots, silent}, result: "boot a of 2"},
		"a better port with no lease":    {ports: ports{silent, boots}, result: "boot b of 2", after: 2 * s, upTo: 2 * s},
		"a better port that trains":      {ports: ports{{linkAt: 3 * s, leaseTakes: s, script: "boot"}, boots}, result: "boot a of 2", after: 4 * s, upTo: 4 * s},
		"a better port with no cable":    {ports: ports{unplugged, boots}, result: "boot b of 2", after: 5 * s, upTo: 5 * s},
		"one that is long past training": {ports: ports{unplugged, late(40*s, "boot")}, result: "boot b of 2", after: 40 * s, upTo: 40 * s},
		"one that has disappeared":       {ports: ports{{leaseTakes: never, leaves: s}, late(9*s, "boot")}, result: "boot b of 1", after: 9 * s, upTo: 9 * s},
		"one that appears later":         {ports: ports{{appears: s, leaseTakes: 3 * s, script: "boot"}, late(4*s, "boot")}, result: "boot a of 2", after: 4 * s, upTo: 6 * s},
		"one that has failed":            {ports: ports{broken, late(2*s, "boot")}, retry: true, result: "boot b of 2", after: 2 * s, upTo: 2 * s},
		"the operator's order":           {ports: ports{late(9*s, "boot"), boots}, ordered: true, result: "boot a of 2", after: 9 * s, upTo: 9 * s},
		"which is not waited for ever":   {ports: ports{unplugged, boots}, ordered: true, result: "boot b of 2", after: 10 * s, upTo: 10 * s},

		"a better function that ends last":   {ports: ports{function(0, 12*s), function(0, s)}, result: "boot a of 2", after: 13 * s, upTo: 13 * s},
		"a worse one is not waited for":      {ports: ports{function(0, s), function(0, 12*s)}, result: "boot a of 1", after: 2 * s, upTo: 2 * s},
		"better firmware that is late":       {ports: ports{function(4*s, 3*s), boots}, result: "boot a of 2", after: 8 * s, upTo: 8 * s},
		"its link has time to train":         {ports: ports{{start: 6 * s, linkAt: 10 * s, script: "boot"}, boots}, result: "boot a of 2", after: 10 * s, upTo: 10 * s},
		"better firmware that is stuck":      {ports: ports{function(never, s), boots}, turns: "b boot", result: "boot b of 1", after: 5 * s, upTo: 5 * s},
		"a better probe that hangs":          {ports: ports{function(0, never), boots}, result: "boot b of 1", after: 30 * s, upTo: 32 * s},
		"none is bound during a boot":        {ports: ports{{script: "slow"}, function(s, s)}, turns: "a slow", result: "boot a of 1", after: 100 * s, upTo: 100 * s},
		"but once that has failed":           {ports: ports{fails, function(s, s)}, turns: "a fail, b bound, b boot", result: "boot b of 2", after: 5 * s, upTo: 7 * s},
		"or has stalled":                     {ports: ports{{script: "stall"}, function(s, s)}, turns: "a stall, b bound, b boot", result: "boot b of 2", after: 3 * s, upTo: 6 * s},
		"or has looped in vain":              {ports: ports{{script: "loop"}, function(s, s)}, turns: "a loop, b bound, b boot", result: "boot b of 2", after: 12 * s, upTo: 15 * s},
		"a reboot waits for a late function": {ports: ports{reboots, function(9*s, s)}, turns: "a reboot, b bound, b boot", result: "boot b of 2", after: 11 * s, upTo: 11 * s},

		"a failure ends it":     {ports: ports{fails}, turns: "a fail", result: "a fetch-failed", after: 3 * s, upTo: 3 * s, omits: "trying again"},
		"so does one in set-up": {ports: ports{broken}, turns: "a broke", result: "a no-adapter", after: s, upTo: s},
		"the next port":         {ports: ports{fails, boots}, turns: "a fail, b boot", result: "boot b of 2", after: 3 * s, upTo: 3 * s},
		"a slow next port":      {ports: ports{fails, late(30*s, "boot")}, turns: "a fail, b boot", result: "boot b of 2", after: 30 * s, upTo: 30 * s},
		"a last chance":         {ports: ports{fails, silent}, turns: "a fail", result: "a fetch-failed, b no-dhcp", after: 33 * s, upTo: 35 * s},
		"none for a dead link":  {ports: ports{fails, unplugged}, result: "a fetch-failed, b no-link", after: 30 * s, upTo: 32 * s},
		"a dry run's limit":     {ports: ports{silent}, giveUp: 60 * s, result: "a no-dhcp", after: 60 * s, upTo: 62 * s},
		"which spares a turn":   {ports: ports{{script: "slow"}}, giveUp: 60 * s, result: "boot a of 1", after: 100 * s, upTo: 100 * s},

		"a retry backs off": {
			ports: ports{{script: "fail fail boot"}}, retry: true, says: "trying again in",
			turns: "a fail, a fail, a boot", result: "boot a of 1", after: 9 * s, upTo: 16 * s,
		},
		"retries starve no port": {
			ports: ports{fails, fails, fails, boots}, retry: true,
			turns: "a fail, b fail, c fail, d boot", result: "boot d of 4", after: 9 * s, upTo: 9 * s,
		},
		"a port that is gone is not retried": {
			ports: ports{{script: "fail", leaves: s}}, retry: true, timeout: 60 * s,
			turns: "a fail", result: "a fetch-failed", after: 60 * s, upTo: 61 * s,
		},
		"a wait that is gone is no fault": {ports: ports{{leaseTakes: never, leaves: s}}, timeout: 9 * s, after: 9 * s, upTo: 10 * s},
		"a failure and a later wait": {
			ports: ports{{script: "fail", leaseTakes: 20 * s}}, retry: true, timeout: 35 * s,
			result: "a no-dhcp, a fetch-failed", after: 35 * s, upTo: 36 * s,
		},
		"one fault is named once": {
			ports: ports{{script: "fail hang"}}, retry: true, timeout: 35 * s,
			turns: "a fail, a hang", result: "a fetch-failed", after: 35 * s, upTo: 36 * s, omits: "stalled",
		},
		"a kernel that loads as time runs out": {ports: ports{{script: "slow"}}, timeout: 50 * s, result: "boot a of 1", after: 100 * s, upTo: 100 * s},

		"a loop yields": {
			ports: ports{{script: "loop"}, boots}, says: "another port",
			turns: "a loop, b boot", result: "boot b of 2", after: 10 * s, upTo: 10 * s,
		},
		"only to a port that is ready": {ports: ports{{script: "loop"}, late(50500*time.Millisecond, "boot")}, result: "boot b of 2", after: 51 * s, upTo: 51 * s},
		"and comes back": {
			ports: ports{{script: "loop boot"}, fails},
			turns: "a loop, b fail, a boot", result: "boot a of 2", after: 13 * s, upTo: 15 * s,
		},
		"each time for longer": {
			ports: ports{{script: "loop loop boot"}, {script: "loop"}},
			turns: "a loop, b loop, a loop, b loop, a boot", result: "boot a of 2", after: 60 * s, upTo: 60 * s,
		},

		"a lone exit":             {ports: ports{exits}, retry: true, turns: "a exit", result: "local-boot a of 1", omits: "other ports"},
		"poweroff is not put off": {ports: ports{{script: "poweroff"}, boots}, turns: "a poweroff", result: "poweroff a of 2"},
		"unknown ports are passed over": {
			ports: ports{reboots, exits, late(9*s, "boot")}, retry: true, says: "a: the other ports have their turn before reboot",
			turns: "a reboot, b exit, c boot", result: "boot c of 3", after: 9 * s, upTo: 9 * s,
		},
		"the disk beats a reboot": {ports: ports{reboots, exits, reboots}, turns: "a reboot, b exit, c reboot", result: "local-boot b of 3"},
		"the first reboot stands": {ports: ports{reboots, reboots}, result: "reboot a of 2"},
		"each other port has one turn": {
			ports: ports{fails, exits, fails, fails}, retry: true,
			turns: "a fail, b exit, c fail, d fail", result: "local-boot b of 4", after: 9 * s, upTo: 9 * s,
		},
		"an exit waits for a broken port once": {ports: ports{exits, broken}, result: "local-boot a of 2", after: s, upTo: s, omits: "trying again"},
		"or a little longer under retry":       {ports: ports{exits, broken}, retry: true, result: "local-boot a of 2", after: 30 * s, upTo: 32 * s},
		"a port that recovers has its turn": {
			ports: ports{{leaseTakes: s, prepareErr: broken.prepareErr, recovers: true, script: "boot"}, exits}, retry: true,
			turns: "a broke, b exit, a boot", result: "boot a of 2", after: 3 * s, upTo: 6 * s,
		},
		"an exit waits for a link that trains": {ports: ports{exits, {linkAt: 25 * s, script: "boot"}}, result: "boot b of 2", after: 25 * s, upTo: 25 * s},
		"an exit does not overrule a loop": {
			ports: ports{{script: "loop"}, exits}, timeout: 200 * s,
			turns: "a loop, b exit, a loop", result: "a fetch-failed, a bad-script", after: 200 * s, upTo: 201 * s,
		},
		"nor a server that is away": {
			ports: ports{exits, {script: "away away away away away away away boot"}}, retry: true,
			result: "boot b of 2", after: 130 * s, upTo: 210 * s,
		},
		"nor a download that the timeout ends": {ports: ports{reboots, {script: "hang"}}, timeout: 9 * s, result: "b fetch-failed", after: 9 * s, upTo: 10 * s},
		"but it does overrule a 404 in the end": {
			ports: ports{exits, {script: "away fail"}}, retry: true,
			turns: "a exit, b away, b fail", result: "local-boot a of 2", after: 14 * s, upTo: 17 * s,
		},
		"a server that is away is no reason to give up": {
			ports: ports{{script: "away boot", leaseTakes: 50 * s}}, retry: true, result: "boot a of 1", after: 111 * s, upTo: 114 * s,
		},
		"an exit waits only so long":       {ports: ports{exits, silent}, retry: true, result: "local-boot a of 2", after: 30 * s, upTo: 32 * s},
		"an exit is obeyed at the timeout": {ports: ports{exits, silent}, timeout: 9 * s, result: "local-boot a of 2", after: 9 * s, upTo: 10 * s},
		"but not after an interrupt":       {ports: ports{reboots, silent}, timeout: 9 * s, cancel: true, result: "b no-dhcp", after: 9 * s, upTo: 9 * s},
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { scene.run(t) }) })
	}
}

func TestOtherPortsAreRetriedDuringATurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		flaky := fakePort{leaseTakes: time.Second, prepareErr: errors.New("no")}
		r := scene{ports: []fakePort{{script: "slow"}, flaky}, retry: true, result: "boot a of 2", upTo: never}.run(t)
		// Delays of 1-2, 2-4, 4-8, 8-16 and then 15-30 s, each met by a scan within 2 s.
		if tries := strings.Count(r.turns(), "b broke"); tries < 6 || tries > 10 {
			t.Errorf("the other port was tried %d times in 100 s", tries)
		}
	})
}

// A lease that comes as another port wins must be given back all the same.
func TestALeaseThatComesTooLateIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{began: time.Now(), open: map[string]int{}, t: t}
		log := newLog(nil, syslog.New())
		winner := &fakePort{name: "a", script: "boot", rig: r, log: log.Status("a")}
		straggler := uninterruptible{&fakePort{name: "b", leaseTakes: time.Second, rig: r, log: log.Status("b")}}
		r.find = func(context.Context, func() bool) scanResult { return scanResult{ports: []bootPort{winner, straggler}} }
		r.run(t.Context())
		if got := strings.Join(r.trace, ", "); got != "a leased, a boot, b leased, b released" {
			t.Error(got)
		}
	})
}

type uninterruptible struct{ *fakePort }

func (p uninterruptible) prepare(ctx context.Context) (leasedPort, error) {
	return p.fakePort.prepare(context.WithoutCancel(ctx))
}

// Another port may be the one that the site has set up, for BIOS.
func TestBootingAsUEFIWaitsForTheOtherPorts(t *testing.T) {
	uefi := fakePort{script: "uefi"}
	for name, s := range map[string]scene{
		"one port":           {ports: []fakePort{uefi}, turns: "a uefi", result: "boot a of 1"},
		"the other is down":  {ports: []fakePort{{script: "uefi", leaseTakes: time.Minute}, {linkAt: never}}, turns: "a uefi", result: "boot a of 2"},
		"the other has BIOS": {ports: []fakePort{uefi, {script: "boot"}}, turns: "a uefi, b boot", result: "boot b of 2"},
		"the other fails":    {ports: []fakePort{uefi, {script: "fail"}}, turns: "a uefi, b fail, a uefi", result: "boot a of 2"},
		"the better port still wins": {
			ports: []fakePort{{script: "uefi", leaseTakes: time.Second / 10}, uefi}, turns: "a uefi, b uefi, a uefi", result: "boot a of 2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s.upTo = time.Minute + time.Second
				s.run(t)
			})
		})
	}
}
