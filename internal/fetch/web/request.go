package web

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
	"github.com/ibboot/ibboot/internal/retry"
)

const (
	// userAgent starts as iPXE's does, because servers choose what to send by it.
	userAgent    = "iPXE/1.21.1+ (ibboot)"
	maxRedirects = 10
)

// A Request says what to ask for, and how.
type Request struct {
	URL    *url.URL
	Method string
	Form   []Param // the body of a POST or PUT
	// Header goes only to the URL's own server, and Range to every one.
	Header, Range []Param
	Freshness     Freshness
	Timeouts      Timeouts
	// Pool, if set, holds the connection. The request must not be redirected then.
	Pool *Pool
}

// A Param is a form parameter or a header.
type Param struct{ Name, Value string }

func (r Request) hasBody() bool { return r.Method == http.MethodPost || r.Method == http.MethodPut }

// At returns r for another URL, without what only its own server may see.
func (r Request) At(u *url.URL) Request {
	if !sameServer(r.URL, u) {
		r.Header = nil
	}
	r.URL = u
	return r
}

// Follow sends a request, and follows its redirects. The response must be closed.
// http.Client is not used for this: its errors quote whole URLs, and it passes
// a script's headers on to other servers.
func (c *Client) Follow(ctx context.Context, first Request) (*Response, error) {
	u, secure, cached := first.URL, true, false
	for hops := range maxRedirects + 1 {
		r, err := c.Send(ctx, first.At(u))
		if err != nil && hops > 0 {
			err = redirectedTo(u, err)
		}
		if err != nil {
			return nil, err
		}
		secure, cached = secure && r.HTTPS, cached || r.Cached
		if !slices.Contains([]int{301, 302, 303, 307, 308}, r.StatusCode) {
			r.HTTPS, r.Cached, r.redirected = secure, cached, hops > 0
			return r, nil
		}
		if err := r.Skip(); err != nil {
			return nil, err
		}
		if u, err = redirect(u, r.Header.Get("Location")); err != nil {
			return nil, err
		}
		if first.hasBody() && r.StatusCode < http.StatusTemporaryRedirect {
			first.Method = http.MethodGet
		}
	}
	return nil, retry.Permanentf("more than %d redirects, the last to %s", maxRedirects, Redact(u))
}

func redirectedTo(u *url.URL, err error) error {
	return fmt.Errorf("redirected to %s: %w", Redact(u), err)
}

func redirect(from *url.URL, location string) (*url.URL, error) {
	to, err := from.Parse(location)
	switch {
	case err != nil || location == "":
		return nil, retry.Permanentf("the server redirects, but to no valid URL")
	case to.Scheme != "http" && to.Scheme != "https":
		return nil, retry.Permanentf("the server redirects to %s, and only http and https are followed", Redact(to))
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

// Send makes a request, and follows no redirect. The response must be closed.
func (c *Client) Send(ctx context.Context, asked Request) (*Response, error) {
	request, err := c.newRequest(ctx, asked)
	if err != nil {
		return nil, err
	}
	via := c.transport()
	if asked.Pool != nil {
		via = asked.Pool.transport
	}
	r, err := c.authenticate(request, asked.URL.User, func(r *http.Request) (*Response, error) {
		return c.roundTrip(via, r, asked.Timeouts)
	})
	if errs.Has[staleConn](err) {
		c.servers.Update(serverOf(asked.URL), func(known *serverState) { known.noKeepAlive = true })
		via.CloseIdleConnections()
		return nil, retry.AtOnce(fmt.Errorf("%w; using a new connection for each request", err))
	}
	if err != nil {
		return nil, err
	}
	r.URL, r.HTTPS, r.Cached = asked.URL, asked.URL.Scheme == "https", c.mayBeCached(asked, r)
	return r, nil
}

func (c *Client) newRequest(ctx context.Context, asked Request) (*http.Request, error) {
	u, form := asked.URL, ""
	if u.Hostname() == "" {
		return nil, retry.Permanentf("the URL names no host")
	}
	if asked.hasBody() {
		form = encodeForm(asked.Form)
	}
	r, err := http.NewRequestWithContext(ctx, asked.Method, "/", strings.NewReader(form))
	if err != nil {
		return nil, err
	}
	r.URL = &url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath, RawQuery: escapeQuery(u.RawQuery), ForceQuery: u.ForceQuery}
	if !strings.HasPrefix(u.Path, "/") {
		r.URL.Path, r.URL.RawPath = "/"+u.Path, "/"+u.RawPath
	}
	r.Header.Set("User-Agent", userAgent)
	if r.Close = c.servers.Get(serverOf(u)).noKeepAlive; !r.Close {
		r.Header.Set("Connection", "keep-alive") // HTTP/1.0 servers need to be asked
	}
	asked.Freshness.demand(r.Header)
	if asked.hasBody() {
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		// This is not sent. It lets net/http repeat the form on a new
		// connection if the server has just closed a kept one.
		r.Header["Idempotency-Key"] = nil
	}
	given := http.Header{}
	for _, p := range slices.Concat(asked.Range, asked.Header) {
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
