package grub

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A match takes time in proportion to the text, and to the pattern with its repeats
// written out: a{1000} has 1,000 parts.
const maxPattern, maxParts, maxSubject = 1 << 10, 4 << 10, 4 << 10

func (m *machine) regexp(c call) error {
	if len(c.args) != 2 {
		return errors.New("it takes a pattern and a text")
	}
	pattern, subject := c.args[0].Text, c.args[1]
	if len(pattern) > maxPattern || len(subject.Text) > maxSubject {
		return env.Abortf("the pattern or the text is longer than the limit of %d and %d bytes", maxPattern, maxSubject)
	}
	re, parts, err := compileExtended(pattern)
	if env.Aborted(err) {
		return err
	} else if err != nil {
		m.settle(fmt.Errorf("regexp: %w", err))
		return errFalse
	}
	// Each part that is matching keeps its own copy of where the groups are.
	m.Pacer.Work((stepCost + parts) * (stepCost + len(subject.Text)) * (1 + re.NumSubexp()/stepCost))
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
func compileExtended(pattern string) (_ *regexp.Regexp, parts int, _ error) {
	out := []byte("(?s)")
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '[':
			class := bracket.FindString(pattern[i:])
			out = append(out, strings.ReplaceAll(cmp.Or(class, "["), `\`, `\\`)...)
			i += max(len(class)-1, 0)
		case strings.HasPrefix(pattern[i:], "(?"): // Go's flags
			return nil, 0, errors.New("a ? follows a (")
		case c != '\\' || i == len(pattern)-1:
			out = append(out, c)
		default:
			i++
			switch c = pattern[i]; {
			case c == '<' || c == '>':
				out = append(out, `\b`...)
			case isDigit(c) && c != '0':
				return nil, 0, env.Abortf(`%w: a back-reference such as \1`, errors.ErrUnsupported)
			case slices.Contains([]byte("wWsSbB"), c):
				out = append(out, '\\', c)
			default:
				out = append(out, regexp.QuoteMeta(pattern[i:i+1])...)
			}
		}
	}
	tree, err := syntax.Parse(string(out), syntax.Perl)
	if problem, ok := errors.AsType[*syntax.Error](err); ok && slices.Contains(validInGRUB, problem.Code) {
		return nil, 0, env.Abortf("%w: %w", errors.ErrUnsupported, err)
	} else if err != nil {
		return nil, 0, err
	}
	if parts = countParts(tree); parts > maxParts {
		return nil, 0, env.Abortf("with its repeats written out, the pattern has more than the limit of %d parts", maxParts)
	}
	re, err := regexp.Compile(string(out))
	if err == nil {
		re.Longest()
	}
	return re, parts, err
}

// validInGRUB are Go's complaints of patterns that GRUB may well match, such as a+* and a{2000}.
var validInGRUB = []syntax.ErrorCode{syntax.ErrInvalidRepeatOp, syntax.ErrInvalidRepeatSize, syntax.ErrInvalidUTF8, syntax.ErrLarge}

// countParts sizes a pattern without writing it out.
func countParts(re *syntax.Regexp) int {
	parts := 1
	if re.Op == syntax.OpLiteral {
		parts = len(re.Rune)
	}
	for _, sub := range re.Sub {
		parts += countParts(sub)
	}
	if re.Op == syntax.OpRepeat {
		parts *= max(re.Min, re.Max, 1)
	}
	return min(parts, maxParts+1)
}

// bracket matches a set of characters, such as [^]a-z[:digit:]].
var bracket = regexp.MustCompile(`^\[\^?\]?(\[:[a-z]+:\]|[^\]])*\]`)
