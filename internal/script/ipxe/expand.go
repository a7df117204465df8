package ipxe

import (
	"bytes"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A word is text with the origin of each byte.
type word = env.Word

// expandAll expands the tokens of one command.
func (m *machine) expandAll(tokens []string) ([]word, error) {
	words := make([]word, len(tokens))
	e := expansion{m: m, room: env.MaxLine + 1}
	defer func() { m.Pacer.Work(e.work) }()
	for i, token := range tokens {
		e.room-- // the space between words
		var err error
		if words[i], err = e.expand(env.Mark(token, env.Own)); err != nil {
			return nil, err
		}
	}
	return words, nil
}

// An expansion holds the limits that the words of a command share.
type expansion struct {
	m          *machine
	room, work int
}

// expand replaces each ${setting}, innermost first, and scans what it puts in
// again.
func (e *expansion) expand(w word) (word, error) {
	var (
		text, origins []byte
		opens         []int // where each unclosed ${ starts in text
		pending       = []word{w}
	)
	for len(pending) > 0 {
		next := &pending[len(pending)-1]
		if next.Text == "" {
			pending = pending[:len(pending)-1]
			continue
		}
		c, o := next.Text[0], next.Origins[0]
		*next = next.From(1)
		text, origins = append(text, c), append(origins, o)
		if len(text) > e.room {
			return word{}, env.Abortf("the line expands to more than the limit of %d KiB", env.MaxLine>>10)
		}
		switch {
		case o == env.Label:
		case bytes.HasSuffix(text, []byte("${")) && origins[len(text)-2] != env.Label:
			opens = append(opens, len(text)-2)
		case c == '}' && len(opens) > 0:
			start := opens[len(opens)-1]
			opens = opens[:len(opens)-1]
			value, err := e.substitute(word{Text: string(text[start:]), Origins: string(origins[start:])})
			if err != nil {
				return word{}, err
			}
			text, origins = text[:start], origins[:start]
			pending = append(pending, value)
		}
	}
	e.room -= len(text)
	return word{Text: string(text), Origins: string(origins)}, nil
}

// substitute returns the value of one whole ${reference}.
func (e *expansion) substitute(reference word) (word, error) {
	end := len(reference.Text) - 1
	name := reference.Text[2:end]
	// Braces from outside could otherwise swallow some of the script's text.
	if reference.Slice(0, 2).Outside() || reference.From(end).Outside() {
		if e.m.Locked && strings.IndexByte(reference.Origins, env.Own) >= 0 {
			return word{}, env.Refuse("delimit a setting's name", reference)
		}
	}
	value := e.m.settings.text(name).AtLeast(reference.Origin())
	if e.work += stepCost + len(name) + len(value.Text); e.work > maxExpansionWork {
		return word{}, env.Abortf("the setting %s expands without end", text.Brief(name))
	}
	return value, nil
}
