package pxelinux

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/env/envtest"
)

func TestOnlyEnterStartsWhatPXELINUXWouldWaitOn(t *testing.T) {
	for _, config := range []string{
		untimed + wipe,
		"ui menu.c32\ntimeout 0\n" + two + wipe + "menu default\n",
		timed + "menu separator\n" + wipe + two, // the cursor moves, which stops the countdown
		"prompt 1\ndefault wipe\nonerror a\n" + wipe + two,
		"prompt 1\n" + wipe,
		wipe + two,
	} {
		for _, c := range []struct {
			console env.Console
			want    string
		}{
			{nil, ""},
			{&envtest.Keyboard{Broken: true}, ""},
			{&envtest.Keyboard{Keys: "x \x1b"}, ""},
			{&envtest.Keyboard{Keys: "x\r"}, "wipe |"},
		} {
			synctest.Test(t, func(t *testing.T) {
				s := serve(config)
				s.wait, s.console = true, c.console
				if got, err := s.boot(t, start{}); got != c.want || errors.Is(err, errNoEnter) != (c.want == "") {
					t.Errorf("%q with %+v: got %q, %v", config, c.console, got, err)
				}
			})
		}
		plan := serve(config)
		if got, err := plan.boot(t, start{}); got != "wipe |" || !strings.Contains(strings.Join(plan.log, "\n"), "only if someone presses Enter") {
			t.Errorf("a plan of %q: got %q, %v, with the log %q", config, got, err, plan.log)
		}
	}
}

func TestANodeNeedsNoKeyWhereNobodyAskedForOne(t *testing.T) {
	for _, config := range []string{wipe, timed + wipe + two, "default wipe\n" + two + wipe, "prompt 1\ntimeout 5\ndefault wipe\n" + wipe} {
		s := serve(config)
		s.wait = true
		if got, err := s.boot(t, start{}); got != "wipe |" {
			t.Errorf("%q: got %q, %v", config, got, err)
		}
	}
}
