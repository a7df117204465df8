package fetch

import (
	"slices"
	"time"
)

// A meter holds readings of a count of bytes, the oldest first.
type meter []reading

type reading struct {
	at    time.Time
	bytes int64
}

func (m *meter) note(bytes int64) { *m = append(*m, reading{time.Now(), bytes}) }

// over returns the rate in the latest window, if the readings go back so far.
func (m meter) over(window time.Duration) (rate float64, known bool) {
	for _, r := range slices.Backward(m) {
		if m[len(m)-1].at.Sub(r.at) >= window {
			return m.since(r), true
		}
	}
	return 0, false
}

// mean returns the rate over all readings.
func (m meter) mean() float64 { return m.since(m[0]) }

func (m meter) since(r reading) float64 {
	last := m[len(m)-1]
	return float64(last.bytes-r.bytes) / max(last.at.Sub(r.at), time.Millisecond).Seconds()
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
