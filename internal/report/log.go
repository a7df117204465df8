package report

import (
	"fmt"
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

// An Event is one line of the log. Its text holds no control characters.
type Event struct {
	Port    string
	Stage   Stage
	Text    string
	Fault   *Fault // set if the event reports one
	Cleared *Fault // set if the event reports the end of one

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

// Warn logs an error, unless it is nil, that does not stop the boot.
func (s *Status) Warn(err error) {
	if err != nil {
		s.Printf("warning: %s", text.OneLine(err))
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
