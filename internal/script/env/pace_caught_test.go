package env

import (
	"errors"
	"testing"
	"time"
)

func TestOnlyAFailureInALoopIsCaught(t *testing.T) {
	var caught error
	missing := errors.New("missing")
	p := NewPacer(PacerConfig{NoWait: true, Caught: func(err error) { caught = err }, ShouldYield: func(time.Duration) bool { return false }})
	for round, want := range []struct{ result, caught error }{{missing, nil}, {missing, missing}, {nil, nil}} {
		err := p.Request(t.Context(), "kernel", func() error {
			if caught != nil {
				t.Errorf("round %d: %v is still held during the request", round, caught)
			}
			return want.result
		})
		if !errors.Is(err, want.result) || !errors.Is(caught, want.caught) {
			t.Errorf("round %d: got %v, and caught %v", round, err, caught)
		}
	}
}
