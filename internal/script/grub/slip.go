package grub

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// GRUB passes over "set default = compute" without a word, and starts the first
// entry, which may be an installer. This file notices such slips.

// A slip is a line that was meant to set $default, and has not.
type slip struct {
	at place
	// variable is what the line names, and value the entry that it was meant to choose.
	variable, value string
}

// attempt matches one or two words, and then a value. Anything but a letter, a digit
// or a _ parts them, so a no-break space does too.
var attempt = regexp.MustCompile(`^[^\pL=]*(\pL+)(?:[^\pL\pN_=]+(\pL+))?([^\pL\pN_].*)?$`)

// readSlip takes a line for an attempt to set $default, if it is one.
func readSlip(at place, line string) *slip {
	near := func(word, right string) bool {
		return text.Distance(strings.ToLower(word[:min(len(word), 16)]), right) <= 2
	}
	match := attempt.FindStringSubmatchIndex(line)
	if match == nil {
		return nil
	}
	name, rest := line[match[2]:match[3]], line[match[3]:]
	if match[4] >= 0 && (near(name, "set") || name == "export" && strings.Contains(rest, "=")) {
		name, rest = line[match[4]:match[5]], line[match[5]:]
	}
	if !near(strings.TrimPrefix(name, "set"), "default") {
		return nil
	}
	return &slip{at, name, strings.TrimLeftFunc(rest, func(r rune) bool { return isUnseen(r) || strings.ContainsRune("=:-", r) })}
}

func isUnseen(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }

// watchDefault is given each command that sets a variable, or is not known.
func (m *machine) watchDefault(args []word) {
	assignment := args
	if args[0].Text == "set" {
		assignment = args[1:]
	}
	if len(assignment) == 1 && strings.HasPrefix(assignment[0].Text, "default=") {
		m.slip = nil
	} else if s := readSlip(m.at, env.Join(args).Text); s != nil {
		if m.slip = s; s.variable == "default" { // any other may be meant as it is
			m.warnf("%v", m.at.wrap(errSlip))
		}
	}
}

// watchDropped is given the text that a syntax error has cost.
func (m *machine) watchDropped(skipped string) {
	for command := range strings.FieldsFuncSeq(skipped, func(r rune) bool { return r == '\n' || r == ';' }) {
		command = strings.TrimSpace(command)
		if s := readSlip(m.at, strings.TrimPrefix(strings.TrimPrefix(command, "then "), "else ")); s != nil && !strings.HasPrefix(command, "#") {
			m.slip = s
		}
	}
}

var errSlip = errors.New("this line does not set the default to all that it names; write set default='ENTRY', with one plain space")

// decidingSlip returns a slip without which another entry would be the default.
func (m *machine) decidingSlip(found match) *env.Error {
	index := max(found.index, 0)
	differs := func(value string) (*entry, bool) {
		name, rest := cutEntry(value)
		meant := m.menu.meant(name)
		if meant < 0 {
			return nil, false
		}
		return m.menu.entries[meant], meant != index || rest != ""
	}
	taken := text.Brief(m.menu.entries[index].Text)
	if s := m.slip; s != nil {
		// A dropped line's variables were never replaced, so it might name any entry.
		if _, ok := differs(s.value); ok || strings.Contains(s.value, "$") {
			return s.at.wrap(fmt.Errorf("%w; as it is, GRUB would start the entry %s", errSlip, taken))
		}
	}
	value := m.get("default").Text
	name, _ := cutEntry(value)
	if meant, ok := differs(value); ok && found.index < 0 && m.menu.asWritten(name) < 0 {
		return m.at.wrap(fmt.Errorf("the default, %+.80q, is not quite the name of the entry %s, so GRUB would start the entry %s; retype it",
			value, text.Brief(meant.Text), taken))
	}
	return nil
}

// meant is asWritten, whatever the letter case, the blanks and the quotes.
func (mn *menu) meant(name string) int {
	fold := func(s string) string {
		return strings.Map(func(r rune) rune {
			if isUnseen(r) || r == '=' || unicode.Is(unicode.Quotation_Mark, r) {
				return -1
			}
			return unicode.ToLower(r)
		}, s)
	}
	if i := mn.asWritten(name); i >= 0 {
		return i
	}
	if name = fold(name); name == "" {
		return -1
	}
	if i := slices.IndexFunc(mn.entries, func(e *entry) bool { return fold(e.Text) == name || fold(e.id.Text) == name }); i >= 0 {
		return i
	}
	return mn.asWritten(name)
}
