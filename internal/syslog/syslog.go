// Package syslog sends a boot's log to a syslog server, including the lines
// from before there was a network.
package syslog

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	backlogLimit = 512  // lines; older ones make way
	lineLimit    = 1024 // bytes, which every server and MTU takes

	// IPoIB queues three packets while it asks for the path to a new peer, so
	// the first line goes alone.
	pathWait = 200 * time.Millisecond

	facilityDaemon  = 3
	severityWarning = 4
	severityInfo    = 6
)

type line struct {
	severity int
	text     string
}

// A Log queues lines until Forward sends them. It is safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	backlog []line
	added   chan struct{}
}

// New returns an empty Log.
func New() *Log { return &Log{added: make(chan struct{}, 1)} }

// Add queues one line, which must hold no control characters.
func (l *Log) Add(text string, warning bool) {
	next := line{severityInfo, text[:min(len(text), lineLimit)]}
	if warning {
		next.severity = severityWarning
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.backlog) == backlogLimit {
		l.backlog = l.backlog[1:]
	}
	l.backlog = append(l.backlog, next)
	select {
	case l.added <- struct{}{}:
	default:
	}
}

// Forward writes each line to conn as an RFC 5424 datagram. When ctx ends it
// sends what is left and returns. Lines carry no time, which the server knows
// better than a node that has just started.
func (l *Log) Forward(ctx context.Context, conn io.Writer, host string) error {
	if host == "" || strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r > '~' }) {
		host = "-"
	}
	for first := true; ; first = false {
		next, ok := l.take(ctx)
		if !ok {
			return nil
		}
		if _, err := fmt.Fprintf(conn, "<%d>1 - %s ibboot - - - %s", facilityDaemon<<3|next.severity, host, next.text); err != nil {
			return fmt.Errorf("sending to the syslog server: %w", err)
		}
		if first {
			select {
			case <-time.After(pathWait):
			case <-ctx.Done():
			}
		}
	}
}

// take waits for a line. It reports false once ctx has ended and none is left.
func (l *Log) take(ctx context.Context) (line, bool) {
	for {
		ended := ctx.Err() != nil
		l.mu.Lock()
		if len(l.backlog) > 0 {
			next := l.backlog[0]
			l.backlog = l.backlog[1:]
			l.mu.Unlock()
			return next, true
		}
		l.mu.Unlock()
		if ended {
			return line{}, false
		}
		select {
		case <-l.added:
		case <-ctx.Done():
		}
	}
}
