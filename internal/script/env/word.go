package env

import "strings"

// An Origin says who wrote a byte. A greater one is trusted less.
type Origin = byte

const (
	// Own is the config's text.
	Own Origin = iota
	// Given is an outside value that may be a URL or hold settings, as a boot
	// file's name does.
	Given
	// Label is an outside value that only describes something, as a host name
	// or an asset tag does.
	Label
)

// A Word is text that remembers the origin of each byte.
type Word struct{ Text, Origins string }

// Mark returns text that all has one origin.
func Mark(text string, o Origin) Word {
	return Word{text, strings.Repeat(string(rune(o)), len(text))}
}

// Slice returns the bytes from one index up to another.
func (w Word) Slice(from, to int) Word { return Word{w.Text[from:to], w.Origins[from:to]} }

// From returns the bytes from an index on.
func (w Word) From(i int) Word { return w.Slice(i, len(w.Text)) }

// Origin returns the least trusted origin in w.
func (w Word) Origin() Origin {
	o := Own
	for i := range len(w.Origins) {
		o = max(o, w.Origins[i])
	}
	return o
}

// Outside reports whether any of w came from outside the config.
func (w Word) Outside() bool { return w.Origin() != Own }

// AtLeast returns w with no byte trusted more than o.
func (w Word) AtLeast(o Origin) Word {
	if o == Own {
		return w
	}
	return Mark(w.Text, max(o, w.Origin()))
}

// Join puts the config's own spaces between words.
func Join(words []Word) Word {
	var text, origins strings.Builder
	for i, w := range words {
		if i > 0 {
			text.WriteByte(' ')
			origins.WriteByte(Own)
		}
		text.WriteString(w.Text)
		origins.WriteString(w.Origins)
	}
	return Word{text.String(), origins.String()}
}

// Blanks are the bytes that separate words.
const Blanks = " \t\n\v\f\r"

// IsBlank reports whether c is one of Blanks.
func IsBlank(c byte) bool { return strings.IndexByte(Blanks, c) >= 0 }
