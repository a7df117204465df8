package ipxe

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

func TestLimitsCannotBeCaught(t *testing.T) {
	for _, c := range []struct{ script, want string }{
		{strings.Repeat("#", env.MaxConfig), "a config may have"},
		{"echo " + strings.Repeat("x", env.MaxLine) + " ||", "limit of 64 KiB"},
		{"set x x\n:l set x ${x}${x} ||\ngoto l", "limit of 64 KiB"},
		{"set x:uristring %24{x:string}\necho ${x:string} ||", "expands without end"},
		{"set x:uristring %24{x:string}%24{x:string}\necho ${x:string} ||", "expands without end"},
		{"chain boot.ipxe ||\necho", "nested deeper than the limit of 32"},
		{":l inc i\ninitrd a?${i} ||\ngoto l", "more images than the limit of 256"},
		{"set x " + strings.Repeat("x", 60<<10) + "\n:l inc i\nset v${i} ${x} ||\ngoto l", "limit of 4 MiB"},
		{":l inc i\nset s${i}/x 1 ||\ngoto l", "more scopes than the limit"},
		{":l inc i\nmenu --name ${i} ||\ngoto l", "more than the limit of 32"},
		{"menu\n:l inc i\nitem ${i} ||\ngoto l", "limit of 128 KiB"},
	} {
		failsWith(t, text.Brief(c.script), newRig(nil).run(t, c.script), c.want)
	}
}

func TestWorkWithinTheLimitsIsNotSlowed(t *testing.T) {
	for _, script := range []string{
		":l inc i\niseq ${i} 5000 || goto l",
		":l inc i\ninitrd a?${i}\niseq ${i} 254 || goto l",
		":l inc i\nchain gone${i} ||\niseq ${i} 33 || goto l",
		"inc i\niseq ${i} 31 || chain boot.ipxe?${i}",
	} {
		synctest.Test(t, func(t *testing.T) {
			r, start := newRig(nil), time.Now()
			r.Unattended = false
			r.boot(t, script+"\nchain vmlinuz")
			equal(t, script, time.Since(start), 0)
		})
	}
}

func TestALongScriptWithNoLoopIsNotSlowed(t *testing.T) {
	numbered := func(n int, format string) (lines string) {
		for i := range n {
			lines += fmt.Sprintf(format+"\n", i)
		}
		return lines
	}
	for _, script := range []string{
		numbered(2000, "initrd gone%d ||"),
		numbered(500, "imgfetch a?%d\nimgfree"),
		numbered(500, "chain --autofree helper # %d"),
		numbered(200, "goto b%[1]d\n:a%[1]d imgfetch gone || goto c%[1]d\n:b%[1]d goto a%[1]d\n:c%[1]d"),
		strings.Repeat("\n", env.MaxConfig-100),
	} {
		for _, noWait := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				r, start := newRig(files{"helper": "#!ipxe\nimgfetch gone ||"}), time.Now()
				r.Unattended = noWait
				equal(t, text.Brief(script), r.run(t, script+"chain vmlinuz"), nil)
				equal(t, text.Brief(script), time.Since(start), 0)
			})
		}
	}
}

func TestScriptsThatCallOneAnotherTooOftenEnd(t *testing.T) {
	r := newRig(files{"s0": "#!ipxe\n#" + strings.Repeat(" ", 512<<10)})
	for i := range 30 {
		r.files[fmt.Sprint("s", i+1)] = fmt.Sprintf("#!ipxe\nchain -a s%d ||\nchain -a s%[1]d ||", i)
	}
	failsWith(t, "a tree of calls", r.run(t, "chain s30 ||"), "have no loop")
}

var endless = []string{
	":l goto l",
	":l chain gone || goto l",
	":l inc i\nchain gone?try=${i} || goto l",
	":l kernel vmlinuz\ninitrd a\ninitrd gone || goto l",
	":l dhcp\ngoto l",
	":l imgfetch a\nimgfree\ngoto l",
	":l inc i\nimgfetch a?${i}\nimgfree\ngoto l",
	"chain boot.ipxe",
	"inc i\nchain boot.ipxe?retry=${i}\n# the end\n",
	"chain --replace --autofree boot.ipxe\necho",
	"menu\nitem a\n:l choose --keep --timeout 1 x\ngoto l",
}

func TestEndlessScriptsArePaced(t *testing.T) {
	for _, script := range endless {
		synctest.Test(t, func(t *testing.T) {
			r, start := newRig(nil), time.Now()
			var early, held int
			r.Unattended = false
			r.host.OnFetch = func(ctx context.Context, req env.Request) (*payload.File, error) {
				if held = max(held, r.stillOpen()); time.Since(start) < 5*time.Minute {
					early++
				}
				return r.fetch(ctx, req)
			}
			ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
			defer cancel()
			if err := r.runFile(ctx, t, "#!ipxe\n"+script); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%q gives up: %v", script, err)
			}
			if late := len(r.requests) - early; early > 250 || late > 250 || held > 4 || len(r.log) > 400 {
				t.Errorf("%q: %d requests in 5 minutes and %d in 10 more, %d files held, %d lines", script, early, late, held, len(r.log))
			}
		})
	}
}

func TestAPlanEndsEndlessScripts(t *testing.T) {
	for _, script := range append(endless, ":l inc i\ngoto l", ":l sleep 1\ngoto l") {
		if err := newRig(nil).run(t, script); !errors.Is(err, env.ErrLoop) {
			t.Errorf("%q: %v", script, err)
		}
	}
}

func TestRetriesOutlastAnOutageAndDriftApart(t *testing.T) {
	booted := map[time.Duration]bool{}
	const nodes, outage = 8, 10 * time.Minute
	for seed := range retry.Seed(nodes) {
		synctest.Test(t, func(t *testing.T) {
			r, start := newRig(nil), time.Now()
			r.Unattended, r.seed = false, seed
			r.host.OnFetch = func(ctx context.Context, req env.Request) (*payload.File, error) {
				if req.URL.Path == "/vmlinuz" && time.Since(start) < outage {
					return nil, errNotFound
				}
				return r.fetch(ctx, req)
			}
			r.boot(t, ":retry chain vmlinuz || goto retry")
			if booted[time.Since(start)] = true; time.Since(start) > outage+30*time.Second {
				t.Errorf("booted after %v", time.Since(start))
			}
		})
	}
	equal(t, "different times", len(booted), nodes)
}

func TestALoopThatSleepsKeepsItsOwnPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := newRig(nil), time.Now()
		r.Unattended = false
		r.boot(t, ":l sleep 1\ninc i\niseq ${i} 20 || goto l\nchain vmlinuz")
		equal(t, "time", time.Since(start), 20*time.Second)
	})
}

func TestALoopThatCountsDoesNotFloodTheConsole(t *testing.T) {
	for _, script := range []string{":l inc i\necho try ${i}\ngoto l", ":l inc i\nmisspelt || goto l"} {
		r := newRig(nil)
		if err := r.run(t, script); !errors.Is(err, env.ErrLoop) || len(r.log) > 5000 {
			t.Errorf("%q printed %d lines: %v", script, len(r.log), err)
		}
	}
}

// withOtherPort runs a script while another port gets a lease after 2 s.
func withOtherPort(t *testing.T, script string) (time.Duration, error) {
	r, start := newRig(nil), time.Now()
	r.Unattended = false
	r.Pacer = env.NewPacer(env.PacerConfig{
		Log: r.Log, OtherPortReady: func() bool { return time.Since(start) >= 2*time.Second },
		ShouldYield: func(wasted time.Duration) bool { return wasted >= 10*time.Second },
	})
	err := r.run(t, script)
	return time.Since(start), err
}

func TestEndlessScriptsYieldToAnotherPort(t *testing.T) {
	for _, script := range append(endless, ":l inc i\ngoto l", ":l sleep 5\ngoto l") {
		synctest.Test(t, func(t *testing.T) {
			if took, err := withOtherPort(t, script); !errors.Is(err, env.ErrYield) || took < 10*time.Second || took > 40*time.Second {
				t.Errorf("%q: %v after %v", script, err, took)
			}
		})
	}
}

func TestOnlyASleepBeforeLeavingIsCutShortForAnotherPort(t *testing.T) {
	for script, want := range map[string]time.Duration{
		"sleep 60\n\nreboot": 2 * time.Second, "sleep 60\nexit": 2 * time.Second,
		"sleep 60\nchain vmlinuz": time.Minute, "sleep 60\npoweroff": time.Minute, "sleep 60 && chain vmlinuz\nreboot": time.Minute,
		"sleep 60\n:l inc i\niseq ${i} 9 || goto l\nchain vmlinuz": time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			if took, err := withOtherPort(t, script); took != want || errors.Is(err, env.ErrYield) {
				t.Errorf("%q: %v after %v", script, err, took)
			}
		})
	}
}
