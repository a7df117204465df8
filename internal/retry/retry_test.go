package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelaysDoubleUpToTheLimit(t *testing.T) {
	steps := []time.Duration{1, 2, 4, 8, 10, 10}
	for seed := range Seed(200) {
		b := New(seed, time.Second, 10*time.Second)
		for range 2 {
			for _, step := range steps {
				step *= time.Second
				if d := b.Next(); d < step/2 || d > step {
					t.Fatalf("seed %d: delay %v is outside the upper half of %v", seed, d, step)
				}
			}
			b.Reset()
		}
	}
}

func TestNodesSpreadOverTheWholeStep(t *testing.T) {
	var perTenth [10]int
	for guid := range Seed(1000) {
		d := New(0x0002c90300aa0000+guid, 20*time.Second, time.Minute).Next()
		perTenth[min((d-10*time.Second)/time.Second, 9)]++
	}
	for i, n := range perTenth {
		if n < 30 || n > 200 {
			t.Errorf("%d of 1000 nodes retry in second %d of 10", n, i)
		}
	}
}

func TestSleepEndsWithTheContextsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("cable pulled")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, cause)
		defer cancel()
		start := time.Now()
		if err := Sleep(ctx, time.Second); err != nil {
			t.Errorf("short sleep: %v", err)
		}
		if err := Sleep(ctx, time.Hour); !errors.Is(err, cause) || time.Since(start) != time.Minute {
			t.Errorf("long sleep: %v after %v", err, time.Since(start))
		}
	})
}
