package grub

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

func truth(ok bool) error {
	if ok {
		return nil
	}
	return errFalse
}

func (m *machine) test(c call) error {
	args := c.args
	if n := len(args); n > 0 && keyword(args[n-1]) == "]" {
		args = args[:n-1]
	}
	ok, _ := m.evaluate(args)
	return truth(ok)
}

// evaluate reads tests up to a closing bracket. As in GRUB, no expression is wrong:
// tests that stand side by side must all hold, a word that fits nothing is a test
// for not being empty, and no test at all is true.
func (m *machine) evaluate(args []word) (_ bool, rest []word) {
	earlier, all, negate := false, true, false // earlier is the result before the last -o
	for len(args) > 0 {
		value, n := m.primary(args)
		if n > 0 {
			all, negate, args = all && value != negate, false, args[n:]
			continue
		}
		first := args[0]
		switch args = args[1:]; keyword(first) {
		case ")":
			return earlier || all, args
		case "(":
			value, args = m.evaluate(args)
			all, negate = all && value != negate, false
		case "!":
			negate = !negate
		case "-a":
		case "-o":
			earlier, all = earlier || all, true
		default:
			all, negate = all && (first.Text != "") != negate, false
		}
	}
	return earlier || all, nil
}

// primary reads a test with an operator, and returns how many words it has, or 0.
func (m *machine) primary(args []word) (value bool, words int) {
	if len(args) >= 3 {
		if value, ok := compare(args[0].Text, keyword(args[1]), args[2].Text); ok {
			return value, 3
		}
	}
	if len(args) < 2 {
		return false, 0
	}
	switch operator := keyword(args[0]); operator {
	case "-n", "-z":
		return (args[1].Text == "") == (operator == "-z"), 2
	case "-e", "-d", "-f":
		// GRUB cannot list a server, so it finds only the device itself.
		device, path, err := m.cutDevice(args[1])
		if err == nil {
			_, err = m.server(device)
		}
		if errors.Is(err, errOnDisk) {
			m.noteDisk()
		}
		return err == nil && operator != "-f" && strings.Trim(path.Text, "/") == "", 2
	case "-s":
		return m.hasContent(args[1]), 2
	}
	return false, 0
}

func (m *machine) hasContent(path word) bool {
	if m.result != nil {
		return false
	}
	f, u, err := m.open(path, fetch.Request{BootFile: true})
	if err != nil {
		if u != nil && !m.Absent(err) {
			m.settle(loadError{err})
		}
		return false
	}
	m.Pacer.Fruitless()
	size := f.Size()
	m.settle(f.Close())
	return size > 0
}

// cat is used for its status, since -f cannot find a file on a server.
func (m *machine) cat(c call) error {
	if len(c.args) != 1 {
		return errNoFile
	}
	f, _, err := m.open(c.args[0], fetch.Request{BootFile: true})
	if err != nil {
		return err
	}
	m.Pacer.Fruitless()
	return f.Close()
}

func compare(a, operator, b string) (value, known bool) {
	var order int
	switch operator {
	case "=", "==", "!=", "<", "<=", ">", ">=":
		order = strings.Compare(a, b)
	case "-eq", "-ne", "-lt", "-le", "-gt", "-ge":
		order = cmp.Compare(signed(a), signed(b))
	case "-plt", "-pgt":
		// These compare the numbers at which two names first differ.
		i := 0
		for i < min(len(a), len(b)) && a[i] == b[i] {
			i++
		}
		for i > 1 && isDigit(a[i-1]) {
			i--
		}
		order = cmp.Compare(number(a[i:]), number(b[i:]))
	default:
		// No file on a server is newer or older than another.
		return false, strings.HasPrefix(operator, "-nt") || strings.HasPrefix(operator, "-ot")
	}
	switch operator {
	case "=", "==", "-eq":
		return order == 0, true
	case "!=", "-ne":
		return order != 0, true
	case "<", "-lt", "-plt":
		return order < 0, true
	case "<=", "-le":
		return order <= 0, true
	case ">=", "-ge":
		return order >= 0, true
	}
	return order > 0, true
}

func signed(s string) int32 {
	if magnitude, negative := strings.CutPrefix(s, "-"); negative {
		return -int32(number(magnitude))
	}
	return int32(number(s))
}

// cpuid is asked whether the processor has 64 bits, or PAE. Every node's has.
func (m *machine) cpuid(call) error { return truth(m.Node.Arch == "amd64") }

// A match takes time in proportion to both of these.
const maxPattern, maxSubject = 1 << 10, 4 << 10

func (m *machine) regexp(c call) error {
	if len(c.args) != 2 {
		return errors.New("it takes a pattern and a text")
	}
	pattern, subject := c.args[0].Text, c.args[1]
	if len(pattern) > maxPattern || len(subject.Text) > maxSubject {
		return env.Abortf("the pattern or the text is longer than the limit of %d and %d bytes", maxPattern, maxSubject)
	}
	m.Pacer.Work((stepCost + len(pattern)) * (stepCost + len(subject.Text)))
	re, err := compileExtended(pattern)
	if err != nil {
		m.settle(fmt.Errorf("regexp: %w", err))
		return errFalse
	}
	match := re.FindStringSubmatchIndex(subject.Text)
	if match == nil {
		return errFalse
	}
	for _, name := range c.options["set"] {
		group := uint64(1)
		if before, _, found := strings.Cut(name.Text, ":"); found {
			var rest string
			if group, rest, _ = cutNumber(before, 10); rest != "" {
				return fmt.Errorf("%s is not NAME or NUMBER:NAME", text.Brief(name.Text))
			}
			name = name.From(len(before) + 1)
		}
		if group >= uint64(len(match)/2) || match[2*group] < 0 {
			err = m.unsetNamed(name)
		} else {
			err = m.setNamed(name, subject.Slice(match[2*group], match[2*group+1]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// compileExtended compiles a POSIX extended expression with GNU's escapes. Go's
// syntax differs in what a backslash means.
func compileExtended(pattern string) (*regexp.Regexp, error) {
	out := []byte("(?s)")
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '[':
			class := bracket.FindString(pattern[i:])
			out = append(out, strings.ReplaceAll(cmp.Or(class, "["), `\`, `\\`)...)
			i += max(len(class)-1, 0)
		case c != '\\' || i == len(pattern)-1:
			out = append(out, c)
		default:
			i++
			switch c = pattern[i]; {
			case c == '<' || c == '>':
				out = append(out, `\b`...)
			case isDigit(c) && c != '0':
				return nil, fmt.Errorf(`%w: a back-reference such as \1`, errors.ErrUnsupported)
			case slices.Contains([]byte("wWsSbB"), c):
				out = append(out, '\\', c)
			default:
				out = append(out, regexp.QuoteMeta(pattern[i:i+1])...)
			}
		}
	}
	re, err := regexp.Compile(string(out))
	if err == nil {
		re.Longest()
	}
	return re, err
}

// bracket matches a set of characters, such as [^]a-z[:digit:]].
var bracket = regexp.MustCompile(`^\[\^?\]?(\[:[a-z]+:\]|[^\]])*\]`)
