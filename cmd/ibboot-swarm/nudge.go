package main

import (
	"sync"
	"time"
)

// The library's writer for a connection can miss the signal that it has work. Its
// keep-alive timer wakes it again, so that is set short, and a peerConn drops the
// messages that result. Work arises only from traffic. Once all traffic has ceased,
// a peerConn holds the writer in that write, and an idle engine sleeps. From
// version 1.62 the library misses no signal, and needs none of this.
const (
	// nudgeInterval is the longest that a missed signal delays one connection. That
	// is rare, while every connection pays processor time for every nudge.
	nudgeInterval = 100 * time.Millisecond
	// quietTime is how long after the last traffic it may still give rise to work.
	quietTime = 250 * time.Millisecond
	// maxHold bounds the delay of work that arises later still, on an overloaded node.
	maxHold = 2 * time.Second
)

// activity knows when any of an engine's connections last had traffic.
type activity struct {
	mu      sync.Mutex
	last    time.Time
	resumed chan struct{} // is closed at the next traffic, if anyone waits for that
}

func (a *activity) note() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.last = time.Now(); a.resumed != nil {
		close(a.resumed)
		a.resumed = nil
	}
}

// hold returns at once, unless the engine is quiet.
func (a *activity) hold() {
	a.mu.Lock()
	quiet := time.Since(a.last) > quietTime
	if quiet && a.resumed == nil {
		a.resumed = make(chan struct{})
	}
	resumed := a.resumed
	a.mu.Unlock()
	if quiet {
		select {
		case <-resumed:
		case <-time.After(maxHold):
		}
	}
}
