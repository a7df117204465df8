package vm

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
)

// Line is a line of a guest's console.
type Line struct {
	Text string
	// Match holds what the awaited pattern and its groups matched.
	Match []string
	// Time is when the line ended, and Uptime the same since power-on.
	Time   time.Time
	Uptime time.Duration
}

// console records what a guest prints.
type console struct {
	started time.Time
	echo    func(Line) // nil, or called for each line

	mu      sync.Mutex
	lines   []Line
	partial []byte        // the line that has not ended yet
	next    int           // the first line that no wait has passed
	column  int           // how much of that line a prompt has passed
	changed chan struct{} // closed and replaced on each write
	ended   bool
}

func newConsole(echo func(Line)) *console {
	return &console{started: time.Now(), echo: echo, changed: make(chan struct{})}
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range p {
		switch b {
		case '\r':
		case '\n':
			line := c.unfinished()
			c.lines, c.partial = append(c.lines, line), c.partial[:0]
			if c.echo != nil {
				c.echo(line)
			}
		default:
			c.partial = append(c.partial, b)
		}
	}
	c.wake()
	return len(p), nil
}

func (c *console) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	c.wake()
}

func (c *console) wake() {
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *console) unfinished() Line {
	return Line{Text: string(bytes.Clone(c.partial)), Time: time.Now(), Uptime: time.Since(c.started)}
}

// all returns every line so far, with the unfinished one last.
func (c *console) all() []Line {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.partial) == 0 {
		return slices.Clone(c.lines)
	}
	return append(slices.Clone(c.lines), c.unfinished())
}

// scan passes lines until one matches, which for a prompt may be unfinished.
// With no match yet, it returns a channel that tells when to look again.
func (c *console) scan(re *regexp.Regexp, prompt bool) (Line, <-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; ; c.next, c.column = c.next+1, 0 {
		finished := c.next < len(c.lines)
		line := c.unfinished()
		if finished {
			line = c.lines[c.next]
		}
		rest := line.Text[c.column:]
		if line.Match = re.FindStringSubmatch(rest); line.Match != nil && prompt {
			c.column += re.FindStringIndex(rest)[1]
			return line, nil, nil
		}
		switch {
		case finished && line.Match != nil:
			c.next, c.column = c.next+1, 0
			return line, nil, nil
		case finished && strings.Contains(rest, "Kernel panic - "):
			return Line{}, nil, errors.New("the kernel panicked")
		case !finished && c.ended:
			return Line{}, nil, errors.New("the guest stopped")
		case !finished:
			return Line{}, c.changed, nil
		}
	}
}

func (c *console) wait(re *regexp.Regexp, prompt bool, limit time.Duration) (Line, error) {
	deadline := time.After(limit)
	for {
		line, changed, err := c.scan(re, prompt)
		if changed == nil {
			return line, err
		}
		select {
		case <-changed:
		case <-deadline:
			return Line{}, fmt.Errorf("not seen in %v", limit)
		}
	}
}

// Wait waits for a line that matches the regular expression. Each wait goes on
// from where the one before it ended.
func (g *Guest) Wait(pattern string) Line {
	g.t.Helper()
	return g.wait(pattern, false)
}

// Prompt is Wait for text that need not end its line.
func (g *Guest) Prompt(pattern string) Line {
	g.t.Helper()
	return g.wait(pattern, true)
}

func (g *Guest) wait(pattern string, prompt bool) Line {
	g.t.Helper()
	line, err := g.console.wait(regexp.MustCompile(pattern), prompt, g.Timeout)
	if err != nil {
		g.t.Fatalf("%s: waiting for `%s`: %v", g.name, pattern, err)
	}
	return line
}

// CatchUp makes the next wait overlook the lines that have ended so far.
func (g *Guest) CatchUp() {
	c := g.console
	c.mu.Lock()
	defer c.mu.Unlock()
	c.next, c.column = len(c.lines), 0
}

// Lines returns every line since power-on that matches the regular expression.
func (g *Guest) Lines(pattern string) []Line {
	re := regexp.MustCompile(pattern)
	var found []Line
	for _, line := range g.console.all() {
		if line.Match = re.FindStringSubmatch(line.Text); line.Match != nil {
			found = append(found, line)
		}
	}
	return found
}

// Never fails the scenario if any line since power-on matches.
func (g *Guest) Never(pattern string) {
	g.t.Helper()
	if found := g.Lines(pattern); len(found) > 0 {
		g.t.Fatalf("%s: unwanted line %q", g.name, found[0].Text)
	}
}

// Console returns all that the guest has printed.
func (g *Guest) Console() string {
	var all strings.Builder
	for _, line := range g.console.all() {
		all.WriteString(line.Text + "\n")
	}
	return all.String()
}

// Type sends keys to the console. End a line with "\n" or "\r".
func (g *Guest) Type(keys string) {
	g.t.Helper()
	_, err := io.WriteString(g.keyboard, keys)
	fixture.Check(g.t, err)
}
