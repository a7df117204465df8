package text

import (
	"net/netip"
	"regexp"
	"strings"
	"unicode"
)

// This file keeps secrets out of messages. It works on text and not on parsed
// URLs, since a password with an odd character is what makes a URL fail to parse.

const hidden = "***"

// HideSecrets returns a message without the secrets of any URL in it.
func HideSecrets(message string) string {
	return mapWords(message, func(word string) string {
		_, query, _ := strings.Cut(word, "?")
		if !strings.Contains(word, "://") && !strings.Contains(query, "=") && !hasPassword(word) {
			return word
		}
		url := strings.TrimRight(word, ":;,.)'")
		return HideURL(url) + word[len(url):]
	})
}

// HideWords is HideSecrets for what a config or a person wrote, where any word
// may be a relative URL, a token or NAME=SECRET.
func HideWords(s string) string {
	return mapWords(s, func(word string) string {
		if name, value, _ := strings.Cut(word, "="); value != "" && !strings.ContainsAny(name, "/?") && !hasPassword(word) {
			return HideURL(name) + "=" + hidden
		}
		return HideURL(word)
	})
}

// mapWords replaces each word. Blanks and unescaped double quotes end a word.
func mapWords(s string, replace func(string) string) string {
	var out strings.Builder
	start := 0
	for i := range len(s) {
		if s[i] <= ' ' || s[i] == '"' && (i == 0 || s[i-1] != '\\') {
			out.WriteString(replace(s[start:i]) + s[i:i+1])
			start = i + 1
		}
	}
	return out.String() + replace(s[start:])
}

// HideURL returns a URL, which may be relative or malformed, without its
// credentials, its query's values or any part of its path that looks like a token.
func HideURL(url string) string {
	var start string
	if scheme, rest, found := strings.Cut(url, "://"); found && !strings.ContainsAny(scheme, ":/?@") {
		if strings.HasPrefix(rest, "/") && strings.HasSuffix(scheme, "file") {
			return hideSegments(url, false) // the user's own path, which has no query
		}
		start, url = hideAuthority(rest)
		start = scheme + "://" + start
	} else if hasPassword(url) {
		start, url = hideAuthority(url)
	}
	path, query, hasQuery := strings.Cut(url, "?")
	if path = hideSegments(path, true); hasQuery {
		path += "?" + hideQuery(query)
	}
	return start + path
}

func hideSegments(path string, mayHoldTokens bool) string {
	segments := strings.Split(path, "/")
	parent, rest := "", path
	for i, segment := range segments {
		_, rest, _ = strings.Cut(rest, "/")
		if segments[i] = hidePassword(segment); mayHoldTokens {
			segments[i] = hideSegment(parent, segments[i], rest)
		}
		parent = segment
	}
	return strings.Join(segments, "/")
}

func hideSegment(parent, segment, rest string) string {
	name, parameters, hasParameters := strings.Cut(segment, ";")
	name, _, hasFragment := strings.Cut(name, "#")
	if tokenLike(name) && !namedByHash(parent, name, rest) {
		name = hidden
	}
	switch {
	case hasFragment:
		return name + "#" + hidden
	case hasParameters:
		return name + ";" + hideQuery(parameters)
	}
	return name
}

// hidePassword is for a URL that lacks its scheme, and so was taken for a path.
func hidePassword(segment string) string {
	if hasPassword(segment) {
		return hidden + segment[strings.LastIndexByte(segment, '@'):]
	}
	return segment
}

// hasPassword reports whether s may start with USER:PASSWORD@.
func hasPassword(s string) bool {
	user, rest, found := strings.Cut(s, ":")
	return found && user != "" && !strings.ContainsAny(user, "/?") && strings.Contains(rest, "@")
}

// hideAuthority splits what follows a scheme into a server that is fit to show,
// and the rest.
func hideAuthority(s string) (server, rest string) {
	end := func(s string) int { return strings.IndexAny(s+"/", "/?#") }
	// A password may hold an unescaped /, ? or #, and its @ then comes later.
	if at := strings.LastIndexByte(s, '@'); at >= 0 && (at < end(s) || mayStartPassword(s[:end(s)])) {
		_, query, _ := strings.Cut(s[:at], "?")
		if strings.Contains(query, "=") { // or else the @ is in a value, and what follows is secret too
			return hidden, ""
		}
		server, s = hidden+"@", s[at+1:]
	}
	host := s[:end(s)]
	if name, port := splitPort(host); !isNumber(port) { // a password whose @ was cut off
		return server + name + ":" + hidden, ""
	}
	return server + host, s[end(s):]
}

// mayStartPassword reports whether what passes for a server may be USER:PASS.
func mayStartPassword(server string) bool {
	name, port := splitPort(server)
	_, err := netip.ParseAddr(strings.Trim(name, "[]"))
	return name != server && (!isNumber(port) || err != nil && !strings.Contains(name, "."))
}

func splitPort(server string) (name, port string) {
	brackets := 0
	if strings.HasPrefix(server, "[") {
		brackets = strings.IndexByte(server, ']') + 1
	}
	name, port, _ = strings.Cut(server[brackets:], ":")
	return server[:brackets] + name, port
}

func isNumber(s string) bool { return strings.Trim(s, "0123456789") == "" }

func hideQuery(query string) string {
	fields := strings.Split(query, "&")
	for i, field := range fields {
		fields[i] = hideField(field)
	}
	return strings.Join(fields, "&")
}

func hideField(field string) string {
	name, value, _ := strings.Cut(field, "=")
	switch {
	case field == "":
		return ""
	case tokenLike(name) || strings.ContainsAny(name, ":;@") || strings.Trim(value, "=") == "" && (name == field || len(name) > 12):
		return hidden // a bare token, perhaps with base64's padding
	case value == "":
		return field
	case (name == "stage" || name == "mac" || name == "arch") && !tokenLike(value) && !strings.ContainsAny(value, ";=?,/@#"):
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
	if len(s) < 16 || upper == 0 || wordList.MatchString(s) {
		return false
	}
	mixed := digits > 0 && changes > len(s)/4 && upper > len(s)/5
	choppy := len(s) >= 32 && len(joint.FindAllString(s, -1)) > len(s)/5
	return mixed || choppy
}

var (
	// wordList matches a name such as CentOS-Stream-9-BaseOS, whose many capitals
	// each start a word or end one.
	wordList = regexp.MustCompile(`^(?:(?:[A-Z]?[a-z]+)?[A-Z]*\d*(?:[-_.]|$)){3,}$`)
	// joint matches where a word or a number ends with no punctuation after it.
	joint = regexp.MustCompile(`[a-z][A-Z]|[a-zA-Z]\d|\d[a-zA-Z]`)
)
