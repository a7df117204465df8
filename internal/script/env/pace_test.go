package env

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/report"
)

// The script is ":retry chain kernel || goto retry", and the kernel comes late.
func TestAScriptThatRetriesInVainSlowsDownAndShowsAsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		status := report.NewLog(func(report.Event) {}).Status("port")
		p := NewPacer(PacerConfig{Log: status, Caught: status.Caught, ShouldYield: func(time.Duration) bool { return false }})
		missing := report.NewFault(report.FetchFailed, "404")
		chain := func(result error) (holdup string) {
			if err := p.Request(t.Context(), "kernel", func() error { return result }); !errors.Is(err, result) {
				t.Fatal(err)
			}
			holdup, _ = status.Holdup()
			return holdup
		}

		if got := chain(missing); got != "" {
			t.Errorf("one failure, which the script may handle, shows as %s", got)
		}
		requests := 0
		for began := time.Now(); time.Since(began) < 10*time.Minute; requests++ {
			if got := chain(missing); got != report.FetchFailed {
				t.Fatalf("the loop shows as %q", got)
			}
		}
		if requests < 20 || requests > 50 {
			t.Errorf("the server had %d requests in ten minutes, and should have one every 15 to 30 s", requests)
		}
		if got := chain(nil); got != "" {
			t.Errorf("once the kernel has come, the node still shows as %s", got)
		}
	})
}
