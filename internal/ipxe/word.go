package ipxe

import "strings"

// An origin says who wrote a byte. A greater one is trusted with less.
type origin = byte

const (
	// own is the script's text.
	own origin = iota
	// given is an outside value that may be a URL or hold settings, as a boot
	// file's name does.
	given
	// label is an outside value that only describes something, as a host name
	// or an asset tag does.
	label
)

// A word is text that remembers the origin of each byte.
type word struct{ text, origins string }

func mark(text string, o origin) word {
	return word{text, strings.Repeat(string(rune(o)), len(text))}
}

func (w word) slice(from, to int) word { return word{w.text[from:to], w.origins[from:to]} }

func (w word) from(i int) word { return w.slice(i, len(w.text)) }

// origin returns the least trusted origin in w.
func (w word) origin() origin {
	o := own
	for i := range len(w.origins) {
		o = max(o, w.origins[i])
	}
	return o
}

func (w word) outside() bool { return w.origin() != own }

// atLeast returns w with no byte trusted more than o.
func (w word) atLeast(o origin) word {
	if o == own {
		return w
	}
	return mark(w.text, max(o, w.origin()))
}

// join puts the script's own spaces between words.
func join(words []word) word {
	var text, origins strings.Builder
	for i, w := range words {
		if i > 0 {
			text.WriteByte(' ')
			origins.WriteByte(own)
		}
		text.WriteString(w.text)
		origins.WriteString(w.origins)
	}
	return word{text.String(), origins.String()}
}

const blanks = " \t\n\v\f\r"

func isBlank(c byte) bool { return strings.IndexByte(blanks, c) >= 0 }
