package ibboot

import (
	"fmt"
	"strings"
	"time"
)

// A stopwatch shares out a boot's time among its stages.
type stopwatch struct {
	began, last time.Time
	stages      []string
	spent       map[string]time.Duration
}

func newStopwatch(began time.Time) *stopwatch {
	return &stopwatch{began: began, last: began, spent: map[string]time.Duration{}}
}

// lap charges the time since the last lap to a stage, which may recur.
func (w *stopwatch) lap(stage string) {
	if _, seen := w.spent[stage]; !seen {
		w.stages = append(w.stages, stage)
	}
	now := time.Now()
	w.spent[stage] += now.Sub(w.last)
	w.last = now
}

func (w *stopwatch) String() string {
	var line strings.Builder
	for _, stage := range w.stages {
		fmt.Fprintf(&line, "%s %.2fs, ", stage, w.spent[stage].Seconds())
	}
	return fmt.Sprintf("%stotal %.2fs", &line, w.last.Sub(w.began).Seconds())
}
