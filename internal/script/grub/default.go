package grub

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// This file says which entries $default and $fallback name.

// cutEntry splits a path such as "2>Rescue" at its first >. In a name, >> is a >.
func cutEntry(path string) (name, rest string) {
	for i := 0; i < len(path); i++ {
		if strings.HasPrefix(path[i:], ">>") {
			i++
		} else if path[i] == '>' {
			path, rest = path[:i], path[i+1:]
			break
		}
	}
	return strings.ReplaceAll(path, ">>", ">"), rest
}

// cutBlank splits text at its first blank, which stays with the rest.
func cutBlank(s string) (first, rest string) {
	end := strings.IndexAny(s+" ", env.Blanks)
	return s[:end], s[end:]
}

// A match is the entry that a number or a name stands for.
type match struct {
	index  int // -1 if there is none
	byName bool
	// rest is the text after the number or the name, such as the next fallback.
	rest string
}

func (mn *menu) named(name string) int {
	return slices.IndexFunc(mn.entries, func(e *entry) bool { return e.Text == name || e.id.Text == name })
}

func (mn *menu) numbered(n uint64) int {
	if n < uint64(len(mn.entries)) {
		return int(n)
	}
	return -1
}

// numberFirst is upstream's rule: whatever starts with a digit is a number.
func (mn *menu) numberFirst(value string) match {
	if n, rest, isNumber := cutNumber(value, 0); isNumber {
		return match{mn.numbered(n), false, rest}
	}
	name, _ := cutEntry(value)
	return match{mn.named(name), true, ""}
}

// nameFirst is Red Hat's rule. The first word may be an id, or else the whole a title.
// A number must be a word of its own, so "1>2" names nothing.
func (mn *menu) nameFirst(value string) match {
	first, rest := cutBlank(value)
	id, _ := cutEntry(first)
	title, _ := cutEntry(value)
	// GRUB's comparison loses an id of one letter that a blank follows.
	if i := slices.IndexFunc(mn.entries, func(e *entry) bool { return e.id.Text == id }); i >= 0 && id != "" && (len(first) > 1 || rest == "") {
		return match{i, true, rest}
	}
	if i := slices.IndexFunc(mn.entries, func(e *entry) bool { return e.Text == title }); i >= 0 && title != "" {
		return match{i, true, ""}
	}
	if n, rest, isNumber := cutNumber(value, 0); isNumber && (rest == "" || env.IsBlank(rest[0])) {
		return match{mn.numbered(n), false, rest}
	}
	return match{-1, true, ""}
}

// asWritten is a person's rule: a title or an id, or else a whole number.
func (mn *menu) asWritten(name string) int {
	if n, rest, isNumber := cutNumber(name, 10); isNumber && rest == "" && mn.named(name) < 0 {
		return mn.numbered(n)
	}
	return mn.named(name)
}

// mistaken returns the mistake that has cost the menu an entry, if the match might
// have been another without it.
func (mn *menu) mistaken(found match) *env.Error {
	if found.index < 0 || !found.byName && found.index >= mn.beforeLost {
		return mn.lost
	}
	return nil
}

// defaultEntry returns the index that $default names, or else the first. With a
// mistake, that entry may not start by itself.
func (m *machine) defaultEntry() (index int, mistake *env.Error) {
	value := m.get("default")
	m.settle(m.RequireOwn("choose a menu entry", value))
	m.Pacer.Work(len(m.menu.entries))
	found := m.menu.numberFirst(value.Text)
	if m.dialect.has(namesFirst) {
		if found = m.menu.nameFirst(value.Text); found.rest != "" {
			found.index = -1
		}
	}
	name, _ := cutEntry(value.Text)
	if found.index < 0 && name == "" {
		found = match{}
	}
	index = max(found.index, 0)
	if mistake = cmp.Or(m.menu.mistaken(found), m.decidingSlip(found)); mistake != nil {
		return index, mistake
	}
	const format = "the default, %s, %s of the menu at %s line %d, so its entry %s is the default"
	switch written, taken := m.menu.asWritten(name), text.Brief(m.menu.entries[index].Text); {
	case written >= 0 && written != index:
		m.warnf(format, text.Brief(value.Text), "is not how this GRUB names the entry "+text.Brief(m.menu.entries[written].Text), m.at.file, m.at.line, taken)
	case m.home != nil && value.Text == "": // nothing has been saved yet
	case found.index < 0, written < 0 && len(m.menu.entries) > 1 && m.isSet("default"):
		m.warnf(format, text.Brief(value.Text), "is no entry", m.at.file, m.at.line, taken)
	}
	return index, nil
}

// nextFallback takes the next entry off $fallback, or returns nil.
func (m *machine) nextFallback() *entry {
	for m.step() {
		list := m.get("fallback")
		m.settle(m.RequireOwn("choose a menu entry", list))
		m.Pacer.Work(len(m.menu.entries))
		value := strings.TrimLeft(list.Text, env.Blanks)
		if value == "" || m.result != nil {
			break
		}
		found := m.menu.numberFirst(value)
		if m.dialect.has(namesFirst) || !m.dialect.known() && found.byName {
			found = m.menu.nameFirst(value)
		} else if found.byName {
			m.warnf("the fallback %s is not a number, as this GRUB needs it to be", text.Brief(value))
			break
		}
		m.set("fallback", list.From(len(list.Text)-len(found.rest)))
		switch {
		case m.menu.mistaken(found) != nil:
			m.end(m.menu.lost)
		case found.index >= 0:
			return m.menu.entries[found.index]
		default:
			m.warnf("the fallback %s is no entry of the menu", text.Brief(strings.TrimSuffix(value, found.rest)))
		}
	}
	return nil
}
