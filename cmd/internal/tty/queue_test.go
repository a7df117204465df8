package tty

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

// A uart sends at a fixed speed from a buffer, as the kernel's serial ports do.
type uart struct {
	mu      sync.Mutex
	baud    int // 0 while flow control holds it
	err     error
	since   time.Time
	written []byte
	sent    int
}

func (u *uart) set(baud int, err error) {
	u.unsent()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.baud, u.err = baud, err
}

func (u *uart) unsent() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.sent < len(u.written) {
		u.sent = min(len(u.written), u.sent+int(time.Since(u.since).Seconds()*float64(u.baud)/10))
	}
	u.since = time.Now()
	return len(u.written) - u.sent
}

func (u *uart) Write(p []byte) (int, error) {
	u.unsent()
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.err != nil {
		return 0, u.err
	}
	u.written = append(u.written, p...)
	return len(p), nil
}

func (u *uart) shown() string {
	u.unsent()
	u.mu.Lock()
	defer u.mu.Unlock()
	return string(u.written[:u.sent])
}

// onUARTs returns consoles that run until the test ends.
func onUARTs(t *testing.T, uarts ...*uart) *Consoles {
	c := &Consoles{Keyboard: &Keyboard{}}
	for _, u := range uarts {
		c.queues = append(c.queues, &queue{device: u})
	}
	t.Cleanup(func() {
		for _, u := range uarts {
			u.set(115200, nil)
		}
		time.Sleep(time.Hour)
	})
	return c
}

func line(number int) string { return fmt.Sprintf("line %d of a boot that has much to say\n", number) }

func writeLines(t *testing.T, c *Consoles, from, to int) {
	for i := from; i < to; i++ {
		_, err := c.Write([]byte(line(i)))
		must(t, err)
	}
}

// accountFor checks that each of count lines is either shown, whole and in
// order, or counted by a notice in its place. It returns how many were dropped.
func accountFor(t *testing.T, shown string, count int) (dropped int) {
	t.Helper()
	next := 0
	for got := range strings.Lines(shown) {
		var n int
		if _, err := fmt.Sscanf(got, "ibboot: this console fell behind; lines dropped: %d\n", &n); err == nil {
			next, dropped = next+n, dropped+n
		} else if next++; got != line(next-1) {
			t.Fatalf("got %q, want %q", got, line(next-1))
		}
	}
	if next != count || !strings.HasSuffix(shown, line(count-1)) {
		t.Fatalf("%d of %d lines are accounted for, ending in %q", next, count, shown[max(0, len(shown)-80):])
	}
	return dropped
}

func TestDrain(t *testing.T) {
	for name, c := range map[string]struct {
		baud, lines int
		within      time.Duration
		drops       bool
	}{
		"a fast console":             {115200, 3, 30 * time.Millisecond, false},
		"a burst on a fast console":  {115200, 200, time.Second, false},
		"a slow console":             {9600, 30, 1500 * time.Millisecond, false},
		"a slow console, far behind": {9600, 5000, drainLimit, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				u := &uart{baud: c.baud}
				consoles, start := onUARTs(t, u), time.Now()
				writeLines(t, consoles, 0, c.lines)
				consoles.Drain()
				if dropped := accountFor(t, u.shown(), c.lines); time.Since(start) > c.within || c.drops != (dropped > 0) {
					t.Errorf("it took %v and dropped %d lines", time.Since(start), dropped)
				}
			})
		})
	}
}

func TestBadConsolesHoldNothingUp(t *testing.T) {
	for name, c := range map[string]struct {
		bad  *uart
		wait time.Duration
	}{
		"failing":  {&uart{err: unix.EIO}, 100 * time.Millisecond},
		"stalled":  {&uart{}, stallLimit + 2*pollInterval},
		"crawling": {&uart{baud: 1200}, drainLimit},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const batches, batch = 50, 100
				good := &uart{baud: 115200}
				consoles := onUARTs(t, c.bad, good)
				for i := range batches {
					time.Sleep(time.Second)
					start := time.Now()
					if writeLines(t, consoles, i*batch, (i+1)*batch); time.Since(start) > 0 {
						t.Fatalf("writing took %v", time.Since(start))
					}
				}
				time.Sleep(time.Second)
				writeLines(t, consoles, batches*batch, batches*batch+1)
				start := time.Now()
				if consoles.Drain(); time.Since(start) > c.wait || consoles.queues[0].queued() > queueLimit {
					t.Errorf("the drain took %v and left %d bytes", time.Since(start), consoles.queues[0].queued())
				}
				if dropped := accountFor(t, good.shown(), batches*batch+1); dropped > 0 {
					t.Errorf("the good console lost %d lines", dropped)
				}
			})
		})
	}
}

func TestEveryLineIsShownOrCounted(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			random, u, count := rand.New(rand.NewPCG(seed, 0)), &uart{}, 0
			consoles := onUARTs(t, u)
			for range 10 {
				u.set([]int{0, 9600, 115200}[random.IntN(3)], []error{nil, nil, unix.EIO}[random.IntN(3)])
				more := random.IntN(2000)
				writeLines(t, consoles, count, count+more)
				count += more
				time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
			}
			u.set(115200, nil)
			writeLines(t, consoles, count, count+1)
			consoles.Drain()
			accountFor(t, u.shown(), count+1)
		})
	}
}

func TestOnlyTheOperatorsConsoleSetsThePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		consoles := onUARTs(t, &uart{}, &uart{baud: 115200})
		writeLines(t, consoles, 0, 100)
		time.Sleep(time.Second)
		for last, want := range []bool{false, true, false} { // no key yet, the stalled one, the other
			if consoles.Keyboard.last.Store(int32(last)); consoles.OperatorBehind() != want {
				t.Errorf("after a key on console %d, OperatorBehind is not %v", last, want)
			}
		}
	})
}
