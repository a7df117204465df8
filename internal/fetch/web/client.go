// Package web makes one HTTP exchange: it looks up a name, connects, logs in,
// follows redirects, and notices silence and caches. It never tries again; its
// errors say whether that could help, as package retry marks them.
package web

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
)

// A Client reaches servers. The zero value works, with the host's routes,
// resolver and CAs. Several requests may run at once. Fields may change only
// while none is running.
type Client struct {
	// Interface, if set, is the only one that traffic leaves by.
	Interface netif.Interface
	// DNS, if set, replaces the host's name servers, and Search its domains.
	DNS    []netip.Addr
	Search []string
	// Proxy is an http: URL that all requests go through.
	Proxy *url.URL
	// Trust holds the site's CA and keys.
	Trust *trust.Policy
	// Now is the clock that certificates are checked by. Nil means time.Now. A
	// failure on dates is a *trust.DateError.
	Now func() time.Time
	// Log may be nil.
	Log report.Logger
	// Timing, if set, replaces timing.Standard.
	Timing *timing.Table
	// Network, if set, replaces the machine's.
	Network Network

	servers    ServerStates[serverState]
	challenges sync.Map // the latest *challenge of each server

	mu        sync.Mutex
	kept      *http.Transport // holds the connections that are kept alive
	keptRoute route
}

// A Network finds servers and connects to them.
type Network interface {
	Lookup(host string) []netip.Addr
	Connect(ctx context.Context, server netip.AddrPort) (net.Conn, error)
}

// A serverState is what is known of one server, by its name and port, or of the
// path to it, by its address.
type serverState struct {
	address     netip.AddrPort // the one of its addresses that last answered
	noKeepAlive bool           // one of its kept connections went stale
	segment     int            // the TCP segment size to ask for, if not zero
}

// Close ends the connections that were kept alive, so that the servers do not
// hold them for a node that has gone. The Client may be used again.
func (c *Client) Close() error {
	c.transport().CloseIdleConnections()
	return nil
}

// Limits returns the figures that c goes by.
func (c *Client) Limits() *timing.Table { return cmp.Or(c.Timing, &timing.Standard) }

// Logger returns Log, or else one that drops every line.
func (c *Client) Logger() report.Logger {
	if c.Log == nil {
		return report.Lines(nil)
	}
	return c.Log
}

func (c *Client) now() time.Time {
	if c.Now != nil {
		return c.Now()
	}
	return time.Now()
}

func advise(err error, next string) error { return report.Advise(err, report.FetchFailed, next) }
