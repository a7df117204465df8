package ipxe

import (
	"fmt"
	"strings"
)

// This file holds the rules for values from outside the script. Breaking one
// ends the run: a script that caught the failure would skip a step at an
// outsider's wish.

func refuse(what string, w word) error {
	// Only the outside part is shown, since the script's may be a secret.
	var part []byte
	for i := range len(w.text) {
		if w.origins[i] != own {
			part = append(part, w.text[i])
		}
	}
	return abortf("%w (%s) may not %s", ErrOutsideValue, brief(string(part)), what)
}

// mustOwn refuses, in a locked image, a word that the script did not write.
func (m *machine) mustOwn(what string, w word) error {
	if m.Locked && w.outside() {
		return refuse(what+" in an image with signing keys", w)
	}
	return nil
}

// unsigned is the origin of what only a locked image distrusts: the keyboard,
// and the content of files that an outsider may have picked.
func (m *machine) unsigned() origin {
	if m.Locked {
		return given
	}
	return own
}

// commandLine returns an image's arguments, with outside text confined to the
// argument that the script put it in.
func (m *machine) commandLine(w word) (string, error) {
	if !m.Locked {
		w = adoptArguments(w)
	}
	var out strings.Builder
	start := 0
	for i := 0; i <= len(w.text); i++ {
		if i < len(w.text) && (w.origins[i] != own || !isBlank(w.text[i])) {
			continue
		}
		argument, err := m.argument(w.slice(start, i))
		if err != nil {
			return "", err
		}
		out.WriteString(argument)
		if start = i + 1; i < len(w.text) {
			out.WriteByte(w.text[i])
		}
	}
	return out.String(), nil
}

// adoptArguments treats a given value as the script's own where it starts a word,
// as in "kernel vmlinuz ${129:string}". That is how a script asks DHCP for
// arguments, and DHCP could as well have named another script.
func adoptArguments(w word) word {
	origins := []byte(w.origins)
	adopt, atStart := false, true
	for i, o := range origins {
		c := w.text[i]
		if atStart {
			adopt = o == given
		}
		atStart = o == own && isBlank(c)
		if adopt && o == given && ' ' <= c && c < 0x7f {
			origins[i] = own
		}
	}
	return word{w.text, string(origins)}
}

func (m *machine) argument(w word) (string, error) {
	if !w.outside() {
		return w.text, nil
	}
	// The kernel drops an opening quote, so that does not count as a start.
	if first := len(w.text) - len(strings.TrimLeft(w.text, `"`)); first == len(w.text) || w.slice(0, first+1).outside() {
		return "", refuse("start a kernel argument; write it as NAME=${setting}", w)
	}
	name, _, hasValue := strings.Cut(w.text, "=")
	if m.Locked && (!hasValue || name == "" || w.slice(0, len(name)+1).outside()) {
		return "", refuse("name a kernel argument in an image with signing keys", w)
	}
	var out strings.Builder
	for i := range len(w.text) {
		switch c := w.text[i]; {
		case w.origins[i] == own || isPlain(c):
			out.WriteByte(c)
		case m.Locked:
			return "", refuse("bring characters other than letters, digits and ._:- to the kernel argument "+brief(name)+" in an image with signing keys", w)
		case c <= ' ' || c >= 0x7f || strings.IndexByte("\"'\\`", c) >= 0:
			// Linux takes even byte 0xa0 for a space.
			fmt.Fprintf(&out, "%%%02X", c)
		default:
			out.WriteByte(c)
		}
	}
	if out.Len() != len(w.text) {
		m.printf("the argument %s holds spaces or quotes from outside the script, which are passed as %%XX", brief(name))
	}
	return out.String(), nil
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func isPlain(c byte) bool {
	return isLetter(c) || '0' <= c && c <= '9' || strings.IndexByte("._:-", c) >= 0
}
