package ipxe

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/keyboard"
	"github.com/ibboot/ibboot/internal/text"
)

// A call is a command's arguments, parsed.
type call struct {
	name    string
	options map[string]string // by long name
	args    []word
	// timeout is the --timeout option, which is in milliseconds. Zero is none.
	timeout time.Duration
}

func (c call) has(option string) bool {
	_, ok := c.options[option]
	return ok
}

// number returns an option's value, or a fallback without it.
func (c call) number(option string, fallback uint32) (uint32, error) {
	if !c.has(option) {
		return fallback, nil
	}
	return parseInteger(c.options[option])
}

func (c call) milliseconds(option string) (time.Duration, error) {
	n, err := c.number(option, 0)
	return time.Duration(n) * time.Millisecond, err
}

// key returns the --key option: a character, or a key's code.
func (c call) key() (keyboard.Key, error) {
	if s := c.options["key"]; len(s) == 1 {
		return keyboard.Key(s[0]), nil
	}
	n, err := c.number("key", 0)
	if n >= 0x80 && n < uint32(keyboard.Special) {
		n += uint32(keyboard.Special)
	}
	return keyboard.Key(n), err
}

// parseCall takes options up to the first word that is not one, so that later
// words may start with a hyphen.
func (m *machine) parseCall(name string, c command, words []word) (call, error) {
	parsed := call{name: name, options: map[string]string{}}
	for len(words) > 0 && strings.HasPrefix(words[0].Text, "-") {
		w := words[0]
		words = words[1:]
		if err := m.RequireOwn("be an option", w); err != nil {
			return parsed, err
		}
		if w.Text == "--" {
			break
		}
		wanted, err := c.parseOption(w.Text, parsed.options)
		if err != nil {
			return parsed, fmt.Errorf("%w; usage: %s", err, c.synopsis(name))
		}
		if wanted == "" {
			continue
		}
		if len(words) == 0 || strings.HasPrefix(words[0].Text, "-") {
			return parsed, fmt.Errorf("--%s needs a value", wanted)
		}
		if err := m.RequireOwn("be an option's value", words[0]); err != nil {
			return parsed, err
		}
		parsed.options[wanted], words = words[0].Text, words[1:]
	}
	if len(words) < c.least || len(words) > c.most {
		return parsed, fmt.Errorf("wrong number of arguments (%d); usage: %s", len(words), c.synopsis(name))
	}
	parsed.args = words
	var err error
	parsed.timeout, err = parsed.milliseconds("timeout")
	return parsed, err
}

// parseOption records one word of options. It returns the option, if any, whose
// value is the next word.
func (c command) parseOption(s string, into map[string]string) (wanted string, err error) {
	if rest, isLong := strings.CutPrefix(s, "--"); isLong {
		name, value, hasValue := strings.Cut(rest, "=")
		long, takesValue := c.option(func(_, long string) bool { return long == name })
		switch {
		case long == "":
			return "", fmt.Errorf("unknown option %s", text.Brief("--"+name))
		case hasValue && !takesValue:
			return "", fmt.Errorf("--%s takes no value", long)
		case takesValue && !hasValue:
			return long, nil
		}
		into[long] = value
		return "", nil
	}
	for rest := s[1:]; ; {
		long, takesValue := c.option(func(short, _ string) bool { return strings.HasPrefix(rest, short) })
		if long == "" {
			return "", fmt.Errorf("unknown option %s", text.Brief(s))
		}
		rest = rest[1:]
		if takesValue && rest == "" {
			return long, nil
		}
		into[long] = rest
		if takesValue || rest == "" {
			return "", nil
		}
	}
}

// option returns the long name of the first option that matches, or "".
func (c command) option(matches func(short, long string) bool) (long string, takesValue bool) {
	for spec := range strings.FieldsSeq(c.options) {
		if long, takesValue := strings.CutSuffix(spec[2:], "="); matches(spec[:1], long) {
			return long, takesValue
		}
	}
	return "", false
}

func (c command) synopsis(name string) string {
	for spec := range strings.FieldsSeq(c.options) {
		name += " [--" + strings.Replace(spec[2:], "=", " VALUE", 1) + "]"
	}
	return strings.TrimSpace(name + " " + c.usage)
}

// parseInteger reads a number as C does: signed, in decimal, octal or hex, and
// wrapped to 32 bits.
func parseInteger(s string) (uint32, error) {
	digits, negative := strings.CutPrefix(strings.TrimLeft(s, env.Blanks), "-")
	n, ok := parseUnsigned(digits)
	if !ok {
		return 0, fmt.Errorf("%s is not a whole number", text.Brief(s))
	}
	if negative {
		n = -n
	}
	return uint32(n), nil
}

func parseUnsigned(s string) (uint64, bool) {
	base := 10
	if len(s) > 1 && s[0] == '0' {
		if base = 8; s[1] == 'x' || s[1] == 'X' {
			base, s = 16, s[2:]
		}
	}
	n, err := strconv.ParseUint(s, base, 64)
	return n, err == nil
}
