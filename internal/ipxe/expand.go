package ipxe

import (
	"bytes"
	"strings"
)

// expandAll expands the tokens of one command.
func (m *machine) expandAll(tokens []string) ([]word, error) {
	words := make([]word, len(tokens))
	e := expansion{m: m, room: maxLine + 1}
	defer func() { m.pace.work += e.work }()
	for i, token := range tokens {
		e.room-- // the space between words
		var err error
		if words[i], err = e.expand(mark(token, own)); err != nil {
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
		if next.text == "" {
			pending = pending[:len(pending)-1]
			continue
		}
		c, o := next.text[0], next.origins[0]
		*next = next.from(1)
		text, origins = append(text, c), append(origins, o)
		if len(text) > e.room {
			return word{}, abortf("the line expands to more than the limit of %d KiB", maxLine>>10)
		}
		switch {
		case o == label:
		case bytes.HasSuffix(text, []byte("${")) && origins[len(text)-2] != label:
			opens = append(opens, len(text)-2)
		case c == '}' && len(opens) > 0:
			start := opens[len(opens)-1]
			opens = opens[:len(opens)-1]
			value, err := e.substitute(word{string(text[start:]), string(origins[start:])})
			if err != nil {
				return word{}, err
			}
			text, origins = text[:start], origins[:start]
			pending = append(pending, value)
		}
	}
	e.room -= len(text)
	return word{string(text), string(origins)}, nil
}

// substitute returns the value of one whole ${reference}.
func (e *expansion) substitute(reference word) (word, error) {
	end := len(reference.text) - 1
	name := reference.text[2:end]
	// Braces from outside could otherwise swallow some of the script's text.
	if reference.slice(0, 2).outside() || reference.from(end).outside() {
		if e.m.Locked && strings.IndexByte(reference.origins, own) >= 0 {
			return word{}, refuse("delimit a setting's name", reference)
		}
	}
	value := e.m.settings.text(name).atLeast(reference.origin())
	if e.work += stepCost + len(name) + len(value.text); e.work > maxExpansionWork {
		return word{}, abortf("the setting %s expands without end", brief(name))
	}
	return value, nil
}
