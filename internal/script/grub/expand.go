package grub

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/ibboot/ibboot/internal/script/env"
)

// A word is text that remembers which of its bytes came from outside the config.
type word = env.Word

func own(text string) word { return env.Mark(text, env.Own) }

func concat(a, b word) word { return word{Text: a.Text + b.Text, Origins: a.Origins + b.Origins} }

var errLongCommand = fmt.Errorf("the command is longer than the limit of %d KiB", env.MaxLine>>10)

// An expansion turns words as they were written into arguments.
type expansion struct {
	args []word
	// size counts the bytes handled, with blanks and one more for each value.
	size int
	// text and origins hold the argument that has been started, which may be empty.
	text, origins []byte
	started       bool
	// escapes are the offsets in text that a backslash came before, if the dialect
	// may keep one.
	escapes []int
}

func (e *expansion) add(w word) {
	e.text, e.origins, e.started = append(e.text, w.Text...), append(e.origins, w.Origins...), true
}

func (e *expansion) addValues(values []word, quoted, locked bool) {
	fields := 0
	for i, value := range values {
		e.size += len(value.Text) + 1
		if !quoted {
			fields = e.split(value, fields, locked)
			continue
		}
		if i > 0 {
			e.endArgument()
		}
		e.add(value)
	}
}

func (e *expansion) endArgument() {
	if e.started {
		e.keepHexEscapes()
		e.args = append(e.args, word{Text: string(e.text), Origins: string(e.origins)})
		e.text, e.origins, e.started = e.text[:0], e.origins[:0], false
	}
}

// keepHexEscapes puts back the backslash of each \xHH.
func (e *expansion) keepHexEscapes() {
	next := len(e.text)
	for _, at := range slices.Backward(e.escapes) {
		if startsHex(string(e.text[at:min(at+3, next)])) {
			e.text, e.origins = slices.Insert(e.text, at, '\\'), slices.Insert(e.origins, at, env.Own)
		}
		next = at
	}
	e.escapes = e.escapes[:0]
}

// startsHex reports whether s starts with an x and two hexadecimal digits.
func startsHex(s string) bool { return len(s) >= 3 && s[0] == 'x' && env.IsEscape("%"+s[1:3]) }

// split adds an unquoted value, and carries on the count of its variable's fields.
// As in GRUB, only a second field ends an argument, so blanks and empty values at
// the ends do not part a variable from the text around it. Blanks from outside split
// nothing, unless a value that may hold arguments starts the word.
func (e *expansion) split(w word, fields int, locked bool) int {
	trusted, startsWord := env.Own, fields > 0 || !e.started
	if !locked && startsWord && w.Text != "" && w.Origins[0] == env.Given {
		trusted = env.Given
	}
	start := 0
	for i := 0; i <= len(w.Text); i++ {
		if i < len(w.Text) && (!env.IsBlank(w.Text[i]) || w.Origins[i] > trusted) {
			continue
		}
		if i > start {
			if fields++; fields > 1 {
				e.endArgument()
			}
			e.add(w.Slice(start, i))
		}
		start = i + 1
	}
	return fields
}

func (m *machine) expand(words [][]part) ([]word, error) {
	var e expansion
	for _, parts := range words {
		for _, p := range parts {
			if p.variable {
				e.addValues(m.values(p), p.quoted, m.Locked)
			} else {
				if p.escaped && m.dialect.has(hexEscapes) {
					e.escapes = append(e.escapes, len(e.text))
				}
				e.add(own(p.text))
				e.size += len(p.text)
			}
			if e.size > env.MaxLine {
				return nil, env.Abort(errLongCommand)
			}
		}
		e.endArgument()
		m.Pacer.Work(len(parts))
	}
	m.Pacer.Work(e.size)
	return e.args, nil
}

// values returns a variable's value, or with $@ and $* one for each argument.
func (m *machine) values(p part) []word {
	switch name := p.text; {
	case name == "?" && !m.hasStatus:
		return nil
	case name == "?":
		return []word{own(strconv.Itoa(int(m.status)))}
	case isName(name):
		if m.slip != nil && m.slip.variable == name && name != "default" { // it is a variable in its own right
			m.slip = nil
		}
		return []word{m.get(name)}
	case m.frame == nil:
		return nil
	case name == "#":
		return []word{own(strconv.Itoa(len(m.frame.args)))}
	case name == "*" && p.quoted:
		return []word{env.Join(m.frame.args)}
	case name == "*" || name == "@":
		return m.frame.args
	}
	if n, err := strconv.Atoi(p.text); err == nil && 1 <= n && n <= len(m.frame.args) {
		return m.frame.args[n-1 : n]
	}
	return nil
}
