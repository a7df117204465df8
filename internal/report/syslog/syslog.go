// Package syslog sends a boot's log to a syslog server, including the lines
// from before there was a network.
package syslog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
)

const (
	backlogLimit = 512  // lines; older ones make way
	lineLimit    = 1024 // bytes of a message, which every server and MTU takes

	// IPoIB queues three packets while it asks for the path to a new peer, so
	// the first line goes alone.
	pathWait = 200 * time.Millisecond

	// dialWait bounds the look-up of the server's name, which the jump may wait for.
	dialWait = 2 * time.Second

	facilityDaemon  = 3
	severityWarning = 4
	severityInfo    = 6

	// element names the structured data. The project has no enterprise number,
	// and 32473 is the one that RFC 5612 sets aside for examples.
	element = "ibboot@32473"
)

// A Field is a name and a value in a line's structured data.
type Field struct{ Name, Value string }

// structured spells the fields that have a value.
func structured(fields []Field) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `]`, `\]`)
	var data string
	for _, f := range fields {
		if f.Value != "" {
			data += " " + f.Name + `="` + escape.Replace(f.Value) + `"`
		}
	}
	if data == "" {
		return "-"
	}
	return "[" + element + data + "]"
}

type line struct {
	severity int
	text     string // the structured data, and the message
}

// A Log queues lines until Forward sends them. It is safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	backlog []line
	added   chan struct{}
}

// New returns an empty Log.
func New() *Log { return &Log{added: make(chan struct{}, 1)} }

// Add queues one line. Neither it nor its fields may hold control characters.
func (l *Log) Add(text string, warning bool, fields ...Field) {
	next := line{severityInfo, structured(fields) + " " + text[:min(len(text), lineLimit)]}
	if warning {
		next.severity = severityWarning
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.backlog) >= backlogLimit {
		l.backlog = l.backlog[1:]
	}
	l.backlog = append(l.backlog, next)
	select {
	case l.added <- struct{}{}:
	default:
	}
}

// Forward sends each line as an RFC 5424 datagram. After an error it warns once,
// and dials again. When ctx ends it sends what is left and returns. Lines carry
// no time, which the server knows better than a node that has just started.
func (l *Log) Forward(ctx context.Context, dial func(context.Context) (io.WriteCloser, error), host string, warn func(error)) {
	if host == "" || strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r > '~' }) {
		host = "-"
	}
	var once sync.Once
	for backoff := retry.New(0, time.Second, 30*time.Second); ; {
		err := l.send(ctx, dial, host)
		if err != nil {
			once.Do(func() { warn(fmt.Errorf("sending to the syslog server: %w", err)) })
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		select { // the end of ctx brings one last try
		case <-time.After(backoff.Next()):
		case <-ctx.Done():
		}
	}
}

// send returns nil once ctx has ended and every line is sent.
func (l *Log) send(ctx context.Context, dial func(context.Context) (io.WriteCloser, error), host string) (err error) {
	dialing, cancel := context.WithTimeout(context.WithoutCancel(ctx), dialWait)
	defer cancel()
	conn, err := dial(dialing)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	for first := true; ; first = false {
		next, ok := l.take(ctx)
		if !ok {
			return nil
		}
		datagram := fmt.Appendf(nil, "<%d>1 - %s ibboot - - %s", facilityDaemon<<3|next.severity, host, next.text)
		// A refusal is news of an earlier datagram, and keeps this one from going out.
		if _, err = conn.Write(datagram); errors.Is(err, syscall.ECONNREFUSED) {
			_, err = conn.Write(datagram)
		}
		if err != nil {
			l.putBack(next)
			return err
		}
		if first {
			select {
			case <-time.After(pathWait):
			case <-ctx.Done():
			}
		}
	}
}

func (l *Log) putBack(first line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.backlog = slices.Insert(l.backlog, 0, first)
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
