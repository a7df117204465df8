package ibboot

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/ipxe"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/smc"
)

func recordingLog() (*log, *[]string) {
	var lines []string
	return newJournal(Config{Events: func(e Event) { lines = append(lines, e.String()) }}).about("p/1"), &lines
}

func TestAWaitIsToldOnChangeAndOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, lines := recordingLog()
		for second := range 70 {
			cause := "down"
			if second >= 5 {
				cause = "up\n"
			}
			l.wait(&diag.Fault{Code: "c", Cause: cause, Next: []string{"look\x1b"}})
			time.Sleep(time.Second)
		}
		const down, up = "p/1: c: down\n    next: look\\x1b", "p/1: c: up\\n\n    next: look\\x1b"
		if want := []string{down, up, up}; !slices.Equal(*lines, want) {
			t.Errorf("told %q, want %q", *lines, want)
		}
	})
}

func TestDefaultPorts(t *testing.T) {
	roce := smc.Port{Device: "mlx4_0", Number: 1, LinkLayer: smc.Ethernet, Interface: "eth0"}
	ib := smc.Port{Device: "mlx4_0", Number: 2, LinkLayer: smc.InfiniBand}
	for want, got := range map[string]any{
		"[mlx4_0/2]":          choose(Config{}, []smc.Port{roce, ib}),
		"[mlx4_0/1]":          choose(Config{}, []smc.Port{roce}),
		"[mlx4_0/2 mlx4_0/1]": choose(Config{SoftRoCE: "eth0"}, []smc.Port{roce, ib}),
	} {
		if fmt.Sprint(got) != want {
			t.Errorf("chose %v, want %s", got, want)
		}
	}
}

func TestAnAbsentServerDoesNotSendANodeAway(t *testing.T) {
	l, _ := recordingLog()
	away := &fetch.Error{URL: "http://head/k", Err: errors.New("connection refused")}
	for _, wish := range []error{payload.ErrLocalBoot, &ipxe.StopError{Command: "poweroff"}} {
		s := &session{log: l, downloads: &downloader{abandoned: away}, persist: true}
		if result, err := s.obey(wish); !errors.Is(err, away) {
			t.Errorf("%v: got %v, %v; want the download's failure", wish, result, err)
		}
		s.downloads.abandoned = nil
		if result, err := s.obey(wish); err != nil || result.Action == Boot {
			t.Errorf("%v: got %v, %v; want it obeyed", wish, result, err)
		}
	}
}

func TestAppendedArgumentsAreTheKernels(t *testing.T) {
	for cmdline, want := range map[string]string{
		"": "x", "a  b": "a  b x", "a -- b -- c": "a x -- b -- c", "-- b": "x -- b", "a --": "a x --", "a --b": "a --b x",
	} {
		if got := withArgs(cmdline, "x"); got != want {
			t.Errorf("%q becomes %q, want %q", cmdline, got, want)
		}
	}
}
