package grub

import (
	"fmt"
	"math"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A call is a command with its arguments expanded.
type call struct {
	name    string
	args    []word
	options map[string][]word // by long name
	block   *script
	// leavesNext means that the next command reboots or exits.
	leavesNext bool
}

func (c call) has(option string) bool { return len(c.options[option]) > 0 }

// option returns an option's last value.
func (c call) option(name string) word {
	if values := c.options[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return word{}
}

// keyword returns a word's text if it may be an option or an operator, which one
// that starts with a value from outside may not.
func keyword(w word) string {
	if w.Text == "" || w.Origins[0] != env.Own {
		return ""
	}
	return w.Text
}

// An option is written as "s:set=" in a command's table: its letter, if it has one,
// its name, and = if it takes a value, or ? if it may.
type option struct {
	name               string
	hasValue, optional bool
}

func (cmd command) findOption(name string, short bool) (option, bool) {
	for spec := range strings.FieldsSeq(cmd.options) {
		letter, long, _ := strings.Cut(spec, ":")
		long, hasValue := strings.CutSuffix(long, "=")
		long, optional := strings.CutSuffix(long, "?")
		if short && name == letter || !short && name == long {
			return option{long, hasValue || optional, optional}, true
		}
	}
	return option{}, false
}

// readOptions returns the options in an argument such as -ne or --id=x, or none if
// one is unknown. Only the last may take a value.
func (cmd command) readOptions(arg string) (found []option) {
	if long, ok := strings.CutPrefix(arg, "--"); ok {
		name, _, _ := strings.Cut(long, "=")
		if o, known := cmd.findOption(name, false); known {
			return []option{o}
		}
		return nil
	}
	for i := 1; i < len(arg); i++ {
		o, known := cmd.findOption(arg[i:i+1], true)
		if !known || o.hasValue && i < len(arg)-1 {
			return nil
		}
		found = append(found, o)
	}
	return found
}

// parseOptions moves the options out of c's arguments, wherever they stand.
func (c *call) parseOptions(cmd command, d Dialect) error {
	if cmd.options == "" {
		return nil
	}
	rest := c.args
	c.args, c.options = nil, map[string][]word{}
	for len(rest) > 0 {
		w, arg := rest[0], keyword(rest[0])
		rest = rest[1:]
		if len(arg) < 2 || arg[0] != '-' || cmd.optionsFirst && len(c.args) > 0 {
			c.args = append(c.args, w)
			continue
		}
		if arg == "--" {
			c.args = append(c.args, rest...)
			break
		}
		found := cmd.readOptions(arg)
		if found == nil && !cmd.allowsDash {
			return fmt.Errorf("there is no option %s", text.Brief(arg))
		}
		if found == nil {
			c.args = append(c.args, w)
		}
		for _, o := range found {
			var value word
			switch equals := strings.IndexByte(arg, '='); {
			case !o.hasValue:
			case equals >= 0:
				value = w.From(equals + 1)
			case len(rest) > 0 && (arg[1] != '-' || !strings.HasPrefix(keyword(rest[0]), "-")):
				value, rest = rest[0], rest[1:]
			case o.optional:
			case o.name == "users" && d.has(optionalUsers):
				continue
			default:
				return fmt.Errorf("--%s needs a value", o.name)
			}
			c.options[o.name] = append(c.options[o.name], value)
		}
	}
	return nil
}

// cutNumber reads the number that s starts with, as GRUB does. Base 0 lets 0x mean
// hexadecimal, and 0 octal. A number that is too large gives the largest.
func cutNumber(s string, base uint64) (n uint64, rest string, ok bool) {
	s = strings.TrimLeft(s, env.Blanks)
	switch {
	case base != 0:
	case strings.HasPrefix(s, "0x"):
		s, base = s[2:], 16
	case len(s) > 1 && s[0] == '0' && '0' <= s[1] && s[1] <= '7':
		base = 8
	default:
		base = 10
	}
	for ; s != ""; s, ok = s[1:], true {
		digit := uint64(s[0] - '0')
		if env.IsLetter(s[0]) {
			digit = uint64(s[0]|0x20-'a') + 10
		} else if !isDigit(s[0]) {
			break
		}
		if digit >= base {
			break
		}
		if n > (math.MaxUint64-digit)/base {
			n = math.MaxUint64
		} else {
			n = n*base + digit
		}
	}
	return n, s, ok
}

// number is cutNumber for where GRUB takes anything else for 0.
func number(s string) uint64 {
	n, _, _ := cutNumber(s, 0)
	return n
}
