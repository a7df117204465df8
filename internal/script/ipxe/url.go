package ipxe

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// bootURL expands a boot file's name.
func (m *machine) bootURL(name string) (*url.URL, error) {
	e := expansion{m: m, room: env.MaxLine}
	w, err := e.expand(env.Mark(name, env.Given))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the boot file's name: %w", err)
	case w.Text == "":
		return nil, errors.New("the boot file's name is empty")
	case strings.HasPrefix(w.Text[schemeLength(w.Text):], ":/"):
		return resolve(nil, w)
	}
	// A ProxyDHCP server's file is on that server.
	server := m.settings.text("next-server").Text
	if proxy := m.settings.text("proxydhcp/next-server").Text; proxy != "" && m.settings.text("proxydhcp/filename").Text == name {
		server = proxy
	}
	if server == "" {
		return nil, fmt.Errorf("the boot file %s is not a URL, and no next-server says where it is", text.Brief(w.Text))
	}
	return tftpURL(server, w.Text), nil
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
		if !env.IsLetter(s[i]) && s[i] != '-' && s[i] != '_' {
			break
		}
	}
	return 0
}

// resolve returns the URL that a script means by w.
func resolve(base *url.URL, w word) (*url.URL, error) {
	s := env.EscapeURL(w)
	absolute := schemeLength(s) > 0
	if !absolute && s != "" && strings.IndexByte("?#", s[0]) < 0 {
		// Keep Go from finding a scheme or a host where iPXE finds a path.
		if s[0] == '/' {
			s = "/." + s
		} else {
			s = "./" + s
		}
	}
	u, err := fetch.ParseURL(s)
	switch {
	case err != nil || absolute:
		return u, err
	case base == nil || base.Opaque != "":
		return nil, fmt.Errorf("%s is relative, and there is no URL for it to start from", text.Brief(u.Path))
	}
	return base.ResolveReference(u), nil
}

// baseName is the name that an image takes from its URL.
func baseName(u *url.URL) string { return u.Path[strings.LastIndexByte(u.Path, '/')+1:] }
