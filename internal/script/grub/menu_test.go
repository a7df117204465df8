package grub_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/env/envtest"
	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
	"github.com/ibboot/ibboot/internal/text"
)

const entries = `
menuentry Zero { linux /k0 zero; }
menuentry One --hotkey=o { linux /k0 one; }
submenu More { menuentry Two { linux /k0 two; }; menuentry Three { linux /k0 three; } }
menuentry Broken { linux /absent; }
`

func attended(config, keys string) *grubtest.Rig {
	r := newRig(config)
	r.Unattended, r.Console = false, &envtest.Keyboard{Keys: keys}
	return r
}

func TestKeys(t *testing.T) {
	for _, c := range []struct {
		name, config, keys, want string
		takes                    time.Duration
	}{
		{"the timeout", "timeout=5; default=1" + entries, "", "one", 5 * time.Second},
		{"noise on the line", "timeout=5" + entries, "\x00\xff", "zero", 5 * time.Second},
		{"no time to press one", "timeout=0" + entries, "2\r", "zero", 0},
		{"Enter", "default=1" + entries, "\r", "one", 0},
		{"a number", "timeout=5" + entries, "2\r", "one", 0},
		{"an arrow", entries, "\x1b[B\r", "one", 0},
		{"a hotkey", entries, "o", "one", 0},
		{"a submenu", "timeout=5" + entries, "3\r2\r", "three", 0},
		{"out of a submenu", entries, "3\r\x032\r", "one", 0},
		{"no way out of the first menu", entries, "\x03\r", "zero", 0},
		{"the menu again after a failure", "timeout=5; fallback=0" + entries, "4\r2\r", "one", 0},
		{"a hidden menu ignores keys", "timeout=5; timeout_style=hidden" + entries, "2\r", "zero", 5 * time.Second},
		{"a hidden menu's hotkey", "timeout=5; timeout_style=countdown" + entries, "o", "one", 0},
		{"sleep", "sleep 3; linux /k0 slept; boot", "\x1b", "slept", 3 * time.Second},
		{"sleep, cut short", "if ! sleep -i 3; then linux /k0 woken; boot; fi", "\x1b", "woken", 200 * time.Millisecond},
		{"read", "read a; linux /k0 $a; boot", "x y\r", "x y", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				wantResult(t, attended(c.config, c.keys), booted+c.want)
				if took := time.Since(start); took != c.takes {
					t.Errorf("took %v, want %v", took, c.takes)
				}
			})
		})
	}
}

func TestAMenuThatWaitsStartsNothing(t *testing.T) {
	for _, c := range [][2]string{
		{"", ""}, {"timeout=-1", ""}, {"timeout=5", " "}, {"timeout=5", "3\r"}, {"timeout=5; timeout_style=hidden", "\x1b"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
			defer cancel()
			r := attended(c[0]+entries, c[1])
			err := r.Run(ctx)
			if err == nil || !strings.Contains(err.Error(), "waiting for a key") || len(r.Requests) > 0 || !strings.Contains(r.Log.String(), "waiting for a key") {
				t.Errorf("%q: %v, %q\n%s", c, err, r.Requests, &r.Log)
			}
		})
	}
	for _, console := range []env.Console{nil, &envtest.Keyboard{Broken: true}} {
		r := newRig(entries)
		r.Unattended, r.Console = false, console
		if wantResult(t, r, grubtest.Waits); !strings.Contains(r.Log.String(), "2) One [o]") {
			t.Errorf("the entries are not listed:\n%s", &r.Log)
		}
	}
}

func TestAWaitForAPersonIsReported(t *testing.T) {
	var events []string
	r := attended("read a"+entries, "\r\r")
	r.Waiting = func(why error) func() {
		events = append(events, why.Error())
		return func() { events = append(events, "done") }
	}
	wantResult(t, r, booted+"zero")
	want := file + " line 1: waiting for a line to be typed; done; " + file + " line 2: waiting for a key: the menu has no timeout, and starts nothing by itself; done"
	if got := strings.Join(events, "; "); got != want {
		t.Errorf("got %q", got)
	}
}

func TestAPlanChooses(t *testing.T) {
	for choice, want := range map[string]string{
		"1": booted + "one", "More>Three": booted + "three", "More": grubtest.Waits, "Broken": grubtest.Nothing, "None": grubtest.Nothing,
	} {
		r := newRig("timeout=5" + entries)
		r.Node.Choices = choice
		wantResult(t, r, want)
	}
}

func TestLoopsArePaced(t *testing.T) {
	for _, config := range []string{
		"until linux /absent; do true; done",
		"while true; do configfile /absent; done",
		"while true; do a=x$a; [ -s /absent$a ]; done",
		"while true; do echo again; done",
		"while true; do a=1; echo again; a=2; done",
		"fallback=0; " + inEntry("fallback=0"),
		"fallback=0; " + inEntry("linux /absent; fallback=0"),
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			r := attended(config, "")
			err := r.Run(ctx)
			if lines := strings.Count(r.Log.String(), "\n"); ctx.Err() == nil || len(r.Requests) > 1000 || lines > 10_000 {
				t.Errorf("%q: %d requests and %d lines in an hour; %v", config, len(r.Requests), lines, err)
			}
		})
	}
}

func TestRequestsThatEndAreNoLoop(t *testing.T) {
	const twenty = "for a in 1 2 3 4; do for b in 1 2 3 4 5; do "
	for _, lines := range []string{
		twenty + "[ -s /i0 ]; cat /absent; done; done",
		twenty + "source /empty; configfile /absent; done; done",
		"function f { [ -s /i0 ]; source /empty; }\n" + strings.Repeat("f\n", 20),
		`while [ "$n" != ` + strings.Repeat("x", 20) + " ]; do n=x$n; [ -s /i0 ]; done",
	} {
		synctest.Test(t, func(t *testing.T) {
			r, start := attended(lines+"\nlinux /k0 a; boot", ""), time.Now()
			r.Files["empty"] = "\n"
			if wantResult(t, r, booted+"a"); time.Since(start) != 0 {
				t.Errorf("%q took %v", lines, time.Since(start))
			}
		})
	}
}

func TestAConfigThatWaitsForAFileSeesIt(t *testing.T) {
	for _, body := range []string{"true", "sleep 1", "a=1; a=2"} {
		synctest.Test(t, func(t *testing.T) {
			r := attended("until [ -s /ready ]; do "+body+"; done; linux /k0 a; boot", "")
			host := r.Host.(*envtest.Host)
			fetch := host.OnFetch
			host.OnFetch = func(ctx context.Context, request env.Request) (*payload.File, error) {
				if len(r.Requests) == 3 {
					r.Files["ready"] = "yes"
				}
				return fetch(ctx, request)
			}
			wantResult(t, r, booted+"a")
		})
	}
}

func TestATestBeforeSourceIsNoLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := attended("if [ -s /a ]; then source /a; fi", ""), time.Now()
		r.Files["a"] = "linux /k0 a; boot"
		if wantResult(t, r, booted+"a"); time.Since(start) != 0 {
			t.Errorf("took %v", time.Since(start))
		}
	})
}

func TestAnEntryThatIsNotListedCanBeChosen(t *testing.T) {
	r := attended(strings.Repeat("menuentry E { false; }\n", 299)+"menuentry Last { linux /k0 last; }", "300\r")
	if wantResult(t, r, booted+"last"); !strings.Contains(r.Log.String(), "200) E\n     and 100 more") {
		t.Errorf("got\n%s", &r.Log)
	}
}

func TestSecretsStayOutOfTheLog(t *testing.T) {
	r := newRig(`uri="(http,192.0.2.1)/k?assetkey=hunter2"; set; echo "Loading $uri now"; linux $uri` + "\nfor x hunter2")
	err := r.Run(t.Context())
	if log := text.HideSecrets(fmt.Sprint(&r.Log, err)); strings.Contains(log, "hunter2") || !strings.Contains(log, "Loading (http,192.0.2.1)/k?assetkey=*** now") {
		t.Errorf("got\n%s", log)
	}
}

func TestAnotherPortNeedNotWaitForAReboot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := attended("echo unknown node\nsleep 60\nreboot", ""), time.Now()
		r.Pacer = env.NewPacer(env.PacerConfig{OtherPortReady: func() bool { return time.Since(start) >= 3*time.Second }})
		if wantError(t, r, "reboot"); time.Since(start) != 3*time.Second {
			t.Errorf("took %v", time.Since(start))
		}
	})
}

func TestEcho(t *testing.T) {
	r := newRig("echo -n a; echo b -n  c\necho -e 'd\\ne\\\\'\necho -x \"\x1b[1mf\x07\"\nexit")
	wantError(t, r, "exit")
	if want := "ab -n c\nd\ne\\\n-x f\\a\n"; r.Log.String() != want {
		t.Errorf("got %q, want %q", &r.Log, want)
	}
}
