package pxelinux

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A command is what might be typed at PXELINUX's prompt: a label or a file,
// and then arguments.
type command struct {
	place
	text string
}

// A label is one thing to boot.
type label struct {
	place     // of the line that says what to boot, once there is one
	name      string
	keyword   string // of that line, such as "kernel" or "localboot"
	file      string
	args      string
	initrd    string
	sysappend uint32
}

// A menu is a config and all that it includes.
type menu struct {
	place
	labels             []*label
	global             label // what each label starts with
	marked             *label
	initial, onTimeout command
	ui, prompt         bool
}

type parser struct {
	*session
	menu
	current  *label // the label being defined, or global
	submenus int
	warned   bool // of an invisible character
}

func (l *session) parse(ctx context.Context, s source) (*menu, error) {
	p := &parser{session: l}
	p.file, p.current = s.name, &p.global
	return &p.menu, p.read(ctx, s, 1)
}

func (p *parser) read(ctx context.Context, s source, depth int) error {
	at, inText := place{file: s.name}, false
	for line := range strings.Lines(s.text) {
		at.line++
		line = strings.Trim(line, blanks)
		if len(line) > env.MaxLine {
			return at.errorf("the line has %d bytes, and the limit is %s", len(line), text.Size(env.MaxLine))
		}
		if strings.Contains(line, "\x00") {
			return at.errorf("a NUL byte: this is not a text file")
		}
		keyword, rest := cutKeyword(line)
		if keyword == "menu" {
			keyword, rest = cutKeyword(rest)
			keyword = "menu " + keyword
		}
		var err error
		switch {
		case inText || keyword == "text":
			inText = keyword != "endtext"
		case keyword == "include" || keyword == "menu include":
			err = p.include(ctx, at, rest, depth)
		default:
			err = p.directive(at, keyword, rest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// directive takes in one line. As in PXELINUX, an unknown one is passed over:
// comments, and the many that only shape a menu.
func (p *parser) directive(at place, keyword, rest string) error {
	switch keyword {
	case "label":
		// With no KERNEL line, the label names the file.
		next := p.global
		next.place, next.name, next.keyword, next.file = at, rest, "kernel", rest
		p.current = &next
		p.labels = append(p.labels, p.current)
	case "kernel", "linux", "com32", "config", "localboot", "pxe", "boot", "bss", "fdimage", "comboot":
		p.current.place, p.current.keyword, p.current.file = at, keyword, rest
	case "append":
		p.current.args = arguments(rest)
	case "initrd":
		p.current.initrd = rest
	case "ipappend", "sysappend":
		word, _ := cutWord(rest)
		bits, err := strconv.ParseUint(word, 0, 32)
		if err != nil {
			return at.errorf("%s takes a number, not %.80q", strings.ToUpper(keyword), rest)
		}
		p.current.sysappend = uint32(bits)
	case "default":
		p.initial = command{at, rest}
	case "ontimeout":
		p.onTimeout = command{at, rest}
	case "ui":
		p.ui = true
	case "prompt":
		word, _ := cutWord(rest)
		p.prompt = word != "0"
	case "say":
		p.Logf("%s", text.Escape(rest))
	case "menu default":
		if p.current != &p.global && (p.submenus == 0 || p.marked == nil) {
			p.marked = p.current
		}
	case "menu begin":
		p.submenus, p.current = p.submenus+1, &p.global
	case "menu end":
		p.submenus, p.current = max(p.submenus-1, 0), &p.global
	default:
		// Only the first is told, since a pasted file has one on every line.
		if err := text.CheckVisible(keyword); err != nil && keyword[0] != '#' && !p.warned {
			p.Logf("warning: %v", at.errorf("%w; such lines are passed over", err))
			p.warned = true
		}
	}
	return nil
}

// include reads another file in place. PXELINUX passes over a missing one, and
// sites use that for optional parts.
func (p *parser) include(ctx context.Context, at place, rest string, depth int) error {
	name, _ := cutWord(rest)
	if depth == env.MaxDepth {
		return at.errorf("INCLUDEs are nested more than %d deep", env.MaxDepth)
	}
	s, err := p.another(ctx, at, name)
	if errors.Is(err, fetch.ErrNotFound) {
		p.Logf("%v; going on without it", err)
		return nil
	}
	if err != nil {
		return err
	}
	return p.read(ctx, s, depth+1)
}

// another fetches a config that the line at names.
func (l *session) another(ctx context.Context, at place, name string) (source, error) {
	if name == "" {
		return source{}, at.errorf("the file's name is missing")
	}
	if l.files++; l.files >= env.MaxFiles {
		return source{}, at.errorf("the config is made of more than %d files", env.MaxFiles)
	}
	s, err := l.get(ctx, name)
	if err != nil {
		return source{}, at.errorf("%w", err)
	}
	// A few large files that include each other could otherwise fill memory.
	if l.bytes += len(s.text); l.bytes > maxTotal {
		return source{}, at.errorf("the config's files hold more than %s in all", text.Size(maxTotal))
	}
	return s, nil
}

// arguments returns what an APPEND line adds. xCAT puts the whole in quotes.
func arguments(s string) string {
	if s == "-" {
		return ""
	}
	if strings.Count(s, `"`) == 2 && s[0] == '"' && s[len(s)-1] == '"' {
		return s[1 : len(s)-1]
	}
	return s
}

const blanks = " \t\n\v\f\r"

func cutWord(s string) (word, rest string) {
	if i := strings.IndexAny(s, blanks); i >= 0 {
		return s[:i], strings.TrimLeft(s[i:], blanks)
	}
	return s, ""
}

func cutKeyword(s string) (keyword, rest string) {
	keyword, rest = cutWord(s)
	return strings.ToLower(keyword), rest
}
