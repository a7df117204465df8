// Package fetch turns a URL into a complete, verified, read-only file, by HTTP,
// HTTPS or TFTP, and keeps trying through temporary faults.
//
// A download (download.go) retries over the locations of a file: its mirrors
// (mirror.go) and its own URL. In each attempt (attempt.go), a source for the
// scheme (source.go) fills the content (content.go) while that is hashed. Parts
// are joined only within one version (version.go). A verifier (verify.go) then
// checks the digest and the signature. A slow server's file may come from other
// nodes instead (swarm.go).
package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
)

// MaxConfig is the size limit of a script or config.
const MaxConfig = 1 << 20

// DefaultAnswerTimeout is how long a server may take to build an answer.
const DefaultAnswerTimeout = 5 * time.Minute

// A Client fetches files. The zero value works, with the host's routes,
// resolver and CAs. Several downloads may run at once. Fields may change only
// while none is running.
type Client struct {
	// Trust holds the site's CA and keys. With keys, Get verifies every file.
	Trust *trust.Policy
	// Files allows file: URLs.
	Files bool

	// Interface, if set, is the only one that traffic leaves by.
	Interface netif.Interface
	// DNS, if set, replaces the host's name servers, and Search its domains.
	DNS    []netip.Addr
	Search []string
	// Proxy is an http: URL that all HTTP and HTTPS requests go through.
	Proxy *url.URL
	// Mirrors are base URLs that hold the same paths as the hosts named in
	// BootServers. Each node prefers one, and falls back on the others and then
	// on the boot server. Scripts, configs, forms and URLs with a query are not
	// mirrored.
	Mirrors     []*url.URL
	BootServers []string
	// Swarm, if set, shares large files with other nodes while their server is slow.
	Swarm *Swarm
	// AnswerTimeout is how long a server that has accepted a request may take to
	// answer it. Zero means DefaultAnswerTimeout.
	AnswerTimeout time.Duration
	// Memory, if set, keeps what is learnt about servers beyond this Client.
	Memory *Memory

	// Seed tells this node from the others, for jitter and its choice of mirror.
	Seed retry.Seed
	// Now is the clock that certificates are checked by. Nil means time.Now. A
	// failure on dates comes back at once, as a *trust.DateError.
	Now func() time.Time
	// CheckSize may refuse a file by its announced size, before its download.
	CheckSize func(size int64) error
	// Retrying is called with each error that will be retried. Nil means Logf.
	Retrying func(fault *Error, wait time.Duration)
	Logf     func(format string, args ...any)

	tuning     *tuning
	ownMemory  Memory
	challenges sync.Map // the latest *challenge of each server

	mu        sync.Mutex
	kept      *http.Transport // holds the connections that are kept alive
	keptRoute route
}

// A Request says how a URL is asked for.
type Request struct {
	// Config is for a script or config: at most MaxConfig, and never from a
	// mirror or a cache.
	Config bool
	// BootFile is for a file that may be a config, and is one if it is text.
	BootFile bool
	// Method is GET, HEAD, POST or PUT. Empty means POST if there is a Form, and
	// otherwise GET. HEAD brings an empty file, which needs no signature. Other
	// protocols than HTTP ignore it.
	Method string
	// Form is the body of a POST or PUT.
	Form []Param
	// Header is added to requests for the URL's own host.
	Header []Param
	// SHA256 computes the file's digest during the download, so that
	// File.SHA256 does not have to read it again.
	SHA256 bool
	// Timeout, unless zero, is exactly how long the download may make no
	// progress. It replaces GiveUp and the Client's AnswerTimeout.
	Timeout time.Duration
	// GiveUp is called between attempts, with the time since the download last
	// got further than before, and how far that was. Nil means never give up.
	GiveUp func(idle time.Duration, received int64) bool
}

// A Param is a form parameter or a header.
type Param struct{ Name, Value string }

func (r Request) method() string {
	if len(r.Form) > 0 {
		return cmp.Or(r.Method, http.MethodPost)
	}
	return cmp.Or(r.Method, http.MethodGet)
}

// posts reports whether the request is for the origin alone: anything but a GET.
func (r Request) posts() bool { return r.method() != http.MethodGet }

// tuning holds the figures that tests scale down.
type tuning struct {
	threshold              int64 // the largest file that takes one request
	connections            int
	stall                  time.Duration
	firstWait, longestWait time.Duration
	firstReport            time.Duration
	slowRate               float64 // bytes a second, below which another server is tried
	swarmSize              int64   // the smallest file that is shared
	dnsPort                uint16
	// lookup and connect, if set, replace the network.
	lookup  func(host string) []netip.Addr
	connect func(ctx context.Context, server netip.AddrPort) (net.Conn, error)
}

var standard = tuning{
	threshold:   8 * payload.HugePage,
	connections: 16,
	stall:       10 * time.Second,
	firstWait:   500 * time.Millisecond,
	longestWait: 20 * time.Second,
	firstReport: 2 * time.Second,
	slowRate:    4 << 20,
	swarmSize:   swarm.MinSize,
	dnsPort:     53,
}

// Get returns the file at u. A fragment "#sha256=HEX" gives its digest. With
// keys in Trust, its signature must lie at u's path plus ".minisig". Every
// failure is an *Error.
//
// A file from the swarm is seeded until it is closed. Close then waits a moment
// for the nodes that still need it, unless ctx has ended.
func (c *Client) Get(ctx context.Context, u *url.URL, r Request) (*payload.File, error) {
	start := time.Now()
	digest, err := digestIn(u.Fragment)
	if err != nil {
		return nil, &Error{Redact(u), err}
	}
	d := &download{client: c, request: r, origin: originOf(u), digest: digest, signed: c.Trust.Locked(), checkSize: c.CheckSize}
	if r.Method == http.MethodHead && strings.HasPrefix(d.origin.Scheme, "http") {
		d.signed = false
	}
	f, err := d.run(ctx)
	if err == nil {
		c.logf("%s: %s%s", Redact(u), summary(f.Size(), time.Since(start)), d.provenance)
	}
	return f, err
}

func originOf(u *url.URL) *url.URL {
	origin := *u
	origin.Scheme, origin.Fragment, origin.RawFragment = strings.ToLower(u.Scheme), "", ""
	return &origin
}

// Peek returns the first n bytes at u, or all if there are fewer. They are not
// verified, and are good only for telling what kind of file it is.
func (c *Client) Peek(ctx context.Context, u *url.URL, n int, r Request) ([]byte, error) {
	r.Config = true // so that no mirror is asked
	f, err := (&download{client: c, request: r, origin: originOf(u), peek: int64(max(n, 1))}).run(ctx)
	if err != nil {
		return nil, err
	}
	head, err := io.ReadAll(io.LimitReader(f.Reader(), int64(n)))
	return head, errors.Join(err, f.Close())
}

// Close ends the connections that were kept alive, so that the servers do not
// hold them for a node that has gone. The Client may be used again.
func (c *Client) Close() error {
	c.transport().CloseIdleConnections()
	return nil
}

func (c *Client) tuned() *tuning {
	if c.tuning != nil {
		return c.tuning
	}
	return &standard
}

func (c *Client) now() time.Time {
	if c.Now != nil {
		return c.Now()
	}
	return time.Now()
}

func (c *Client) logf(format string, args ...any) {
	if c.Logf != nil {
		c.Logf(format, args...)
	}
}
