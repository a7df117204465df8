package ibboot

import (
	"strings"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/syslog"
)

// A Stage is a part of a boot.
type Stage string

// The stages, in order. A port goes back and forth between the last three.
const (
	StageAdapter = Stage(report.Adapter) // loading drivers, and finding ports
	StagePort    = Stage(report.Port)    // waiting for a link, a subnet manager and the partition
	StageLink    = Stage(report.Link)    // raising the interface, and joining its broadcast group
	StageLease   = Stage(report.Lease)   // asking DHCP
	StageScript  = Stage(report.Script)  // following the site's config
	StageFiles   = Stage(report.Files)   // downloading
	StageKexec   = Stage(report.Kexec)   // the hand-over, and loading the kernel
)

// A Level says what kind of line an event is.
type Level string

// The levels. An ordinary step, and a fault, have none.
const (
	LevelWarning = Level(report.Warning) // something is amiss, but the boot goes on
	LevelOutput  = Level(report.Output)  // the site's config printed it
)

// An Event is a step of a boot, a fault that holds it up, or the end of such a
// fault. Its text holds no control characters, wherever it came from.
type Event struct {
	Port    string // such as mlx5_0/1; empty if the event concerns no one port
	Text    string
	Fault   *Fault // set if the event reports a fault
	Cleared *Fault // set if it reports that an earlier event's fault is over
	Stage   Stage
	// Result is set on the line that sums up a port's attempt. It is an [Action],
	// or the code of the fault that ended the attempt.
	Result string
	Level  Level
	// Warning is set at LevelWarning. Most have only a cause.
	Warning *Warning
}

// String returns the event's line, and under a fault a line for each next step.
func (e Event) String() string {
	lines := []string{withPort(e.Port, e.Text)}
	if e.Fault != nil {
		for _, next := range e.Fault.Next {
			lines = append(lines, "    next: "+next)
		}
	}
	return strings.Join(lines, "\n")
}

// A Fault is why a boot is waiting or has failed.
type Fault struct {
	Port string
	// Code is one of those in docs/troubleshooting.md, such as "no-sm".
	Code  string
	Cause string   // with the facts behind it
	Next  []string // what to try
}

func (f *Fault) Error() string { return withPort(f.Port, f.Event().Text) }

// Event returns an event that reports f.
func (f *Fault) Event() Event {
	return Event{Port: f.Port, Text: (*report.Fault)(f).Summary(), Fault: f}
}

// asFault returns the *Fault behind an error that concerns no one port, or nil.
func asFault(err error) error {
	if err == nil {
		return nil
	}
	return (*Fault)(report.Explain(err))
}

func withPort(port, line string) string {
	if port == "" {
		return line
	}
	return port + ": " + line
}

// newLog returns a log that goes to events, which may be nil, and to backlog.
func newLog(events func(Event), backlog *syslog.Log) *report.Log {
	return report.NewLog(func(e report.Event) {
		event := Event{
			Port: e.Port, Text: e.Text, Fault: (*Fault)(e.Fault), Cleared: (*Fault)(e.Cleared),
			Stage: Stage(e.Stage), Result: e.Result, Level: Level(e.Level),
		}
		if w := e.Warning; w != nil {
			event.Warning = &Warning{w.Code, w.Cause, w.Next}
		}
		for line := range strings.SplitSeq(event.String(), "\n") {
			backlog.Add(line, e.Fault != nil, syslogFields(e)...)
		}
		if events != nil {
			events(event)
		}
	})
}
