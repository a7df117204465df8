package report

import (
	"fmt"
	"strings"
	"sync"

	"github.com/ibboot/ibboot/internal/text"
)

// A Stage is a part of a boot.
type Stage string

// The stages, in order.
const (
	Adapter Stage = "adapter" // loading drivers, and finding ports
	Port    Stage = "port"    // waiting for a link, a subnet manager and the partition
	Link    Stage = "link"    // raising the interface, and joining its broadcast group
	Lease   Stage = "lease"
	Script  Stage = "script"
	Files   Stage = "files" // downloading
	Kexec   Stage = "kexec"
)

var stages = []Stage{Adapter, Port, Link, Lease, Script, Files, Kexec}

// A Level says what kind of line an event is.
type Level string

// The levels. An ordinary step, and a fault, have none.
const (
	Warning Level = "warning" // something is amiss, but the boot goes on
	Output  Level = "output"  // the site's config printed it
)

// A Logger takes the lines of a boot. A *Status is one.
type Logger interface {
	Printf(format string, args ...any)
	Warnf(format string, args ...any)
}

// Lines is a Logger that is given each line as the console shows it. Nil drops them.
type Lines func(line string)

// Printf implements Logger.
func (l Lines) Printf(format string, args ...any) {
	if l != nil {
		l(fmt.Sprintf(format, args...))
	}
}

// Warnf implements Logger.
func (l Lines) Warnf(format string, args ...any) {
	l.Printf("%s: %s", Warning, fmt.Sprintf(format, args...))
}

// Echo passes on a line of a config's own.
func (l Lines) Echo(line string) { l.Printf("%s", line) }

// An Event is one line of the log. Its text holds no control characters.
type Event struct {
	Port    string
	Stage   Stage
	Level   Level
	Text    string
	Fault   *Fault // set if the event reports one
	Cleared *Fault // set if the event reports the end of one
	Warning *Fault // set at that level. Most have only a cause

	Place  Place
	Code   string // of the fault that the event is about, if any
	Result string // set on the line that sums up an attempt: an action, or a fault code
}

// A Log passes on the events of all ports, one at a time.
type Log struct {
	mu   sync.Mutex
	sink func(Event)
}

// NewLog returns a Log that calls sink with each event.
func NewLog(sink func(Event)) *Log { return &Log{sink: sink} }

func (s *Status) add(e Event) {
	e.Port, e.Place = s.port, *s.place.Load()
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.log.sink(e)
}

// Printf logs a step of the port's boot.
func (s *Status) Printf(format string, args ...any) {
	s.add(Event{Stage: s.Stage(), Text: text.Line(fmt.Sprintf(format, args...))})
}

// Warnf logs something that is amiss, but does not stop the boot.
func (s *Status) Warnf(format string, args ...any) {
	s.WarnOf(&Fault{Cause: text.Line(fmt.Sprintf(format, args...))})
}

// WarnOf logs a warning that has a code and advice of its own.
func (s *Status) WarnOf(f *Fault) {
	line := strings.Join(append([]string{string(Warning) + ": " + f.Cause}, f.Next...), "; ")
	s.add(Event{Stage: s.Stage(), Level: Warning, Text: line, Warning: f})
}

// Echo logs a line of the config's own.
func (s *Status) Echo(line string) {
	s.add(Event{Stage: s.Stage(), Level: Output, Text: text.Line(line)})
}

// Warn logs an error, unless it is nil, that does not stop the boot.
func (s *Status) Warn(err error) {
	if err != nil {
		s.Warnf("%s", text.OneLine(err))
	}
}

// Report logs the fault behind an error, and leaves the status as it is.
func (s *Status) Report(err error) {
	s.logFault(s.Stage(), s.Explain(err))
}

// Explain returns the fault behind an error of this port, fit to print.
func (s *Status) Explain(err error) *Fault {
	explained := Explain(err)
	fault := &Fault{Port: s.port, Code: explained.Code, Cause: explained.Cause}
	for _, next := range explained.Next {
		fault.Next = append(fault.Next, text.Escape(next))
	}
	return fault
}

func (s *Status) logFault(stage Stage, f *Fault) {
	s.add(Event{Stage: stage, Text: f.Summary(), Fault: f, Code: f.Code})
}
