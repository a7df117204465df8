package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/linux/rawfd"
	"github.com/ibboot/ibboot/internal/retry"
)

const (
	maxHeaders = 64 << 10
	// maxIdle is small, since a server keeps each connection for every node.
	maxIdle = 2
	// parallelWindow is the receive buffer of each parallel connection. Left to
	// the kernel, each grows as if it had the path to itself, and together they
	// only lengthen its queues.
	parallelWindow = 512 << 10
)

// A route is the settings that a kept connection was made under.
type route struct {
	device netif.Interface
	trust  *trust.Policy
}

// transport returns the transport that all downloads share.
func (c *Client) transport() *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := (route{c.Interface, c.Trust}); c.kept == nil || c.keptRoute != now {
		if c.kept != nil {
			c.kept.CloseIdleConnections()
		}
		c.kept, c.keptRoute = c.newTransport(netip.AddrPort{}), now
	}
	return c.kept
}

// A Pool holds the connections for the parallel ranges of one file.
type Pool struct{ transport *http.Transport }

// NewPool returns a Pool whose connections all go to one address.
func (c *Client) NewPool(server netip.AddrPort) *Pool { return &Pool{c.newTransport(server)} }

// Close ends the connections.
func (p *Pool) Close() { p.transport.CloseIdleConnections() }

// newTransport returns a transport for first requests, or else, given a server,
// for the parallel ranges of one file. Those must all come from that address.
func (c *Client) newTransport(parallelTo netip.AddrPort) *http.Transport {
	idle, dial := maxIdle, c.dial
	if parallelTo.IsValid() {
		idle = c.Limits().Connections
		dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return c.connect(ctx, parallelTo, fixWindow) }
	}
	return &http.Transport{
		DialContext: dial,

		Proxy:              func(*http.Request) (*url.URL, error) { return c.Proxy, nil },
		ProxyConnectHeader: http.Header{"User-Agent": {userAgent}},
		OnProxyConnectResponse: func(_ context.Context, _ *url.URL, _ *http.Request, r *http.Response) error {
			if r.StatusCode != http.StatusOK {
				return fmt.Errorf("proxy: %w", (&Response{Response: r}).Err())
			}
			return nil
		},

		TLSClientConfig: &tls.Config{RootCAs: c.Trust.Roots(), Time: c.now},
		// net/http lets a handshake outlive the request that timed out on it.
		TLSHandshakeTimeout: c.Limits().Stall << timing.StallDoublings,

		DisableCompression:     true,
		MaxIdleConns:           idle,
		MaxIdleConnsPerHost:    idle,
		MaxResponseHeaderBytes: maxHeaders,
	}
}

// dial tries each of a host's addresses in turn. It begins with the one that
// answered last, since a file can be resumed only there.
func (c *Client) dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, retry.Permanent(err)
	}
	servers, err := c.Addresses(ctx, host, port)
	if i := slices.Index(servers, c.servers.Get(address).address); i > 0 {
		servers[0], servers[i] = servers[i], servers[0]
	}
	for _, server := range servers {
		conn, failure := c.connect(ctx, server, func(syscall.RawConn) error { return nil })
		if failure == nil {
			c.servers.Update(address, func(known *serverState) { known.address = server })
			return conn, nil
		}
		err = errors.Join(err, failure)
	}
	return nil, err
}

// connect opens a connection, whose socket prepare may set options on first.
func (c *Client) connect(ctx context.Context, server netip.AddrPort, prepare func(syscall.RawConn) error) (net.Conn, error) {
	s := &socket{server: server, segment: c.servers.Get(server.Addr().String()).segment}
	dialer := net.Dialer{Timeout: c.Limits().Stall, KeepAliveConfig: keepAlive}
	dialer.Control = func(network, address string, raw syscall.RawConn) error {
		return errors.Join(c.Interface.Bind(network, address, raw), prepare(raw), limitSegment(raw, s.segment))
	}
	var err error
	if c.Network != nil {
		s.Conn, err = c.Network.Connect(ctx, server)
	} else {
		s.Conn, err = dialer.DialContext(ctx, "tcp", server.String())
	}
	switch timeout, ok := errors.AsType[net.Error](err); {
	case ok && timeout.Timeout():
		return nil, UnreachableError{fmt.Errorf("%v: no answer in %v", server, dialer.Timeout)}
	case errors.Is(err, unix.EHOSTUNREACH) || errors.Is(err, unix.ENETUNREACH):
		return nil, UnreachableError{WithAddress(server, err)}
	case err != nil:
		return nil, WithAddress(server, err)
	}
	// A proxy's tunnel and the TLS handshake are timed from here.
	ctx.Value(exchangeKey{}).(*exchange).silence.beginHandshake(s)
	return s, nil
}

// limitSegment asks the server for TCP segments of at most size, unless zero.
func limitSegment(raw syscall.RawConn, size int) error {
	if size == 0 {
		return nil
	}
	return rawfd.Control(raw, func(fd int) error { return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_MAXSEG, size) })
}

// fixWindow sets the receive buffer, which must be done before connecting. Only
// root may; other users keep the kernel's choice.
func fixWindow(raw syscall.RawConn) error {
	err := rawfd.Control(raw, func(fd int) error {
		return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, parallelWindow)
	})
	if errors.Is(err, unix.EPERM) {
		return nil
	}
	return err
}
