package tty

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// queueLimit is how far a console may fall behind before it loses lines.
	queueLimit = 64 << 10
	// The device is given little at a time, because what it holds can no longer
	// be skipped. deviceLimit is about a second's worth at 9600 baud.
	deviceLimit, writeLimit = 1024, 256
	// lastLines is how much of a backlog is kept when a drain runs short of time.
	lastLines = 512

	pollInterval = 10 * time.Millisecond
	// A drain ends after drainLimit, or after stallLimit without progress. From
	// skipAfter on, it skips to the last lines.
	stallLimit, skipAfter, drainLimit = 500 * time.Millisecond, time.Second, 3 * time.Second
)

// A device is a terminal that may block for any length of time.
type device interface {
	io.Writer
	// unsent counts the bytes that it has accepted and not yet sent.
	unsent() int
}

// A queue stands between the boot and one device. When it is full it drops its
// oldest lines, since the newest say how the boot ended.
type queue struct {
	device device

	mu      sync.Mutex
	text    []byte
	dropped int  // lines lost since the last notice of dropped lines
	sending bool // whether the send goroutine is running
	sent    int  // counts finished writes
	midLine bool // whether the device's cursor is within a line
}

func (q *queue) add(p []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.text = append(q.text, p...)
	q.trim(queueLimit)
	if !q.sending {
		q.sending = true
		go q.send()
	}
}

// trim drops the oldest lines until no more than limit bytes are left. Of a last
// line that is longer than that, it keeps the end.
func (q *queue) trim(limit int) {
	cut := len(q.text) - limit
	if cut <= 0 {
		return
	}
	if end := bytes.IndexByte(q.text[cut-1:len(q.text)-1], '\n'); end >= 0 {
		cut += end
	}
	q.dropped += max(1, bytes.Count(q.text[:cut], []byte("\n")))
	q.text = q.text[cut:]
}

// send writes to the device until the queue is empty.
func (q *queue) send() {
	for {
		for q.device.unsent() > deviceLimit {
			time.Sleep(pollInterval)
		}
		piece, lines := q.next()
		if piece == nil {
			return
		}
		_, err := q.device.Write(piece)
		q.mu.Lock()
		q.sent++
		if err != nil {
			q.dropped += lines // a notice follows if the device recovers
		}
		q.mu.Unlock()
	}
}

// next takes up to one line from the queue, with a notice of any dropped lines
// before it. It also returns how many lines the piece stands for.
func (q *queue) next() (piece []byte, lines int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.text) == 0 {
		q.sending = false
		return nil, 0
	}
	if q.dropped > 0 {
		if q.midLine {
			piece = append(piece, '\n')
		}
		piece = fmt.Appendf(piece, "ibboot: this console fell behind; lines dropped: %d\n", q.dropped)
	}
	lines, q.dropped = q.dropped, 0
	size := min(len(q.text), writeLimit)
	end := bytes.IndexByte(q.text[:size], '\n')
	if q.midLine = end < 0; !q.midLine {
		size, lines = end+1, lines+1
	}
	piece, q.text = append(piece, q.text[:size]...), q.text[size:]
	return piece, lines
}

func (q *queue) queued() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.text)
}

// progress changes whenever the device has taken or sent something.
type progress struct {
	sending      bool
	sent, unsent int
}

// drain waits for the device to send everything, within the limits above. It
// adds up its own sleeps rather than reading the clock, so that a virtual
// machine that was paused does not take its console for stalled.
func (q *queue) drain() {
	var before progress
	var waited, stalled time.Duration
	for ; waited < drainLimit && stalled < stallLimit; waited += pollInterval {
		q.mu.Lock()
		if waited >= skipAfter {
			q.trim(lastLines)
		}
		now := progress{sending: q.sending, sent: q.sent}
		q.mu.Unlock()
		if now.unsent = q.device.unsent(); !now.sending && now.unsent == 0 {
			return
		}
		if now != before {
			before, stalled = now, 0
		}
		time.Sleep(pollInterval)
		stalled += pollInterval
	}
}
