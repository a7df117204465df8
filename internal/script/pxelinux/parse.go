package pxelinux

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A parser builds one config from one or more files.
type parser struct {
	*session
	config *config
	label  *entry // the one being defined, or nil
	// menu takes the current file's labels, and open is where the next submenu
	// begins. They differ once an included file has left out a MENU END.
	menu, open *menu
	warned     bool // of a slip
}

func (s *session) newParser(first source) *parser {
	top := &menu{tag: ".top"}
	return &parser{session: s, menu: top, open: top, config: &config{source: first, start: top, menus: []*menu{top}}}
}

// parse reads a config that is one file, with what that includes.
func (s *session) parse(ctx context.Context, file source) (*config, error) {
	p := s.newParser(file)
	if err := p.read(ctx, file, 1); err != nil {
		return nil, err
	}
	return p.finish(), nil
}

func (p *parser) read(ctx context.Context, file source, depth int) error {
	outer := p.menu
	defer func() { p.menu = outer }()
	p.menu = p.open

	at, inText := file.place, false
	for raw := range strings.Lines(file.text) {
		at.line++
		raw = strings.Trim(raw, env.Blanks)
		if len(raw) > env.MaxLine {
			return at.errorf("the line has %d bytes, and the limit is %s", len(raw), text.Size(env.MaxLine))
		}
		if strings.Contains(raw, "\x00") {
			return at.errorf("a NUL byte: this is not a text file")
		}
		keyword, rest := cutKeyword(raw)
		if keyword == "menu" {
			keyword, rest = cutKeyword(rest)
			keyword = "menu " + keyword
		}
		switch {
		case inText || keyword == "text":
			inText = keyword != "endtext"
		case keyword == "include" || keyword == "menu include":
			if err := p.include(ctx, at, rest, depth); err != nil {
				return err
			}
		case strings.HasPrefix(keyword, "menu "):
			p.menuDirective(at, keyword[len("menu "):], rest)
		default:
			p.directive(at, keyword, rest)
		}
	}
	return nil
}

// directive takes in one line. As in PXELINUX, an unknown one is passed over.
func (p *parser) directive(at place, keyword, rest string) {
	c := p.config
	cmd := &c.global
	if p.label != nil {
		cmd = &p.label.command
	}
	switch keyword {
	case "label":
		p.endLabel()
		// With no KERNEL line, the label names the file.
		p.label = &entry{command: command{
			place: at, label: rest, keyword: "kernel", file: rest, args: c.global.args, sysappend: c.global.sysappend,
		}}
	case "append":
		cmd.args = arguments(rest)
	case "initrd":
		cmd.initrd = strings.Join(strings.FieldsFunc(rest, func(r rune) bool { return r == ',' || r <= ' ' }), ",")
	case "ipappend", "sysappend":
		var ok bool
		if cmd.sysappend, ok = number(rest); !ok {
			p.slip(at.errorf("%s takes a number, not %.80q, so it adds nothing", strings.ToUpper(keyword), rest))
		}
	case "default":
		c.initial = line{at, rest}
	case "ui":
		c.ui = line{at, rest}
	case "ontimeout":
		c.onTimeout, p.menu.onTimeout = line{at, rest}, line{at, rest}
	case "onerror":
		c.onError = line{at, rest}
	case "timeout":
		c.timeout, p.menu.timeout = nonzero(rest), nonzero(rest)
	case "totaltimeout":
		c.totalTimeout = nonzero(rest)
	case "prompt":
		c.prompt = nonzero(rest)
	case "noescape":
		c.noEscape = nonzero(rest)
	case "say":
		p.Log.Echo(text.Escape(rest))
	default:
		if slices.Contains(fileKeywords, keyword) {
			cmd.place, cmd.keyword, cmd.file = at, keyword, rest
		} else if !strings.HasPrefix(keyword, "#") {
			p.checkVisible(at, keyword)
		}
	}
}

// menuDirective takes in a MENU line. Most only shape the screen.
func (p *parser) menuDirective(at place, keyword, rest string) {
	switch keyword {
	case "begin":
		p.beginMenu(at, rest)
	case "end":
		p.endMenu()
	case "separator":
		p.endLabel()
		p.add(p.menu, &entry{command: command{place: at}, disabled: true})
	case "start":
		p.config.start = p.menu
	case "hidden":
		p.config.hiddenMenu = true
	case "shiftkey":
		p.config.shiftKey = true
	case "onerror":
		p.config.onError, p.menu.onError = line{at, rest}, line{at, rest}
	default:
		p.checkVisible(at, keyword)
		if p.label != nil {
			p.labelDirective(keyword, rest)
		} else if keyword == "default" && p.menu.parent != nil {
			p.menu.parent.marked = p.menu.door
		}
	}
}

// labelDirective takes in a MENU line within a label.
func (p *parser) labelDirective(keyword, rest string) {
	switch e := p.label; keyword {
	case "default":
		e.isDefault = true
	case "hide":
		e.hidden = true
	case "disable", "disabled":
		e.disabled = true
	case "passwd":
		e.password = true
	case "goto":
		e.action, e.target = openMenu, rest
	case "exit":
		if p.menu.parent != nil {
			e.action, e.target = leaveMenu, rest
		}
	case "quit":
		e.action = leaveMenu
	case "help":
		e.action = showHelp
	}
}

// endLabel puts the label being defined into its menu.
func (p *parser) endLabel() {
	e := p.label
	if e == nil {
		return
	}
	p.label = nil
	p.config.labels = append(p.config.labels, e)
	if e.hidden {
		return
	}
	p.add(p.menu, e)
	if e.isDefault && !e.disabled && (e.action == runCommand || e.action == openMenu) {
		p.menu.marked = e
	}
}

func (p *parser) add(m *menu, e *entry) { e.menu, m.entries = m, append(m.entries, e) }

func (p *parser) beginMenu(at place, tag string) {
	p.endLabel()
	parent, door := p.open, &entry{command: command{place: at}, action: openMenu, target: tag}
	p.add(parent, door)
	m := &menu{tag: tag, parent: parent, door: door, timeout: parent.timeout, onTimeout: parent.onTimeout, onError: parent.onError}
	p.menu, p.open, p.config.menus = m, m, append(p.config.menus, m)
}

func (p *parser) endMenu() {
	p.endLabel()
	if p.open.parent != nil {
		p.open = p.open.parent
	}
	p.menu = p.open
}

// finish settles what needs all the labels and menus.
func (p *parser) finish() *config {
	p.menu = p.open
	p.endLabel()
	c := p.config
	tags := map[string]bool{}
	for _, m := range c.menus {
		tags[m.tag] = true
	}
	for _, e := range c.labels {
		e.disabled = e.disabled || e.target != "" && !tags[e.target]
	}
	// Beside UI, DEFAULT outranks MENU DEFAULT and MENU START.
	if c.ui.text != "" && c.initial.text != "" {
		if e := c.menuLabel(firstWord(c.initial.text)); e != nil && !e.hidden {
			c.start, e.menu.marked = e.menu, e
		}
	}
	return c
}

func (p *parser) checkVisible(at place, keyword string) {
	if err := text.CheckVisible(keyword); err != nil {
		p.slip(at.errorf("%w; such lines are passed over", err))
	}
}

// slip warns of the first slip only, since a pasted file has one on every line.
func (p *parser) slip(err error) {
	if !p.warned {
		p.warn(err)
	}
	p.warned = true
}

// include reads another file in place. A tag after its name makes it a submenu.
func (p *parser) include(ctx context.Context, at place, rest string, depth int) error {
	if depth == env.MaxDepth {
		return at.errorf("INCLUDEs are nested more than %d deep", env.MaxDepth)
	}
	name, tag := cutWord(rest)
	if tag != "" {
		p.beginMenu(at, tag)
		defer p.endMenu()
	}
	return p.readOptional(ctx, at, name, depth+1)
}

// readOptional reads a file if there is one. PXELINUX passes over a missing
// one, and sites use that for optional parts.
func (p *parser) readOptional(ctx context.Context, at place, name string, depth int) error {
	file, err := p.another(ctx, at, name)
	if p.Absent(err) || errors.Is(err, errBadName) {
		p.Log.Printf("%v; going on without it", err)
		return nil
	}
	if err != nil {
		return err
	}
	return p.read(ctx, file, depth)
}

// another fetches a config that the line at names.
func (s *session) another(ctx context.Context, at place, name string) (source, error) {
	if s.files++; s.files >= env.MaxFiles {
		return source{}, at.errorf("the config is made of more than %d files", env.MaxFiles)
	}
	file, err := s.get(ctx, name)
	if err != nil {
		return source{}, at.errorf("%w", err)
	}
	return file, s.count(at, file)
}

// count keeps a few large files that include each other from filling memory.
func (s *session) count(at place, file source) error {
	if s.bytes += len(file.text); s.bytes > maxTotal {
		return at.errorf("the config's files hold more than %s in all", text.Size(maxTotal))
	}
	return nil
}

// number reads the digits that s starts with, as C's strtoul does, and reports
// whether there are any.
func number(s string) (n uint32, ok bool) {
	_, err := fmt.Sscanf(s, "%v", &n)
	return n, err == nil
}

// nonzero reports whether s starts with a decimal number other than 0.
func nonzero(s string) bool {
	n, _ := number(strings.TrimLeft(s, "+-0"))
	return n != 0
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

func cutWord(s string) (word, rest string) {
	if i := strings.IndexAny(s, env.Blanks); i >= 0 {
		return s[:i], strings.TrimLeft(s[i:], env.Blanks)
	}
	return s, ""
}

func firstWord(s string) string {
	word, _ := cutWord(s)
	return word
}

func cutKeyword(s string) (keyword, rest string) {
	keyword, rest = cutWord(s)
	return strings.ToLower(keyword), rest
}
