package pxelinux

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// choose follows the config from its default to a kernel.
func (l *session) choose(ctx context.Context, m *menu) (choice, error) {
	chosen, err := m.start()
	for range env.MaxDepth {
		if err != nil {
			return choice{}, err
		}
		file, args := cutWord(join(chosen.file, chosen.args))
		first, others := cutWord(args)
		switch module := chosen.module(); {
		case module == "":
			return l.entry(chosen, file, args)
		case module == "linux":
			return l.entry(chosen, first, others)
		case module == "localboot" || module == "chain":
			return choice{}, chosen.errorf("%w", env.ErrLocalDisk)
		case module == "ifcpu64":
			// Its first choice is for 64-bit processors, the only kind there is here.
			choice, _, _ := strings.Cut(args, " --")
			chosen, err = m.lookUp(command{chosen.place, choice})
		case module == "menu" && args == "":
			chosen, err = m.unattended()
		case module == "menu" || module == "config":
			if chosen.keyword == "config" {
				first, others = file, args
			}
			if m, err = l.switchTo(ctx, chosen.place, first, others, module == "menu"); err == nil {
				chosen, err = m.start()
			}
		default:
			return choice{}, chosen.errorf("%w: %s is a program for PXELINUX or the firmware, and only Linux kernels can be started", errors.ErrUnsupported, text.Brief(file))
		}
	}
	return choice{}, m.errorf("the default leads through more than %d labels and configs without reaching a kernel", env.MaxDepth)
}

// switchTo replaces the config, and then the working folder if one is given.
func (l *session) switchTo(ctx context.Context, at place, name, folder string, asMenu bool) (*menu, error) {
	s, err := l.another(ctx, at, name)
	if err != nil {
		return nil, err
	}
	if folder != "" && !asMenu {
		if l.folder, err = l.locate(strings.TrimSuffix(folder, "/") + "/"); err != nil {
			return nil, at.errorf("%w", err)
		}
	}
	m, err := l.parse(ctx, s)
	m.ui = m.ui || asMenu
	return m, err
}

// start returns what PXELINUX runs first.
func (m *menu) start() (label, error) {
	switch {
	case m.ui || m.initial.text == "":
		return m.unattended()
	case m.prompt && m.onTimeout.text != "":
		return m.lookUp(m.onTimeout)
	}
	return m.lookUp(m.initial)
}

// unattended returns what the menu boots when nobody presses a key.
func (m *menu) unattended() (label, error) {
	name, _ := cutWord(m.initial.text)
	switch named := m.named(name); {
	case m.onTimeout.text != "":
		return m.lookUp(m.onTimeout)
	case m.marked != nil:
		return *m.marked, nil
	case named != nil && named.module() != "menu":
		return m.lookUp(m.initial)
	}
	for _, l := range m.labels {
		if l.module() != "menu" || l.args != "" {
			return *l, nil
		}
	}
	if m.global.keyword != "" {
		return m.global, nil
	}
	return label{}, m.errorf("no LABEL or DEFAULT says what to boot")
}

// lookUp returns the label that a command names, or else one for its file.
func (m *menu) lookUp(c command) (label, error) {
	name, args := cutWord(c.text)
	if whole := m.named(c.text); whole != nil {
		return *whole, nil
	}
	if named := m.named(name); named != nil {
		l := *named
		l.args = join(l.args, args)
		return l, nil
	}
	l := m.global
	l.place, l.keyword, l.file = c.place, "kernel", name
	switch {
	case strings.EqualFold(name, "menu") || strings.EqualFold(name, "vesamenu"):
		l.file += ".c32"
	case strings.EqualFold(name, "localboot") || strings.EqualFold(name, ".localboot"):
		l.keyword = "localboot"
	case len(m.labels) > 0 && !strings.ContainsAny(name, "./") && !strings.HasPrefix(name, "vmlinu") && args == "":
		// PXELINUX would look for a file, but this is a misspelt label.
		var names []string
		for _, l := range m.labels {
			names = append(names, l.name)
		}
		return l, c.errorf("there is no LABEL %.80q; the nearest is %.80q", name, text.Nearest(name, names))
	}
	if l.module() != "" {
		l.args = ""
	}
	l.args = join(l.args, args)
	return l, nil
}

// named returns the first label of that name, in that letter case if possible.
func (m *menu) named(name string) *label {
	i := slices.IndexFunc(m.labels, func(l *label) bool { return l.name == name })
	if i < 0 {
		i = slices.IndexFunc(m.labels, func(l *label) bool { return strings.EqualFold(l.name, name) })
	}
	if i < 0 || name == "" {
		return nil
	}
	return m.labels[i]
}

// module names the part of PXELINUX that a label runs. It is empty for a kernel.
func (l *label) module() string {
	file, _ := cutKeyword(l.file)
	name, isModule := strings.CutSuffix(path.Base(strings.ReplaceAll(file, "::", "/")), ".c32")
	switch {
	case l.keyword == "linux", l.keyword == "kernel" && !isModule:
		return ""
	case l.keyword != "kernel" && l.keyword != "com32":
		return l.keyword
	case name == "vesamenu":
		return "menu"
	}
	return name
}

func join(words ...string) string {
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " ")
}
