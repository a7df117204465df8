package pxelinux

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// setFolder sets the working folder: option 210, or else the loader's own.
func (l *loader) setFolder(start Start) error {
	if start.URL == nil {
		return errors.New("a pxelinux config needs a URL for its paths to start from")
	}
	if l.Node.Server == "" {
		l.Node.Server = start.URL.Hostname()
	}
	path := start.URL.Path[:strings.LastIndexByte(start.URL.Path, '/')+1]
	if start.File != nil {
		path = strings.TrimSuffix(path, configFolder)
	}
	l.folder = &url.URL{Scheme: start.URL.Scheme, User: start.URL.User, Host: start.URL.Host, Path: path}
	if start.Prefix == "" {
		return nil
	}
	l.folder.Path = "/"
	folder, err := l.locate(start.Prefix)
	if err != nil {
		return fmt.Errorf("option 210: %w", err)
	}
	l.folder = folder
	return nil
}

// locate returns the URL of a name in any of PXELINUX's forms: a URL,
// HOST::PATH or ::PATH for TFTP, or a path. Even a path that starts with a
// slash is appended to the working folder.
func (l *loader) locate(name string) (*url.URL, error) {
	if scheme, _, ok := strings.Cut(name, "://"); ok && !strings.ContainsAny(scheme, "/:?") {
		u, err := url.Parse(name)
		if err != nil {
			return nil, fmt.Errorf("bad URL: %w", errors.Unwrap(err)) // the whole may hold a password
		}
		return u, nil
	}
	if host, path, ok := strings.Cut(name, "::"); ok && !strings.Contains(host, "/") {
		return l.onTFTP(host, path)
	}
	u := *l.folder
	if u.Scheme == "http" || u.Scheme == "https" {
		name, u.RawQuery, _ = strings.Cut(name, "?")
		if plain, err := url.PathUnescape(name); err == nil {
			name = plain
		}
	}
	if u.Path == "" || strings.HasSuffix(u.Path, "/") {
		u.Path = strings.TrimSuffix(u.Path, "/") + "/"
		name = strings.TrimLeft(name, "/")
	}
	u.Path, u.RawPath = u.Path+name, ""
	return &u, nil
}

func (l *loader) onTFTP(host, path string) (*url.URL, error) {
	switch {
	case host != "":
	case l.folder.Scheme == "tftp" && l.folder.Hostname() == l.Node.Server:
		host = l.folder.Host // with its port
	case strings.Contains(l.Node.Server, ":"):
		host = "[" + l.Node.Server + "]"
	case l.Node.Server != "":
		host = l.Node.Server
	default:
		return nil, fmt.Errorf("%.80q is on the TFTP server, and there is none", "::"+path)
	}
	return &url.URL{Scheme: "tftp", Host: host, Path: "/" + path}, nil
}
