package grub

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
)

// A part is a piece of a word: text, or a variable's name.
type part struct {
	text     string
	variable bool
	// quoted keeps a variable's value whole, and makes an argument of empty text.
	quoted bool
	// escaped means that the text is one character, which came after a backslash.
	escaped bool
}

// A token is a word, an operator, or the end of a line or of the file.
type token struct {
	// source is the token as it was written. It is empty at the end of the file.
	source       string
	isWord       bool
	parts        []part
	offset, line int
}

func (t token) String() string {
	switch t.source {
	case "":
		return "the end of the file"
	case "\n":
		return "the end of the line"
	}
	if t.isWord && !t.isKeyword() {
		return "a word" // which may be a secret
	}
	return fmt.Sprintf("%q", t.source)
}

// keywords cannot start a command. GRUB reserves some that it has no use for.
var keywords = strings.Fields("case do done elif else esac fi for function if in select then until while")

func (t token) isKeyword() bool { return slices.Contains(keywords, t.source) }

const operators = "\n;{}|&<>"

// A lexer cuts a config into tokens.
type lexer struct {
	source       string
	offset, line int
}

func (l *lexer) rest() string { return l.source[l.offset:] }

// skip passes n bytes of one line.
func (l *lexer) skip(n int) string {
	l.offset += n
	return l.source[l.offset-n : l.offset]
}

// skipLine passes the rest of the line, and the lines after it that start with #.
// GRUB drops those before it parses, even inside quotes or a continued line.
func (l *lexer) skipLine() {
	for more := true; more; more = strings.HasPrefix(l.rest(), "#") {
		_, rest, found := strings.Cut(l.rest(), "\n")
		l.offset = len(l.source) - len(rest)
		if found {
			l.line++
		}
	}
}

// span returns the length of the text before any of the given bytes.
func (l *lexer) span(stop string) int {
	if i := strings.IndexAny(l.rest(), stop); i >= 0 {
		return i
	}
	return len(l.rest())
}

// next returns the next token. The token says where it starts, even with an error.
func (l *lexer) next() (t token, err error) {
	l.skip(len(l.rest()) - len(strings.TrimLeft(l.rest(), " \t")))
	if strings.HasPrefix(l.rest(), "#") {
		l.skip(l.span("\n"))
	}
	t = token{offset: l.offset, line: l.line}
	switch rest := l.rest(); {
	case rest == "":
	case rest[0] == '\n':
		t.source = "\n"
		l.skipLine()
	case strings.HasPrefix(rest, ";;"):
		t.source = l.skip(2)
	case strings.IndexByte(operators, rest[0]) >= 0:
		t.source = l.skip(1)
	default:
		t.parts, err = l.word()
		t.source = l.source[t.offset:l.offset]
		t.isWord = t.source != "[[" && t.source != "]]"
	}
	return t, err
}

// word reads up to a blank or an operator. After a misplaced $ it still reads to
// the word's end, since that is where GRUB starts afresh.
func (l *lexer) word() (parts []part, err error) {
	for l.rest() != "" && strings.IndexByte(" \t"+operators, l.rest()[0]) < 0 {
		switch rest := l.rest(); {
		case strings.HasPrefix(rest, "\\\n"):
			l.skipLine()
		case rest == `\`:
			l.skip(1)
			return nil, errors.New("the file ends in a backslash")
		case rest[0] == '\\':
			parts = append(parts, part{text: l.skip(2)[1:], escaped: true})
		case rest[0] == '\'' || rest[0] == '"' || strings.HasPrefix(rest, `$"`):
			var quoteErr error
			if parts, quoteErr = l.quoted(parts); quoteErr != nil {
				err = quoteErr
			}
		case rest[0] == '$':
			name, ok := l.variable()
			if !ok {
				return nil, errLoneDollar
			}
			parts = append(parts, part{text: name, variable: true})
		default:
			parts = append(parts, part{text: l.skip(l.span(" \t\\'\"$" + operators))})
		}
	}
	return parts, err
}

var errLoneDollar = errors.New(`no variable's name follows a $; write \$ for the character itself`)

// quoted reads '...', "..." or $"...". The last is text to translate, in which a
// $ may also stand for itself.
func (l *lexer) quoted(parts []part) (_ []part, err error) {
	add := func(text string) { parts = append(parts, part{text: text, quoted: true}) }
	translated := l.rest()[0] == '$'
	if translated {
		l.skip(1)
	}
	quote := l.skip(1)
	add("")
	for {
		switch rest := l.rest(); {
		case rest == "":
			return nil, fmt.Errorf("the quote %s is never closed", quote)
		case rest[:1] == quote:
			l.skip(1)
			return parts, err
		case rest[0] == '\n':
			add("\n")
			l.skipLine()
		case quote == "'":
			add(l.skip(l.span("'\n")))
		case strings.HasPrefix(rest, "\\\n"):
			l.skipLine()
		case len(rest) > 1 && rest[0] == '\\' && strings.IndexByte(`$\"`, rest[1]) >= 0:
			add(l.skip(2)[1:])
		case rest[0] == '\\':
			add(l.skip(1))
		case rest[0] != '$':
			add(l.skip(l.span("\"$\\\n")))
		default:
			if name, ok := l.variable(); ok {
				parts = append(parts, part{text: name, variable: true, quoted: true})
			} else if add("$"); !translated {
				err = errLoneDollar
			}
		}
	}
}

// variable reads $NAME or ${NAME}. If there is no name, it passes only the $.
func (l *lexer) variable() (name string, ok bool) {
	l.skip(1)
	rest, braced := strings.CutPrefix(l.rest(), "{")
	n := nameLength(rest)
	switch {
	case n > 0 || rest == "":
	case strings.IndexByte("?#*@", rest[0]) >= 0:
		n = 1
	default:
		n = len(rest) - len(strings.TrimLeft(rest, digits))
	}
	switch {
	case n == 0 || braced && !strings.HasPrefix(rest[n:], "}"):
		return "", false
	case braced:
		l.skip(2)
	}
	l.skip(n)
	return rest[:n], true
}

const digits = "0123456789"

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// nameLength returns the length of the name that s starts with, or 0.
func nameLength(s string) (n int) {
	for n < len(s) && (env.IsLetter(s[n]) || s[n] == '_' || n > 0 && isDigit(s[n])) {
		n++
	}
	return n
}

func isName(s string) bool { return s != "" && nameLength(s) == len(s) }
