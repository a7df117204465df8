package web

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/text"
)

// Redact spells u for a log, without its credentials, its query's values, its
// fragment or any part of its path that looks like a token.
func Redact(u *url.URL) string {
	if u == nil {
		return ""
	}
	if u.Opaque != "" { // as in "user:password@host/path", typed with no scheme
		return text.Escape(u.Scheme) + ":***"
	}
	var s string
	if u.Scheme != "" || u.Host != "" {
		s = u.Scheme + "://"
	}
	if u.User != nil {
		s += "user:password@"
	}
	if s += u.Host + u.Path; u.RawQuery != "" {
		s += "?" + u.RawQuery
	}
	// A password with a # in it ends in the fragment.
	if strings.Contains(u.Fragment, "@") {
		s += "#" + u.Fragment
	}
	return text.Escape(text.HideURL(s))
}

// ParseURL is url.Parse, but its error quotes nothing that may be secret.
func ParseURL(s string) (*url.URL, error) {
	u, err := url.Parse(s)
	if err == nil {
		return u, nil
	}
	reason, _, _ := strings.Cut(errors.Unwrap(err).Error(), ` "`)
	if strings.Contains(s, "@") {
		reason += "; in a password, write / as %2F, ? as %3F, # as %23 and % as %25"
	}
	return nil, fmt.Errorf("bad URL %s: %s", text.Brief(s), reason)
}
