package fetch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/errs"
)

const (
	// userAgent starts as iPXE's does, because servers choose what to send by it.
	userAgent    = "iPXE/1.21.1+ (ibboot)"
	maxRedirects = 10
)

// follow asks for the location's URL, and then wherever that redirects.
// http.Client is not used for this: its errors quote whole URLs, and it passes
// a script's headers on to other servers.
func (s *httpSource) follow(ctx context.Context, header []Param) (*response, error) {
	u, method, secure := s.url, s.request.method(), true
	s.cached = false
	for range maxRedirects + 1 {
		secure = secure && u.Scheme == "https"
		r, err := s.send(ctx, s.client.transport(), u, method, header, s.timeouts())
		if err != nil {
			return nil, s.redirected(u, err)
		}
		s.cached = s.cached || s.mayBeCached(r)
		if !slices.Contains([]int{301, 302, 303, 307, 308}, r.StatusCode) {
			r.secure = secure
			return r, nil
		}
		if err := r.skip(); err != nil {
			return nil, err
		}
		if u, err = redirect(u, r.Header.Get("Location")); err != nil {
			return nil, err
		}
		if method != http.MethodHead && r.StatusCode < http.StatusTemporaryRedirect {
			method = http.MethodGet
		}
	}
	return nil, permanentf("more than %d redirects, the last to %s", maxRedirects, Redact(u))
}

// redirected names the URL that failed, unless it is the location's own.
func (s *httpSource) redirected(u *url.URL, err error) error {
	if u == s.url {
		return err
	}
	return fmt.Errorf("redirected to %s: %w", Redact(u), err)
}

func redirect(from *url.URL, location string) (*url.URL, error) {
	to, err := from.Parse(location)
	switch {
	case err != nil || location == "":
		return nil, permanentf("the server redirects, but to no valid URL")
	case to.Scheme != "http" && to.Scheme != "https":
		return nil, permanentf("the server redirects to %s, and only http and https are followed", Redact(to))
	case to.User == nil && sameServer(from, to):
		to.User = from.User
	}
	to.Fragment, to.RawFragment = "", ""
	return to, nil
}

// sameServer reports whether one URL's credentials and headers may go to the other.
func sameServer(from, to *url.URL) bool {
	upgrade := from.Scheme == "http" && to.Scheme == "https" && from.Port() == "" && to.Port() == ""
	return strings.EqualFold(serverOf(from), serverOf(to)) || upgrade && strings.EqualFold(from.Host, to.Host)
}

func serverOf(u *url.URL) string { return u.Scheme + "://" + net.JoinHostPort(u.Hostname(), portOf(u)) }

func portOf(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

// send makes one request. If a kept connection turns out to be spoilt, it does
// so again on a new one. The response must be closed.
func (s *httpSource) send(ctx context.Context, via *http.Transport, u *url.URL, method string, header []Param, limits timeouts) (*response, error) {
	for retried := false; ; retried = true {
		request, err := s.newRequest(ctx, u, method, header)
		if err != nil {
			return nil, err
		}
		r, err := s.client.authenticate(request, u.User, func(r *http.Request) (*response, error) {
			return s.client.roundTrip(via, r, limits)
		})
		if err == nil {
			r.url = u
		}
		if !errs.Has[spoilt](err) || retried {
			return r, err
		}
		s.client.logf("%s: %v; using a new connection for each request", Redact(u), err)
		s.client.learn(serverOf(u), func(known *lessons) { known.noKeepAlive = true })
		via.CloseIdleConnections()
	}
}

func (s *httpSource) newRequest(ctx context.Context, u *url.URL, method string, header []Param) (*http.Request, error) {
	if u.Hostname() == "" {
		return nil, permanentf("the URL names no host")
	}
	post, form := method == http.MethodPost || method == http.MethodPut, ""
	if post {
		form = encodeForm(s.request.Form)
	}
	r, err := http.NewRequestWithContext(ctx, method, "/", strings.NewReader(form))
	if err != nil {
		return nil, err
	}
	r.URL = &url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath, RawQuery: escapeQuery(u.RawQuery), ForceQuery: u.ForceQuery}
	if !strings.HasPrefix(u.Path, "/") {
		r.URL.Path, r.URL.RawPath = "/"+u.Path, "/"+u.RawPath
	}
	r.Header.Set("User-Agent", userAgent)
	if r.Close = s.client.recall(serverOf(u)).noKeepAlive; !r.Close {
		r.Header.Set("Connection", "keep-alive") // HTTP/1.0 servers need to be asked
	}
	for _, p := range s.freshness.header() {
		r.Header.Set(p.Name, p.Value)
	}
	if post {
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		// This is not sent. It lets net/http repeat the form on a new
		// connection if the server has just closed a kept one.
		r.Header["Idempotency-Key"] = nil
	}
	if sameServer(s.origin, u) {
		header = slices.Concat(header, s.request.Header)
	}
	given := http.Header{}
	for _, p := range header {
		given.Add(p.Name, p.Value)
	}
	maps.Copy(r.Header, given)
	return r, nil
}

// escapeQuery escapes what would end a request line, and leaves the rest as it
// was written, which a signed URL depends on.
func escapeQuery(s string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if c <= ' ' || c > '~' || c == '#' {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

func encodeForm(form []Param) string {
	var fields []string
	for _, p := range form {
		fields = append(fields, url.QueryEscape(p.Name)+"="+url.QueryEscape(p.Value))
	}
	return strings.Join(fields, "&")
}
