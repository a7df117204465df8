package keyboard

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/env/envtest"
)

func TestOnlyAnEndlessWaitIsReported(t *testing.T) {
	for name, test := range map[string]struct {
		keys    string
		timeout time.Duration
		own     bool
		reports int
	}{
		"nobody is there":      {reports: 1},
		"a key comes":          {keys: "x"},
		"there is a countdown": {timeout: time.Minute},
		"the config reports":   {own: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			reported, ended := 0, 0
			k := New(&env.Env{
				Console: &envtest.Keyboard{Keys: test.keys}, Pacer: envtest.Pacer(0, false, report.Lines(nil)),
				Waiting: func(error) func() { reported++; return func() { ended++ } },
			}, t.Logf)
			k.ConfigReportsWaits = test.own
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			_, err := k.ReadKey(ctx, test.timeout)
			time.Sleep(time.Hour)
			if (err == nil) != (test.keys != "") || reported != test.reports || ended != reported {
				t.Errorf("%s: got %v, with %d reports begun and %d ended", name, err, reported, ended)
			}
		})
	}
}
