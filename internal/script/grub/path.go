package grub

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// hostDevice is the root of a config that a plan reads from a local file.
const hostDevice = "host"

var errOnDisk = errors.New("the file is on a local disk")

// cutDevice splits "(DEVICE)/PATH". Without brackets, the device is $root.
func (m *machine) cutDevice(name word) (device, path word, err error) {
	if !strings.HasPrefix(name.Text, "(") {
		return m.get("root"), name, nil
	}
	end := strings.IndexByte(name.Text, ')')
	if end < 0 {
		return word{}, word{}, fmt.Errorf("the ( in %s is never closed", text.Brief(name.Text))
	}
	return name.Slice(1, end), name.From(end + 1), nil
}

// server returns the URL of a device such as "tftp" or "http,HOST:PORT".
func (m *machine) server(device string) (*url.URL, error) {
	scheme, host, named := strings.Cut(device, ",")
	if device == "pxe" || strings.HasPrefix(device, "pxe:") {
		scheme = "tftp"
		_, host, named = strings.Cut(device, ":")
	}
	if !named {
		host = m.get("net_default_server").Text
	}
	switch {
	case m.hostRoot != "" && (device == hostDevice || scheme == "tftp" && host == ""):
		return &url.URL{Scheme: "file", Path: m.hostRoot}, nil
	case device == memdiskDevice && m.loader.Memdisk != nil:
		return &url.URL{Scheme: memdiskDevice}, nil
	case isDisk(scheme) || m.home != nil:
		return nil, errOnDisk
	case scheme != "tftp" && scheme != "http" && scheme != "https":
		return nil, fmt.Errorf("there is no device %s; write (tftp), (http) or (http,HOST:PORT)", text.Brief("("+device+")"))
	case host == "":
		return nil, fmt.Errorf("(%s) names no server, and there is no boot server", scheme)
	case strings.Count(host, ":") > 1 && host[0] != '[':
		host = "[" + host + "]"
	}
	u, err := fetch.ParseURL(scheme + "://" + host)
	if err != nil || u.Host != host {
		return nil, fmt.Errorf("%s is not a host, or a host and a port", text.Brief(host))
	}
	// GRUB knows of no credentials, nor of a boot server on another port.
	if first := m.first; first != nil && first.Scheme == scheme {
		if first.Hostname() == u.Hostname() && u.Port() == "" && (!named || scheme == "tftp") {
			u.Host = first.Host
		}
		if first.Host == u.Host {
			u.User = first.User
		}
	}
	return u, nil
}

func isDisk(name string) bool {
	for _, prefix := range []string{"hd", "cd", "fd", "ata", "ahci", "usb", "lvm/", "lvmid/", "md/", "mduuid/", "crypto"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// cutDigest cuts the config's own "#sha256=HEX" off a path. Anything like it goes
// too, for the download to refuse. Any other # is part of the name.
func cutDigest(path word) (_ word, digest string) {
	for i := range len(path.Text) {
		if path.Text[i] == '#' && path.Origins[i] != env.Label && isDigest(path.Text[i+1:]) {
			return path.Slice(0, i), path.Text[i+1:]
		}
	}
	return path, ""
}

func isDigest(s string) bool {
	s = strings.ToLower(s[:min(len(s), 3)])
	return s == "sha" || s == "md5"
}

// resolve returns the URL of a file as GRUB names it.
func (m *machine) resolve(name word) (*url.URL, error) {
	if scheme, _, ok := strings.Cut(name.Text, "://"); ok && isName(scheme) {
		return nil, fmt.Errorf("GRUB takes no URL; write (%.10s,HOST)/PATH", scheme)
	}
	device, path, err := m.cutDevice(name)
	if err != nil {
		return nil, err
	}
	u, err := m.server(device.Text)
	if err != nil {
		return nil, err
	}
	if path, u.Fragment = cutDigest(path); path.Text == "" {
		return nil, errors.New("the file's name is empty")
	}
	if u.Scheme == memdiskDevice {
		u.Path = "/" + strings.TrimLeft(path.Text, "/")
		return u, nil
	}
	if u.Scheme == "tftp" || u.Scheme == "file" {
		// The server gets the name as it is, with or without a slash before it.
		clean := path.Text
		for strings.Contains(clean, "//") {
			clean = strings.ReplaceAll(clean, "//", "/")
		}
		if u.Scheme == "file" {
			u.Path, clean = strings.TrimSuffix(u.Path, "/"), strings.TrimPrefix(clean, "/")
		}
		u.Path += "/" + clean
		return u, nil
	}
	if path.Text[0] != '/' {
		// Only Red Hat's GRUB and Debian 13's make a valid request of this, in the loader's folder.
		folder := "/"
		if dir := m.loaderDir; dir != nil && dir.Scheme == u.Scheme && name.Text[0] != '(' {
			folder = strings.TrimSuffix(dir.EscapedPath(), "/") + "/"
		}
		path = concat(own(folder), path)
	}
	request, err := fetch.ParseURL("http://host" + strings.ReplaceAll(env.EscapeURL(path), "#", "%23"))
	if err != nil {
		return nil, err
	}
	u.Path, u.RawPath, u.RawQuery = request.Path, request.RawPath, request.RawQuery
	return u, nil
}

// A failedRequest is one that a server did not answer with a file or "not found".
type failedRequest struct {
	url string
	err *env.Error
}

// open downloads a file, which the caller must close.
//
// A config tries this node's file and then one for unknown nodes, which may start
// an installer. A busy server must not be taken for one that lacks the first. So
// once it has failed to answer for a config, it is asked for that one only.
func (m *machine) open(name word, r env.Request) (f *payload.File, u *url.URL, err error) {
	if u, err = m.resolve(name); errors.Is(err, errOnDisk) {
		f, err = m.openOnDisk(name)
		return f, nil, err
	} else if err != nil {
		return nil, nil, err
	}
	if u.Scheme == memdiskDevice {
		f, err = m.openOnMemdisk(u, r.Request)
		return f, u, err
	}
	server := u.Scheme + u.Host
	if earlier, ok := m.unanswered[server]; ok && earlier.url != u.String() {
		m.printf("not going on to %s, since the server may yet have the config that it failed to give", fetch.Redact(u))
		m.end(earlier.err)
		return nil, nil, errFalse
	}
	delete(m.unanswered, server)
	m.flush()
	request := fmt.Sprint(m.at, u)
	if r.Config { // a for loop or a function may read one again and again, and yet end
		request = fmt.Sprint(request, " in round ", m.rounds)
	}
	err = m.Pacer.Request(m.ctx, request, func() (err error) {
		r.URL = u
		f, err = m.Host.Fetch(m.ctx, r)
		return err
	})
	if err != nil && (r.Config || r.BootFile) && !m.Absent(err) {
		err = env.SearchError("a GRUB config", err)
		m.unanswered[server] = failedRequest{u.String(), m.at.wrap(err)}
	}
	return f, u, err
}

// Path spells a URL as GRUB would, such as "(tftp,192.0.2.1)/grub/grub.cfg".
func Path(u *url.URL) string {
	if u.Scheme == "tftp" {
		return "(tftp," + u.Host + ")/" + strings.TrimLeft(u.Path, "/")
	}
	return "(" + u.Scheme + "," + u.Host + ")" + u.EscapedPath()
}

// path is Path for a URL that may be a local file's.
func (m *machine) path(u *url.URL) word {
	if u.Scheme == "file" {
		return env.Mark("("+hostDevice+")/"+strings.TrimLeft(strings.TrimPrefix(u.Path, m.hostRoot), "/"), env.Given)
	}
	return env.Mark(Path(u), env.Given)
}

// serverRoot returns the directory that a local config's paths start from: its
// own, less the folder that servers usually keep GRUB in.
func serverRoot(config string) string {
	dir := config[:strings.LastIndexByte(config, '/')+1]
	for _, folder := range []string{"/boot/grub/", "/boot/grub2/", "/grub/", "/grub2/"} {
		if root, ok := strings.CutSuffix(dir, folder); ok {
			return root + "/"
		}
	}
	return dir
}
