package ibboot

import (
	"strings"

	"github.com/ibboot/ibboot/internal/diag"
)

// An Event is a step of a boot, or a fault that holds it up. Its text holds no
// control characters, wherever it came from.
type Event struct {
	Port  string // such as mlx5_0/1; empty if the event concerns no one port
	Text  string
	Fault *Fault // nil unless Text tells of one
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
	// Code is one of those in docs/troubleshooting.md, such as "no-sm". It is
	// empty where none would be true.
	Code  string
	Cause string   // with the facts behind it
	Next  []string // what to try
}

func (f *Fault) Error() string { return withPort(f.Port, f.Event().Text) }

// Event returns the event that tells of f.
func (f *Fault) Event() Event {
	return Event{Port: f.Port, Text: (&diag.Fault{Code: f.Code, Cause: f.Cause}).Error(), Fault: f}
}

func withPort(port, line string) string {
	if port == "" {
		return line
	}
	return port + ": " + line
}
