package fetch

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
)

const (
	// userAgent starts as iPXE's does, because servers choose what to send by it.
	userAgent    = "iPXE/1.21.1+ (ibboot)"
	maxRedirects = 10
)

// A call is one HTTP request.
type call struct {
	url    *url.URL
	post   bool
	header []Param
	// parallel is for a range that runs beside others.
	parallel bool
}

// A response is the answer to a call. It must be closed.
type response struct {
	*head
	body
	conn   *conn
	pool   *pool
	spared func() bool
}

// Close keeps the connection for another request, if the body is at its end.
func (r *response) Close() error {
	if r.spared() && r.keepAlive && r.ended() && r.conn.in.Buffered() == 0 {
		r.pool.put(r.conn)
		return nil
	}
	return r.conn.hangUp()
}

// skip closes a response whose body is of no use. A short one that is already
// here is read, to keep the connection.
func (r *response) skip() error {
	if r.length > 0 && r.left <= int64(r.conn.in.Buffered()) {
		if _, err := io.Copy(io.Discard, &r.body); err != nil {
			return errors.Join(err, r.Close())
		}
	}
	return r.Close()
}

// follow asks the source, and then wherever it redirects.
func (t *transfer) follow(ctx context.Context, extra []Param) (*response, error) {
	u, post := t.source, t.request.posts()
	t.secure = true
	for range maxRedirects + 1 {
		t.reached, t.secure = u, t.secure && u.Scheme == "https"
		r, err := t.do(ctx, call{url: u, post: post, header: extra})
		if err != nil && u != t.source {
			return nil, fmt.Errorf("redirected to %s: %w", Redact(u), err)
		}
		if err != nil || !slices.Contains([]int{301, 302, 303, 307, 308}, r.status) {
			return r, err
		}
		if err := r.skip(); err != nil {
			return nil, err
		}
		if u, err = redirect(u, r.fields["location"]); err != nil {
			return nil, err
		}
		post = post && r.status >= 307
	}
	return nil, finalf("more than %d redirects, the last to %s", maxRedirects, Redact(u))
}

func redirect(from *url.URL, location string) (*url.URL, error) {
	to, err := from.Parse(location)
	switch {
	case err != nil || location == "":
		return nil, finalf("the server redirects, but to no valid URL")
	case to.Scheme != "http" && to.Scheme != "https":
		return nil, finalf("the server redirects to %s, and only http and https are followed", Redact(to))
	case to.User == nil && sameServer(from, to):
		to.User = from.User
	}
	to.Fragment, to.RawFragment = "", ""
	return to, nil
}

// sameServer reports whether what was meant for one URL may go to the other.
func sameServer(from, to *url.URL) bool {
	upgrade := from.Scheme == "http" && to.Scheme == "https" && from.Port() == "" && to.Port() == ""
	return strings.EqualFold(serverOf(from), serverOf(to)) || upgrade && strings.EqualFold(from.Host, to.Host)
}

func (t *transfer) do(ctx context.Context, c call) (*response, error) {
	request, err := t.encode(c)
	if err != nil {
		return nil, err
	}
	if kept := t.pool.take(t.routeTo(c.url)); kept != nil {
		// The server may have closed it meanwhile, which is nobody's fault.
		if r, err := t.exchange(ctx, kept, request); err == nil || !mayPass(err) || errors.Is(err, os.ErrDeadlineExceeded) {
			return r, err
		}
	}
	fresh, err := t.connect(ctx, c.url, c.parallel)
	if err != nil {
		return nil, err
	}
	return t.exchange(ctx, fresh, request)
}

func (t *transfer) exchange(ctx context.Context, c *conn, request string) (*response, error) {
	c.patience = t.patience()
	r := &response{conn: c, pool: &t.pool, spared: t.watch(ctx, c)}
	_, err := io.WriteString(c.out, request)
	if err == nil {
		r.head, err = readHead(c.in)
	}
	if err != nil {
		r.spared()
		return nil, errors.Join(err, c.hangUp())
	}
	r.body = newBody(c.in, r.head)
	return r, nil
}

func (t *transfer) encode(c call) (string, error) {
	if c.url.Hostname() == "" {
		return "", finalf("the URL names no host")
	}
	host := c.url.Host
	if before, zone, ok := strings.Cut(host, "%"); ok && strings.Contains(zone, "]") {
		host = before + zone[strings.Index(zone, "]"):] // a zone means nothing to the server
	}
	method, target, form := "GET", c.url.RequestURI(), ""
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
	header := slices.Clone(c.header)
	if sameServer(t.origin, c.url) {
		header = append(header, t.request.Header...)
	}
	add := func(name, value string) {
		if !slices.ContainsFunc(header, func(p Param) bool { return strings.EqualFold(p.Name, name) }) {
			header = append(header, Param{name, value})
		}
	}
	add("User-Agent", userAgent)
	add("Connection", "keep-alive")
	if c.post {
		method, form = "POST", encodeForm(t.request.Form)
		add("Content-Type", "application/x-www-form-urlencoded")
		header = append(header, Param{"Content-Length", fmt.Sprint(len(form))})
	}
	fields := basicAuth("Authorization", c.url.User)
	if t.Proxy != nil && c.url.Scheme == "http" {
		target = "http://" + host + target
		fields += basicAuth("Proxy-Authorization", t.Proxy.User)
	}
	for _, p := range header {
		badName := p.Name == "" || strings.ContainsFunc(p.Name, func(r rune) bool { return r <= ' ' || r > '~' || r == ':' })
		if badName || strings.ContainsAny(p.Value, "\r\n\x00") {
			return "", finalf("the header %.40q has a character that HTTP does not allow", p.Name)
		}
		fields += p.Name + ": " + p.Value + "\r\n"
	}
	return fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s\r\n%s\r\n%s", method, escapeTarget(target), escapeTarget(host), fields, form), nil
}

// escapeTarget escapes what would end a request line, and leaves the rest as it
// was written, which a signed URL depends on.
func escapeTarget(s string) string {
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

func basicAuth(field string, user *url.Userinfo) string {
	if user == nil {
		return ""
	}
	password, _ := user.Password()
	return field + ": Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
}
