package fetch

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/text"
)

// A meter counts the bytes of a download.
type meter struct {
	held, size atomic.Int64 // of the content that is being filled
	received   atomic.Int64 // in all attempts
	start      time.Time
	moved      atomic.Int64 // when bytes last arrived, in nanoseconds from start
}

// follow turns the meter to c, which may be nil.
func (m *meter) follow(c *content) {
	var held, size int64 = 0, -1
	if c != nil {
		held, size = c.held.Load(), c.size
	}
	m.held.Store(held)
	m.size.Store(size)
}

func (m *meter) add(n int) {
	if n > 0 {
		m.held.Add(int64(n))
		m.received.Add(int64(n))
		m.excuse()
	}
}

// excuse counts as progress during an attempt.
func (m *meter) excuse() { m.moved.Store(int64(time.Since(m.start))) }

// touch counts as progress. No attempt may be running.
func (m *meter) touch() {
	m.start = time.Now()
	m.moved.Store(0)
}

func (m *meter) lastMoved() time.Time { return m.start.Add(time.Duration(m.moved.Load())) }
func (m *meter) idle() time.Duration  { return time.Since(m.lastMoved()) }

// report logs a line of progress now and then until stop is called. The lines
// grow rarer, since a serial console is slow and its log is read later.
func (m *meter) report(c *Client, name string) (stop func()) {
	done := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		first := c.tuned().firstReport
		var before int64
		for interval := first; ; interval = min(interval*3/2, 10*first) {
			select {
			case <-done:
				return
			case <-time.After(interval):
			}
			held := m.held.Load()
			if held > before {
				c.logf("%s: %s", name, progress(held, m.size.Load(), float64(held-before)/interval.Seconds()))
			}
			before = held
		}
	})
	return func() {
		close(done)
		reporter.Wait()
	}
}

func progress(held, size int64, rate float64) string {
	if size < held {
		return fmt.Sprintf("%s so far, %s/s", text.Size(held), text.Size(int64(rate)))
	}
	left := time.Duration(min(float64(size-held)/rate+1, 1e9)) * time.Second
	return fmt.Sprintf("%d%% of %s, %s/s, %v left", held*100/size, text.Size(size), text.Size(int64(rate)), left)
}

func summary(size int64, took time.Duration) string {
	if size <= MaxConfig {
		return text.Size(size)
	}
	return fmt.Sprintf("%s in %.2fs, %s/s", text.Size(size), took.Seconds(), text.Size(int64(float64(size)/took.Seconds())))
}
