// Package text handles text that comes from people or from the network.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Escape spells out control characters and invalid UTF-8, so that s can
// neither drive a terminal nor start a line of its own. It is idempotent.
func Escape(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(s[:size])
		} else {
			quoted := strconv.QuoteToASCII(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return out.String()
}

// Clean undoes what editors add to a file: a byte order mark, UTF-16, CRLF or
// CR line ends, and DOS's end-of-file mark. Line numbers are kept.
func Clean(file []byte) string {
	s, _, err := transform.String(encoding.BOMOverride(transform.Nop), string(file))
	if err != nil { // the decoders replace what they cannot read, and do not fail
		s = string(file)
	}
	s = strings.TrimRight(strings.TrimLeft(s, "\ufeff"), "\x1a")
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(s)
}

// CheckVisible refuses a word with a character that an editor shows as a space
// or not at all. Text pasted from a web page often has them.
func CheckVisible(word string) error {
	for _, r := range word {
		if r >= utf8.RuneSelf && !unicode.IsPrint(r) {
			return fmt.Errorf("%.80q holds the invisible character %U, so retype it", word, r)
		}
	}
	return nil
}

// Size spells a number of bytes for people.
func Size(n int64) string {
	switch {
	case n >= 1<<30:
		return fmt.Sprintf("%.2f GiB", float64(n)/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	case n >= 1<<10:
		return fmt.Sprintf("%.1f KiB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%d B", n)
}

// Nearest returns the choice that takes the fewest edits to reach from word,
// ignoring letter case. The earlier of equals wins.
func Nearest(word string, choices []string) string {
	const longest = 64 // a longer word is no typing mistake
	word = strings.ToLower(word[:min(len(word), longest)])
	best, fewest := "", 0
	for i, choice := range choices {
		if d := Distance(word, strings.ToLower(choice)); i == 0 || d < fewest {
			best, fewest = choice, d
		}
	}
	return best
}

// Distance counts the edits from one text to another, as Levenshtein does, on bytes.
func Distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// OneLine spells an error, which may be several joined, on one line.
func OneLine(err error) string { return Line(strings.ReplaceAll(err.Error(), "\n", "; ")) }

// Line makes a message fit for a log: no control characters, and no URL's secrets.
func Line(message string) string { return Escape(HideSecrets(message)) }

// Brief quotes text for a message, without what may be secret, and cuts it short.
func Brief(s string) string {
	longest := 80
	if hash.MatchString(s) && !strings.ContainsAny(s, " \t") {
		longest = 400 // a path with a hash in it differs from the next only at its end
	}
	if s = HideWords(s); len(s) > longest {
		return fmt.Sprintf("%q...", s[:longest])
	}
	return fmt.Sprintf("%q", s)
}

// Unquote drops the spaces and any one pair of quotes around an option's value.
func Unquote(v string) string {
	v = strings.TrimSpace(v)
	if n := len(v); n >= 2 && (v[0] == '"' || v[0] == '\'') && strings.IndexByte(v[1:], v[0]) == n-2 {
		return v[1 : n-1]
	}
	return v
}

// IsLineNoise reports whether a byte from a console is noise on a serial line, and no key.
func IsLineNoise(b byte) bool { return b == 0 || b >= 0x80 }
