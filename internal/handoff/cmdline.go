package handoff

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/text"
)

// An arg is one of the kernel's arguments, and where it stands.
type arg struct {
	name, value string
	start, end  int
	replacement string
}

// split returns the arguments that are the kernel's.
func split(line string) (args []arg) {
	for _, a := range cmdline.Kernel(line) {
		name, value := a.Cut()
		args = append(args, arg{name: name, value: value, start: a.Start, end: a.End})
	}
	return args
}

// An editor gathers changes to a command line.
type editor struct {
	line   string
	args   []arg
	system System
	// first is an argument to put before the script's, and added go after them.
	first        string
	added, notes []string
}

func newEditor(line string) *editor { return &editor{line: line, args: split(line)} }

// values returns the value of each argument of that name.
func (e *editor) values(name string) []string {
	var values []string
	for _, a := range e.named(name) {
		values = append(values, a.value)
	}
	return values
}

// value returns the last of values, which is the one that counts.
func (e *editor) value(name string) (string, bool) {
	values := e.values(name)
	if len(values) == 0 {
		return "", false
	}
	return values[len(values)-1], true
}

func (e *editor) has(name string) bool { return len(e.named(name)) > 0 }

// add adds an argument, unless the script has one of that name.
func (e *editor) add(argument string) {
	if name, _, _ := strings.Cut(argument, "="); !e.has(name) {
		e.added = append(e.added, argument)
	}
}

// insert adds an argument of a kind that may be repeated.
func (e *editor) insert(argument string) {
	if name, value, _ := strings.Cut(argument, "="); !slices.Contains(e.values(name), value) {
		e.added = append(e.added, argument)
	}
}

// named returns each argument of that name, for replace.
func (e *editor) named(name string) []*arg {
	var args []*arg
	for i := range e.args {
		if e.args[i].name == name {
			args = append(args, &e.args[i])
		}
	}
	return args
}

// replace gives an argument a new value, and notes the reason if that is a change.
func (e *editor) replace(a *arg, value, reason string) {
	if value == a.value {
		return
	}
	a.replacement = a.name + "=" + value
	if strings.ContainsFunc(value, unicode.IsSpace) {
		a.replacement = a.name + `="` + value + `"`
	}
	e.note("changed %s to %s: %s", text.Escape(a.name+"="+a.value), text.Escape(a.replacement), reason)
	a.value = value
}

func (e *editor) note(format string, args ...any) {
	e.notes = append(e.notes, fmt.Sprintf(format, args...))
}

// apply returns the command line with the changes, and all else as it was.
func (e *editor) apply() string {
	line := e.line
	// Going backwards keeps the offsets of the remaining arguments valid.
	for _, a := range slices.Backward(e.args) {
		if a.replacement != "" {
			line = line[:a.start] + a.replacement + line[a.end:]
		}
	}
	line = cmdline.Append(line, strings.Join(e.added, " "))
	if e.first != "" {
		return e.first + " " + line
	}
	return line
}

func (e *editor) report() []string {
	if added := strings.TrimSpace(e.first + " " + strings.Join(e.added, " ")); added != "" {
		e.note("added %s", added)
	}
	return e.notes
}
