package sched

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ibboot/ibboot/smc/internal/mad"
)

var defaults = Limits{Window: 4, Interval: time.Millisecond, Cap: 1000, Timeout: 200 * time.Millisecond, Retries: 3}

// A fate is what becomes of one try.
type fate struct {
	delay  time.Duration
	silent bool
	status uint16
	err    error // from Send
}

// A flight is one try as the wire saw it: outstanding from sent until ended.
type flight struct {
	request     uint32
	sent, ended time.Time
}

// wire is a Transport that keeps its own record, so that the limits are checked
// without trusting the scheduler's counters.
type wire struct {
	decide  func(request uint32, try int) fate
	replies chan []byte
	closed  chan struct{}

	mu      sync.Mutex
	tries   map[uint32]int
	flights []flight
}

func start(t *testing.T, limits Limits, decide func(request uint32, try int) fate) (*Scheduler, *wire) {
	w := &wire{decide: decide, replies: make(chan []byte), closed: make(chan struct{}), tries: map[uint32]int{}}
	s := New(w, limits, 1)
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s, w
}

// numbered returns a request that the wire knows by n, and answers with n.
func numbered(n int) mad.Request { return mad.Get(nil, mad.AttrNodeInfo, uint32(n)) }

func (w *wire) Send(r *mad.Request, timeout time.Duration) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	request, now := binary.BigEndian.Uint32(r.Bytes[20:]), time.Now()
	w.tries[request]++
	f := w.decide(request, w.tries[request])
	if f.err != nil {
		return f.err
	}
	if f.silent {
		w.flights = append(w.flights, flight{request, now, now.Add(timeout)})
		return nil
	}
	w.flights = append(w.flights, flight{request, now, now.Add(min(f.delay, timeout))})
	reply := slices.Clone(r.Bytes[:])
	reply[3] = 0x81
	binary.BigEndian.PutUint16(reply[4:], f.status)
	binary.BigEndian.PutUint32(reply[8:], 0xdeadbeef) // the kernel's half of the id
	binary.BigEndian.PutUint32(reply[64:], request)
	time.AfterFunc(f.delay, func() { w.deliver(reply) })
	return nil
}

func (w *wire) deliver(packet []byte) {
	select {
	case w.replies <- packet:
	case <-w.closed:
	}
}

func (w *wire) Receive() ([]byte, error) {
	select {
	case packet := <-w.replies:
		return packet, nil
	case <-w.closed:
		return nil, fs.ErrClosed
	}
}

func (w *wire) Close() error {
	select {
	case <-w.closed:
	default:
		close(w.closed)
	}
	return nil
}

// sweep runs n requests at once, and returns which were answered.
func sweep(t *testing.T, s *Scheduler, n int) []bool {
	answered := make([]bool, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			data, err := s.Do(t.Context(), numbered(i))
			answered[i] = err == nil
			if err == nil && binary.BigEndian.Uint32(data) != uint32(i) {
				t.Errorf("request %d got the answer to %d", i, binary.BigEndian.Uint32(data))
			} else if err != nil && !errors.Is(err, ErrNoAnswer) && !errors.Is(err, ErrBusy) {
				t.Errorf("request %d: %v", i, err)
			}
		})
	}
	wg.Wait()
	return answered
}

// checkLimits replays the record. It gives each try a place in the window if
// one is free, and otherwise demands that the rate and the cap allowed it.
func (w *wire) checkLimits(t *testing.T, l Limits) (peak int) {
	t.Helper()
	var window, beyond []flight
	var lastBeyond time.Time
	for _, f := range w.flights {
		over := func(earlier flight) bool { return !earlier.ended.After(f.sent) }
		window, beyond = slices.DeleteFunc(window, over), slices.DeleteFunc(beyond, over)
		if len(window) < l.Window {
			window = append(window, f)
		} else {
			beyond = append(beyond, f)
			if since := f.sent.Sub(lastBeyond); l.Interval == 0 || since < l.Interval || len(beyond) > l.Cap {
				t.Fatalf("%d tries beyond the window, the last two %v apart, under %+v", len(beyond), since, l)
			}
			lastBeyond = f.sent
		}
		peak = max(peak, len(window)+len(beyond))
	}
	for request, tries := range w.tries {
		if tries > 1+l.Retries {
			t.Fatalf("request %d was tried %d times under %+v", request, tries, l)
		}
	}
	return peak
}
