package fetch

import (
	"net/url"
	"strings"
	"unicode"

	"github.com/ibboot/ibboot/internal/text"
)

const hidden = "***"

// Redact spells u for a log, without its credentials, its query's values or
// any part of its path that looks like a token.
func Redact(u *url.URL) string {
	if u == nil {
		return ""
	}
	var b strings.Builder
	if u.Scheme != "" {
		b.WriteString(u.Scheme + ":")
	}
	if u.Opaque != "" { // as in "user:password@host/path", typed with no scheme
		return text.Escape(b.String()) + hidden
	}
	if u.Scheme != "" || u.Host != "" {
		b.WriteString("//")
	}
	if u.User != nil {
		b.WriteString(hidden + "@")
	}
	b.WriteString(u.Host)
	segments := strings.Split(u.Path, "/")
	for i, segment := range segments {
		if u.Host != "" && tokenLike(segment) {
			segments[i] = hidden
		}
	}
	b.WriteString(strings.Join(segments, "/"))
	separator := "?"
	for field := range strings.FieldsFuncSeq(u.RawQuery, func(r rune) bool { return r == '&' }) {
		b.WriteString(separator + redactField(field))
		separator = "&"
	}
	return text.Escape(b.String())
}

func redactField(field string) string {
	name, value, _ := strings.Cut(field, "=")
	switch {
	case tokenLike(name) || strings.Trim(value, "=") == "" && (name == field || len(name) > 12):
		return hidden // a bare token, perhaps with base64's padding
	case value == "":
		return field
	case (name == "stage" || name == "mac" || name == "arch") && !tokenLike(value):
		return field // provisioners tell files and nodes apart by these
	}
	return name + "=" + hidden
}

// tokenLike reports whether s looks drawn at random rather than named by a
// person: a long run with no punctuation, or a long mix of cases and digits.
func tokenLike(s string) bool {
	const long = 24
	var run, digits, upper, changes int
	wasUpper := false
	for _, r := range s {
		if run++; !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			run = 0
		}
		if unicode.IsDigit(r) {
			digits++
		}
		if unicode.IsUpper(r) {
			upper++
		}
		if unicode.IsLetter(r) && unicode.IsUpper(r) != wasUpper {
			wasUpper = !wasUpper
			changes++
		}
		if run >= long {
			return true
		}
	}
	return len(s) >= 16 && digits > 0 && changes > len(s)/4 && upper > len(s)/5
}
