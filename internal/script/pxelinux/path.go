package pxelinux

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
)

// setFolder sets the working folder: option 210, or else the loader's own.
func (l *session) setFolder(from start) error {
	if from.url == nil {
		return errors.New("a pxelinux config needs a URL for its paths to start from")
	}
	if l.id.Server == "" {
		l.id.Server = from.url.Hostname()
	}
	path := from.url.Path[:strings.LastIndexByte(from.url.Path, '/')+1]
	if from.file != nil {
		path = strings.TrimSuffix(path, configFolder)
	}
	l.folder = &url.URL{Scheme: from.url.Scheme, User: from.url.User, Host: from.url.Host, Path: path}
	if from.prefix == "" {
		return nil
	}
	l.folder.Path = "/"
	folder, err := l.locate(from.prefix)
	if err != nil {
		return fmt.Errorf("option 210: %w", err)
	}
	l.folder = folder
	return nil
}

// locate returns the URL of a name in any of PXELINUX's forms: a URL,
// HOST::PATH or ::PATH for TFTP, or a path. Even a path that starts with a
// slash is appended to the working folder.
func (l *session) locate(name string) (*url.URL, error) {
	if scheme, _, ok := strings.Cut(name, "://"); ok && !strings.ContainsAny(scheme, "/:?") {
		return fetch.ParseURL(name)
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

func (l *session) onTFTP(host, path string) (*url.URL, error) {
	switch {
	case host != "":
	case l.folder.Scheme == "tftp" && l.folder.Hostname() == l.id.Server:
		host = l.folder.Host // with its port
	case strings.Contains(l.id.Server, ":"):
		host = "[" + l.id.Server + "]"
	case l.id.Server != "":
		host = l.id.Server
	default:
		return nil, fmt.Errorf("%.80q is on the TFTP server, and there is none", "::"+path)
	}
	return &url.URL{Scheme: "tftp", Host: host, Path: "/" + path}, nil
}
