package fetch

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/text"
)

// A meter counts the bytes of a download.
type meter struct{ held, size atomic.Int64 }

func (m *meter) restart(size int64) {
	m.held.Store(0)
	m.size.Store(size)
}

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
