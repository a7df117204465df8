package ibboot

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/syslog"
	"github.com/ibboot/ibboot/internal/text"
)

// A journal passes events on to the caller and to the syslog server.
type journal struct {
	mu     sync.Mutex
	events func(Event)
	syslog *syslog.Log
}

func newJournal(cfg Config) *journal { return &journal{events: cfg.Events, syslog: syslog.New()} }

func (j *journal) add(e Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for line := range strings.SplitSeq(e.String(), "\n") {
		j.syslog.Add(line, e.Fault != nil)
	}
	if j.events != nil {
		j.events(e)
	}
}

// reminder is how often an unchanged wait is told again, for an operator who
// attaches to the console late.
const reminder = time.Minute

// A log speaks for one port, and remembers what that port is waiting for.
type log struct {
	journal *journal
	port    string

	mu      sync.Mutex
	waiting *Fault
	gist    string
	toldAt  time.Time
}

func (j *journal) about(port string) *log { return &log{journal: j, port: text.Escape(port)} }

func (l *log) printf(format string, args ...any) {
	l.journal.add(Event{Port: l.port, Text: text.Escape(fmt.Sprintf(format, args...))})
}

// warn tells of an error, if there is one, that the boot can go on from.
func (l *log) warn(err error) {
	if err != nil {
		l.printf("warning: %s", text.OneLine(err))
	}
}

func (l *log) fault(f *diag.Fault) *Fault {
	fault := &Fault{Port: l.port, Code: f.Code, Cause: text.Escape(f.Cause)}
	for _, next := range f.Next {
		fault.Next = append(fault.Next, text.Escape(next))
	}
	return fault
}

// tell reports a fault that is not a wait.
func (l *log) tell(f *diag.Fault) { l.journal.add(l.fault(f).Event()) }

// failure tells of an error that has ended a port's attempt, and returns its fault.
func (l *log) failure(err error) *Fault {
	fault := l.fault(diag.Failure(err))
	l.journal.add(fault.Event())
	return fault
}

// wait notes what the port is waiting for, and tells of it if that is news.
func (l *log) wait(f *diag.Fault) { l.waitAbout(f, fmt.Sprint(f.Cause, f.Next)) }

// waitAbout is wait for a cause that holds counts or times. Only a change in
// its gist is news.
func (l *log) waitAbout(f *diag.Fault, gist string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	news := l.waiting == nil || gist != l.gist || time.Since(l.toldAt) >= reminder
	l.waiting, l.gist = l.fault(f), gist
	if news {
		l.toldAt = time.Now()
		l.journal.add(l.waiting.Event())
	}
}

// interrupt notes what the port was doing when time ran out, unless it was
// waiting for something, which says more.
func (l *log) interrupt(f *diag.Fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == nil {
		l.waiting = l.fault(f)
	}
}

// moveOn ends the wait.
func (l *log) moveOn() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = nil
}

// waitingFor returns nil if the port is not held up.
func (l *log) waitingFor() *Fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.waiting
}
