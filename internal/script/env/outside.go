package env

import (
	"fmt"
	"strings"

	"github.com/ibboot/ibboot/internal/text"
)

// This file holds the rules for values from outside the config. Breaking one
// ends the run: a config that caught the failure would skip a step at an
// outsider's wish.

// Refuse returns the error for an outside value that did what it may not.
func Refuse(what string, w Word) error {
	// Only the outside part is shown, since the script's may be a secret.
	var part []byte
	for i := range len(w.Text) {
		if w.Origins[i] != Own {
			part = append(part, w.Text[i])
		}
	}
	return Abortf("%w (%s) may not %s", ErrOutsideValue, text.Brief(string(part)), what)
}

// RequireOwn refuses, in a locked image, a word that the script did not write.
func (e *Env) RequireOwn(what string, w Word) error {
	if e.Locked && w.Outside() {
		return Refuse(what+" in an image with signing keys", w)
	}
	return nil
}

// Unsigned is the origin of what only a locked image distrusts: the keyboard,
// and the content of files that an outsider may have picked.
func (e *Env) Unsigned() Origin {
	if e.Locked {
		return Given
	}
	return Own
}

// CommandLine returns an image's arguments, with outside text confined to the
// argument that the script put it in.
func (e *Env) CommandLine(w Word) (string, error) {
	if !e.Locked {
		w = adoptArguments(w)
	}
	var out strings.Builder
	start := 0
	for i := 0; i <= len(w.Text); i++ {
		if i < len(w.Text) && (w.Origins[i] != Own || !IsBlank(w.Text[i])) {
			continue
		}
		argument, err := e.argument(w.Slice(start, i))
		if err != nil {
			return "", err
		}
		out.WriteString(argument)
		if start = i + 1; i < len(w.Text) {
			out.WriteByte(w.Text[i])
		}
	}
	return out.String(), nil
}

// Argument is CommandLine for a format that has split the arguments itself.
func (e *Env) Argument(w Word) (string, error) {
	if !e.Locked {
		w = adoptArguments(w)
	}
	return e.argument(w)
}

// adoptArguments treats a given value as the script's own where it starts a word,
// as in "kernel vmlinuz ${129:string}". That is how a script asks DHCP for
// arguments, and DHCP could as well have named another script.
func adoptArguments(w Word) Word {
	origins := []byte(w.Origins)
	adopt, atStart := false, true
	for i, o := range origins {
		c := w.Text[i]
		if atStart {
			adopt = o == Given
		}
		atStart = o == Own && IsBlank(c)
		if adopt && o == Given && ' ' <= c && c < 0x7f {
			origins[i] = Own
		}
	}
	return Word{w.Text, string(origins)}
}

func (e *Env) argument(w Word) (string, error) {
	if !w.Outside() {
		return w.Text, nil
	}
	// The kernel drops an opening quote, so that does not count as a start.
	if first := len(w.Text) - len(strings.TrimLeft(w.Text, `"`)); first == len(w.Text) || w.Slice(0, first+1).Outside() {
		return "", Refuse("start a kernel argument; write it as NAME=${setting}", w)
	}
	name, _, hasValue := strings.Cut(w.Text, "=")
	if e.Locked && (!hasValue || name == "" || w.Slice(0, len(name)+1).Outside()) {
		return "", Refuse("name a kernel argument in an image with signing keys", w)
	}
	var out strings.Builder
	for i := range len(w.Text) {
		switch c := w.Text[i]; {
		case w.Origins[i] == Own || IsPlain(c):
			out.WriteByte(c)
		case e.Locked:
			return "", Refuse("bring characters other than letters, digits and ._:- to the kernel argument "+text.Brief(name)+" in an image with signing keys", w)
		case c <= ' ' || c >= 0x7f || strings.IndexByte("\"'\\`", c) >= 0:
			// Linux takes even byte 0xa0 for a space.
			fmt.Fprintf(&out, "%%%02X", c)
		default:
			out.WriteByte(c)
		}
	}
	if out.Len() != len(w.Text) {
		e.Log.Printf("the argument %s holds spaces or quotes from outside the script, which are passed as %%XX", text.Brief(name))
	}
	return out.String(), nil
}

// IsLetter reports whether c is an ASCII letter.
func IsLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// IsPlain reports whether c is a letter, a digit or one of ._:-, which have no
// meaning of their own in an argument.
func IsPlain(c byte) bool {
	return IsLetter(c) || '0' <= c && c <= '9' || strings.IndexByte("._:-", c) >= 0
}

// EscapeURL escapes what no URL may hold, and keeps a label such as an asset tag
// from ending the part of the URL that it stands in.
func EscapeURL(w Word) string {
	var out strings.Builder
	for i := range len(w.Text) {
		c := w.Text[i]
		switch {
		case c <= ' ' || c >= 0x7f,
			c == '%' && !IsEscape(w.Text[i:]),
			w.Origins[i] == Label && w.Origins[0] != Label && strings.IndexByte("#?&+;", c) >= 0:
			fmt.Fprintf(&out, "%%%02X", c)
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}

// IsEscape reports whether s starts with %XX.
func IsEscape(s string) bool {
	return len(s) >= 3 && s[0] == '%' && strings.Trim(s[1:3], "0123456789abcdefABCDEF") == ""
}
