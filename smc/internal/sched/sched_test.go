package sched

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/smc/internal/mad"
)

func silence(uint32, int) fate { return fate{silent: true} }

func TestNoLimitIsEverExceeded(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			// Durations are odd numbers of nanoseconds, so that no two events
			// fall on one instant, where the wire could not tell their order.
			around := func(d time.Duration) time.Duration { return d/2 + time.Duration(random.Int64N(int64(d))) }
			limits := Limits{
				Window:   1 + random.IntN(8),
				Interval: around(2*time.Millisecond) * time.Duration(random.IntN(4)),
				Cap:      random.IntN(30),
				Timeout:  around(100 * time.Millisecond),
				Retries:  random.IntN(4),
			}
			loss := random.Float64()
			s, w := start(t, limits, func(uint32, int) fate {
				delay := around([]time.Duration{time.Microsecond, time.Millisecond, limits.Timeout}[random.IntN(3)])
				return fate{delay: delay, silent: random.Float64() < loss, status: uint16(random.IntN(10) / 9)}
			})
			sweep(t, s, 200)
			w.checkLimits(t, limits)
			c := s.Counters()
			if c.Sent != len(w.flights) || c.Sent != 200+c.Retries || c.Sent != c.Received+c.Timeouts || c.Outstanding|c.OnWire|c.RateBased != 0 {
				t.Errorf("seed %d: after %d tries the counters are %+v", seed, len(w.flights), c)
			}
		})
	}
}

func TestSilenceFillsTheWindowAndThenTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := defaults
		limits.Timeout, limits.Retries = 5*time.Second, 0
		s, w := start(t, limits, silence)
		var wg sync.WaitGroup
		wg.Go(func() { sweep(t, s, 1500) })
		begin := time.Now()
		for _, step := range []struct {
			at        time.Duration
			rateBased int
		}{{0, 0}, {999 * time.Microsecond, 0}, {time.Millisecond, 1}, {500 * time.Millisecond, 500}, {time.Second, 1000}, {4 * time.Second, 1000}} {
			time.Sleep(step.at - time.Since(begin))
			synctest.Wait()
			want := Counters{Sent: 4 + step.rateBased, SentRateBased: step.rateBased, Outstanding: 1500, OnWire: 4, RateBased: step.rateBased}
			w.mu.Lock()
			sent := len(w.flights)
			w.mu.Unlock()
			if got := s.Counters(); got != want || sent != want.Sent {
				t.Errorf("at %v: %d on the wire and %+v, want %+v", step.at, sent, got, want)
			}
		}
		wg.Wait()
	})
}

func TestSilentNodesDoNotStallASweep(t *testing.T) {
	run := func(interval time.Duration) (answered []bool, took time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			limits := defaults
			limits.Interval = interval
			s, _ := start(t, limits, func(request uint32, _ int) fate {
				return fate{delay: 100 * time.Microsecond, silent: request%20 == 0}
			})
			begin := time.Now()
			answered, took = sweep(t, s, 1000), time.Since(begin)
		})
		return answered, took
	}
	alone, slow := run(0)
	paced, fast := run(time.Millisecond)
	if !slices.Equal(alone, paced) || fast > slow/2 {
		t.Errorf("the window alone took %v and with a rate %v; same answers: %v", slow, fast, slices.Equal(alone, paced))
	}
}

func TestPromptAnswersNeedOnlyTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := start(t, defaults, func(uint32, int) fate { return fate{delay: 100 * time.Microsecond} })
		sweep(t, s, 1000)
		if peak := w.checkLimits(t, defaults); peak != defaults.Window {
			t.Errorf("at most %d were outstanding, want %d", peak, defaults.Window)
		}
	})
}

func TestWhatIsRetried(t *testing.T) {
	refused := errors.New("refused")
	for name, test := range map[string]struct {
		fates []fate // the last one repeats
		want  error
		tries int
	}{
		"silence":           {[]fate{{silent: true}}, ErrNoAnswer, 4},
		"a loss":            {[]fate{{silent: true}, {}}, nil, 2},
		"a late reply":      {[]fate{{delay: 250 * time.Millisecond, status: 0x1c}, {delay: 150 * time.Millisecond}}, nil, 2},
		"busy for a while":  {[]fate{{status: 1}, {status: 1}, {}}, nil, 3},
		"busy for ever":     {[]fate{{status: 1}}, ErrBusy, 4},
		"an error status":   {[]fate{{status: 0x800c}}, mad.Status(0x0c), 1},
		"a refusal to send": {[]fate{{err: refused}}, refused, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, w := start(t, defaults, func(_ uint32, try int) fate { return test.fates[min(try, len(test.fates))-1] })
			if _, err := s.Do(t.Context(), numbered(0)); !errors.Is(err, test.want) || w.tries[0] != test.tries {
				t.Errorf("%s: %v after %d tries, want %v after %d", name, err, w.tries[0], test.want, test.tries)
			}
		})
	}
}

func TestABusySAIsLeftAloneForLongerEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := start(t, defaults, func(uint32, int) fate { return fate{status: 1} })
		if _, err := s.Do(t.Context(), mad.GetPortRecord(1)); !errors.Is(err, ErrBusy) {
			t.Fatal(err)
		}
		for i, least := range []time.Duration{200 * time.Millisecond, 400 * time.Millisecond, 800 * time.Millisecond} {
			if pause := w.flights[i+1].sent.Sub(w.flights[i].ended); pause < least || pause > 2*least {
				t.Errorf("pause %d is %v, want %v to %v", i+1, pause, least, 2*least)
			}
		}
	})
}

func TestASlowSAIsHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := start(t, defaults, func(uint32, int) fate { return fate{delay: 1500 * time.Millisecond} })
		if _, err := s.Do(t.Context(), mad.GetPortRecord(1)); err != nil {
			t.Error(err)
		}
	})
}

func TestStrayPacketsAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := start(t, defaults, func(uint32, int) fate { return fate{delay: time.Millisecond} })
		time.AfterFunc(time.Microsecond, func() {
			w.deliver(nil)
			w.deliver(make([]byte, 15))
			w.deliver(make([]byte, mad.Size))
		})
		if _, err := s.Do(t.Context(), numbered(7)); err != nil || s.Counters().Received != 1 {
			t.Errorf("%v, with %+v", err, s.Counters())
		}
	})
}

func TestCancellingAndClosingEndEveryTransaction(t *testing.T) {
	for _, want := range []error{context.Canceled, ErrStopped} {
		synctest.Test(t, func(t *testing.T) {
			s, _ := start(t, defaults, silence)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var wg sync.WaitGroup
			for i := range 50 {
				wg.Go(func() {
					if _, err := s.Do(ctx, numbered(i)); !errors.Is(err, want) {
						t.Errorf("got %v, want %v", err, want)
					}
				})
			}
			time.Sleep(10 * time.Millisecond)
			begin := time.Now()
			if errors.Is(want, context.Canceled) {
				cancel()
			} else if err := s.Close(); err != nil || !s.Stopped() {
				t.Errorf("Close: %v; stopped: %v", err, s.Stopped())
			}
			wg.Wait()
			if c := s.Counters(); time.Since(begin) != 0 || c.Outstanding|c.OnWire|c.RateBased != 0 {
				t.Errorf("%v: ended after %v with %+v", want, time.Since(begin), c)
			}
		})
	}
}
