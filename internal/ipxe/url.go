package ipxe

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// bootURL expands a boot file's name.
func (m *machine) bootURL(name string) (*url.URL, error) {
	e := expansion{m: m, room: maxLine}
	w, err := e.expand(mark(name, given))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the boot file's name: %w", err)
	case w.text == "":
		return nil, errors.New("the boot file's name is empty")
	case strings.HasPrefix(w.text[schemeLength(w.text):], ":/"):
		return resolve(nil, w)
	}
	// A ProxyDHCP server's file is on that server.
	server := m.settings.text("next-server").text
	if proxy := m.settings.text("proxydhcp/next-server").text; proxy != "" && m.settings.text("proxydhcp/filename").text == name {
		server = proxy
	}
	if server == "" {
		return nil, fmt.Errorf("the boot file %s is not a URL, and no next-server says where it is", brief(w.text))
	}
	return tftpURL(server, w.text), nil
}

func tftpURL(server, name string) *url.URL {
	if server == "" {
		return nil
	}
	if strings.Count(server, ":") > 1 && server[0] != '[' {
		server = "[" + server + "]"
	}
	return &url.URL{Scheme: "tftp", Host: server, Path: "/" + name}
}

// schemeLength returns the length of the scheme that s starts with, or 0. A
// scheme has no digits or dots, so "ipxe.cfg-00:02" is a relative name.
func schemeLength(s string) int {
	for i := range len(s) {
		if s[i] == ':' {
			return i
		}
		if !isLetter(s[i]) && s[i] != '-' && s[i] != '_' {
			break
		}
	}
	return 0
}

// resolve returns the URL that a script means by w.
func resolve(base *url.URL, w word) (*url.URL, error) {
	s := escapeURL(w)
	absolute := schemeLength(s) > 0
	if !absolute && s != "" && strings.IndexByte("?#", s[0]) < 0 {
		// Keep Go from finding a scheme or a host where iPXE finds a path.
		if s[0] == '/' {
			s = "/." + s
		} else {
			s = "./" + s
		}
	}
	u, err := url.Parse(s)
	var parseErr *url.Error
	switch {
	case errors.As(err, &parseErr):
		return nil, fmt.Errorf("bad URL: %w", parseErr.Err) // the whole may hold a password
	case err != nil || absolute:
		return u, err
	case base == nil:
		return nil, fmt.Errorf("%s is relative, and there is no URL for it to start from", brief(u.Path))
	}
	return base.ResolveReference(u), nil
}

// escapeURL escapes what no URL may hold, and keeps a label such as an asset tag
// from ending the part of the URL that it stands in.
func escapeURL(w word) string {
	var out strings.Builder
	for i := range len(w.text) {
		c := w.text[i]
		switch {
		case c <= ' ' || c >= 0x7f,
			c == '%' && !isEscape(w.text[i:]),
			w.origins[i] == label && w.origins[0] != label && strings.IndexByte("#?&+;", c) >= 0:
			fmt.Fprintf(&out, "%%%02X", c)
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}

// isEscape reports whether s starts with %XX.
func isEscape(s string) bool {
	return len(s) >= 3 && s[0] == '%' && strings.Trim(s[1:3], "0123456789abcdefABCDEF") == ""
}

// baseName is the name that an image takes from its URL.
func baseName(u *url.URL) string { return u.Path[strings.LastIndexByte(u.Path, '/')+1:] }
