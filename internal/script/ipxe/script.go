package ipxe

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/script/env"
)

// A script is one that is running. Its lines are parsed only when reached,
// because stock scripts have mistakes in branches that never run.
type script struct {
	parent *script
	url    *url.URL
	name   string
	source string
	labels map[string]position // filled by the first goto

	line int      // the number of the running line
	next position // of the line to run after it
	// lastOnLine means that no operator follows the running command.
	lastOnLine     bool
	jumped, exited bool
	// replacement is the image to run in this script's place.
	replacement *image
	// jumps holds the settings' version when each line last jumped back.
	jumps map[int]int
	// visited holds the labels that have been passed.
	visited map[string]bool
}

// A position is the start of a line. Lines count from 0.
type position struct{ offset, line int }

// A line is one with its continuations joined.
type line struct {
	label, commands string
	// unfinished means that the file ends where a continuation should be.
	unfinished bool
}

func newScript(img *image, parent *script) (*script, error) {
	s := &script{parent: parent, url: img.url, name: "the script", jumps: map[int]int{}, visited: map[string]bool{}}
	if img.url != nil {
		s.name = fetch.Redact(img.url)
	}
	var err error
	s.source, err = env.ReadConfig(s.name, img.file)
	return s, err
}

// read returns the line at p, and the position of the one after.
func (s *script) read(p position) (line, position) {
	var joined strings.Builder
	more := true
	for more && p.offset < len(s.source) {
		part, _, _ := strings.Cut(s.source[p.offset:], "\n")
		p = position{p.offset + len(part) + 1, p.line + 1}
		part, more = strings.CutSuffix(strings.TrimRight(part, env.Blanks), `\`)
		joined.WriteString(part)
	}
	commands, _, _ := strings.Cut(joined.String(), "\x00")
	l := line{commands: strings.TrimLeft(commands, env.Blanks), unfinished: more}
	if strings.HasPrefix(l.commands, ":") {
		end := strings.IndexAny(l.commands+" ", env.Blanks)
		l.label, l.commands = l.commands[1:end], strings.TrimLeft(l.commands[end:], env.Blanks)
	}
	return l, p
}

// find returns the position of the first line with a label.
func (s *script) find(label string) (position, bool) {
	if s.labels == nil {
		s.labels = map[string]position{}
		for p := (position{}); p.offset < len(s.source); {
			l, next := s.read(p)
			if _, seen := s.labels[l.label]; !seen && l.label != "" {
				s.labels[l.label] = p
			}
			p = next
		}
	}
	p, ok := s.labels[label]
	return p, ok
}

// nextCommands returns the next line that is neither empty nor a comment, or "".
func (s *script) nextCommands() string {
	for p := s.next; p.offset < len(s.source); {
		var l line
		if l, p = s.read(p); l.commands != "" && l.commands[0] != '#' {
			return l.commands
		}
	}
	return ""
}

// atEnd reports whether nothing is left to run after the running command.
func (s *script) atEnd() bool { return s.lastOnLine && s.nextCommands() == "" }

// leavesNext reports whether the next command is a reboot, or the first
// script's exit.
func (s *script) leavesNext() bool {
	next := strings.ToLower(s.nextCommands())
	return s.lastOnLine && (next == "reboot" || next == "exit" && s.parent == nil)
}

// where identifies the running line, even if the script's query changes.
func (s *script) where() string {
	if s.url == nil {
		return fmt.Sprint(s.line)
	}
	return fmt.Sprint(s.line, " ", s.url.Path)
}

// locate adds the running line to an error, unless an inner script has.
func (s *script) locate(err error) error {
	if errs.Has[*env.Error](err) {
		return err
	}
	return &env.Error{File: s.name, Line: s.line, Err: err}
}

// runScript runs a script to its end, and returns the image that replaces it,
// if any.
func (m *machine) runScript(img *image) (*image, error) {
	if m.depth == env.MaxDepth {
		return nil, env.Abortf("scripts are nested deeper than the limit of %d", env.MaxDepth)
	}
	s, err := newScript(img, m.script)
	if err != nil {
		return nil, err
	}
	m.ranUnsigned = m.ranUnsigned || img.file.ScriptOnly
	m.script, m.depth = s, m.depth+1
	defer func() { m.script, m.depth, m.last = s.parent, m.depth-1, s }()

	m.Pacer.Work(len(s.source))
	for !s.exited && s.next.offset < len(s.source) {
		start := s.next
		var l line
		l, s.next = s.read(start)
		s.line, s.visited[l.label] = start.line+1, true
		m.Pacer.Work(stepCost + s.next.offset - start.offset)
		if err := m.runLine(s, l); err != nil {
			return nil, s.locate(err)
		}
	}
	return s.replacement, nil
}

// runLine runs a line's commands from left to right. No operator binds more
// tightly than another, and a skipped command leaves the status as it was.
func (m *machine) runLine(s *script, l line) error {
	if l.unfinished {
		return errors.New("the file ends in the middle of a line that a backslash continues")
	}
	if err := m.Pacer.Step(m.ctx); err != nil {
		return err
	}
	tokens := strings.FieldsFunc(l.commands, func(r rune) bool { return r <= ' ' && env.IsBlank(byte(r)) })
	var status error
	s.jumped = false
	for run := true; ; {
		var command []string
		var operator string
		command, operator, tokens = cutCommand(tokens)
		if run {
			m.catch(s, status)
			s.lastOnLine = operator == ""
			status = m.runCommand(command)
		}
		if !env.Aborted(status) && m.ctx.Err() != nil {
			return env.Abort(interrupted(m.ctx, status))
		}
		if operator == "" || s.jumped || s.exited || env.Aborted(status) {
			return status
		}
		run = operator == ";" || (operator == "&&") == (status == nil)
	}
}

// interrupted keeps what a command was doing when ctx ended.
func interrupted(ctx context.Context, status error) error {
	switch cause := context.Cause(ctx); {
	case status == nil || errs.Has[exitStatus](status):
		return cause
	case errors.Is(status, cause):
		return status
	default:
		return fmt.Errorf("%w: %w", cause, status)
	}
}

// cutCommand splits tokens at the first operator or comment.
func cutCommand(tokens []string) (command []string, operator string, rest []string) {
	for i, token := range tokens {
		switch {
		case token[0] == '#':
			return tokens[:i], "", nil
		case token == "||" || token == "&&" || token == ";":
			return tokens[:i], token, tokens[i+1:]
		}
	}
	return tokens, "", nil
}

// catch logs a failure that the script handles, and keeps it for the final error.
func (m *machine) catch(s *script, status error) {
	if status != nil && !errors.Is(status, errNo) && !errs.Has[exitStatus](status) {
		errors.As(s.locate(status), &m.caught)
		m.printf("%v", m.caught)
	}
}

func (m *machine) runCommand(tokens []string) error {
	words, err := m.expandAll(tokens)
	if err == nil && len(words) > 0 {
		err = m.dispatch(words)
	}
	if err != nil {
		m.settings.errno = 1
		if status := exitStatus(0); errors.As(err, &status) {
			m.settings.errno = uint32(status)
		}
	}
	return err
}
