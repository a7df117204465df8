package pxelinux

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/script/env"
)

// errBadName matches a name that no server could be asked for.
var errBadName = errors.New("bad file name")

// setFolder sets the working folder: option 210, or else the boot file's.
func (s *session) setFolder(from start) (err error) {
	if from.url == nil {
		return errors.New("a pxelinux config needs a URL for its paths to start from")
	}
	if s.id.Server == "" {
		s.id.Server = from.url.Hostname()
	}
	s.folder = env.FolderOf(from.url)
	if from.file != nil {
		s.folder.Path = strings.TrimSuffix(s.folder.Path, configFolder)
	}
	if name := from.bootFile; name != "" {
		if !isURL(name) && !namesTFTP(name) {
			name = "::" + name
		}
		u, err := s.locate(name)
		if err != nil {
			return fmt.Errorf("the setting filename: %w", err)
		}
		s.folder = env.FolderOf(u)
	}
	if from.prefix == "" {
		return nil
	}
	s.folder.Path = "/"
	if s.folder, err = s.locate(from.prefix); err != nil {
		return fmt.Errorf("option 210: %w", err)
	}
	return nil
}

func isURL(name string) bool {
	scheme, _, ok := strings.Cut(name, "://")
	return ok && !strings.ContainsAny(scheme, "/:?")
}

// namesTFTP reports whether a name is HOST::PATH or ::PATH.
func namesTFTP(name string) bool {
	host, _, ok := strings.Cut(name, "::")
	return ok && !strings.Contains(host, "/")
}

// cutDigest cuts "#sha256=HEX" off a name. Anything like it goes too, for the
// download to refuse. Any other # is part of the name.
func cutDigest(name string) (file, digest string) {
	if i := strings.LastIndexByte(name, '#'); i >= 0 {
		rest := strings.ToLower(name[i+1:])
		if strings.HasPrefix(rest, "sha") || strings.HasPrefix(rest, "md5") || strings.Contains(rest, "=") {
			return name[:i], name[i+1:]
		}
	}
	return name, ""
}

// locate returns the URL of a name in any of PXELINUX's forms: a URL,
// HOST::PATH or ::PATH for TFTP, or a path.
func (s *session) locate(name string) (u *url.URL, err error) {
	if isURL(name) {
		if u, err = fetch.ParseURL(name); err != nil {
			return nil, fmt.Errorf("%w: %w", errBadName, err)
		}
		return u, nil
	}
	name, digest := cutDigest(name)
	switch {
	case name == "":
		return nil, fmt.Errorf("%w: it is missing", errBadName)
	case namesTFTP(name):
		host, path, _ := strings.Cut(name, "::")
		if u, err = s.onTFTP(host, path); err != nil {
			return nil, err
		}
	default:
		u = s.inFolder(name)
	}
	u.Fragment = digest
	return u, nil
}

// inFolder appends a path to the working folder, even one that starts with a slash.
func (s *session) inFolder(name string) *url.URL {
	u := *s.folder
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
	return &u
}

func (s *session) onTFTP(host, path string) (*url.URL, error) {
	switch {
	case host != "":
	case s.folder.Scheme == "tftp" && s.folder.Hostname() == s.id.Server:
		host = s.folder.Host // with its port
	case strings.Contains(s.id.Server, ":"):
		host = "[" + s.id.Server + "]"
	case s.id.Server != "":
		host = s.id.Server
	default:
		return nil, fmt.Errorf("%.80q is on the TFTP server, and there is none", "::"+path)
	}
	return &url.URL{Scheme: "tftp", Host: host, Path: "/" + path}, nil
}
