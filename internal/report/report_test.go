package report

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

// recorded returns a Status, and its events as "STAGE KIND TEXT".
func recorded() (*Status, *[]string) {
	var lines []string
	return NewLog(func(e Event) {
		kind := map[bool]string{e.Fault != nil: "fault", e.Cleared != nil: "cleared"}[true]
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprint(e.Stage, " ", kind, " ", e.Text)), " "))
	}).Status("p/1"), &lines
}

func expect(t *testing.T, got *[]string, want ...string) {
	t.Helper()
	if !slices.Equal(*got, want) {
		t.Errorf("logged %q, want %q", *got, want)
	}
	*got = nil
}

func TestAWaitIsLoggedOnChangeAndOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, lines := recorded()
		for second := range 70 {
			cause := "down"
			if second >= 5 {
				cause = "up\x1b"
			}
			s.Wait(Port, NewFault(NoLink, cause, "look\n"))
			time.Sleep(time.Second)
		}
		expect(t, lines, "port fault no-link: down", `port fault no-link: up\x1b`, `port fault no-link: up\x1b`)
		if wait, failure := s.Faults(); failure != nil || wait.Port != "p/1" || wait.Next[0] != `look\n` {
			t.Errorf("waiting for %#v", wait)
		}
		s.Wait(Port, NewFault(NoSM, "silence"))
		time.Sleep(time.Second)
		s.ClearWait(Port)
		s.ClearWait(Port)
		expect(t, lines, "port cleared no-link cleared after 70.0s", "port fault no-sm: silence", "port cleared no-sm cleared after 1.0s")
	})
}

func TestAnEarlierStagesWaitHidesALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, lines := recorded()
		stalled := NewFault(FetchFailed, "stalled")
		s.Wait(Link, NewFault(NoLink, "down"))
		s.Wait(Files, stalled)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		s.End(ctx, errors.New("timed out"))
		if wait, failure := s.Faults(); failure != nil || wait.Code != NoLink {
			t.Errorf("waiting for %v", wait)
		}
		s.ClearWait(Files)
		s.Wait(Files, stalled)
		s.ClearWait(Link)
		s.Wait(Files, stalled)
		s.DropWait(Files)
		expect(t, lines, "link fault no-link: down", "link cleared no-link cleared after 0.0s", "files fault fetch-failed: stalled")
	})
}

func TestAFailureLastsUntilAnAttemptSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, lines := recorded()
		boot := time.Now()
		for range 2 {
			s.Begin(boot)
			s.Enter(Script)
			time.Sleep(time.Second)
			s.End(t.Context(), NewFault(BadScript, "line 3"))
		}
		s.Begin(boot)
		for _, stage := range []Stage{Script, Files, Script, Files} {
			s.Enter(stage)
			time.Sleep(time.Second)
		}
		s.Printf("%s", s.Times())
		s.End(t.Context(), nil)
		expect(t, lines, "script fault bad-script: line 3", "script attempt 1: bad-script after 1.00s, at stage script",
			"script fault bad-script: line 3", "script attempt 2: bad-script after 1.00s, at stage script",
			"files earlier attempts 2.00s, adapter 0.00s, script 2.00s, files 2.00s, total 6.00s", "script cleared bad-script cleared after 5.0s")
	})
}

func TestEachAttemptEndsInOneLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, lines := recorded()
		s.Locate(Place{"0x11", "0x22", "leaf", 7})
		s.Begin(time.Now())
		s.Enter(Lease)
		s.Wait(Lease, NewFault(NoDHCP, "silence"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		<-ctx.Done()
		s.End(ctx, ctx.Err())

		s.Begin(time.Now())
		for _, stage := range []Stage{Script, Kexec, Script} {
			s.Enter(stage)
			time.Sleep(time.Second)
		}
		s.End(t.Context(), nil)
		s.Conclude("boot")
		expect(t, lines, "lease fault no-dhcp: silence",
			`lease attempt 1: no-dhcp after 60.00s, at stage lease; GUID 0x11, on port 7 of 0x22 "leaf"`,
			`kexec attempt 2: boot after 3.00s, at stage kexec; GUID 0x11, on port 7 of 0x22 "leaf"`)
	})
}

type wrapper struct{ error }

func (w wrapper) Unwrap() error            { return w.error }
func (wrapper) Advice() (string, []string) { return BadScript, []string{"outer"} }

func TestTheInnermostAdviceCounts(t *testing.T) {
	missing := NewFault(FetchFailed, "missing", "inner")
	for want, err := range map[string]error{
		"fetch-failed: at 4: missing [inner]":                                   wrapper{fmt.Errorf("at 4: %w", missing)},
		"fetch-failed: a; missing; b [inner]":                                   errors.Join(errors.New("a"), missing, wrapper{errors.New("b")}),
		"bad-script: permission denied [outer]":                                 wrapper{unix.EACCES},
		"system-error: permission denied [run ibboot as root]":                  unix.EACCES,
		"stopped: late [why]":                                                   Advise(errors.New("late"), Stopped, "why"),
		"fetch-failed: missing [inner]":                                         AsStopped(missing),
		`system-error: a\x1b [look for the reason in the kernel's log (dmesg)]`: errors.New("a\x1b"),
	} {
		if f := Explain(err); fmt.Sprint(f.Summary(), " ", f.Next) != want {
			t.Errorf("got %s %v, want %s", f.Summary(), f.Next, want)
		}
	}
}
