package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/linux/rawfd"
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
		c.kept, c.keptRoute = c.newTransport(false), now
	}
	return c.kept
}

// newTransport returns a transport for first requests, or else for the
// parallel ranges of one file.
func (c *Client) newTransport(parallel bool) *http.Transport {
	idle := maxIdle
	if parallel {
		idle = c.tuned().connections
	}
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) { return c.dial(ctx, address, parallel) },

		Proxy:              func(*http.Request) (*url.URL, error) { return c.Proxy, nil },
		ProxyConnectHeader: http.Header{"User-Agent": {userAgent}},
		OnProxyConnectResponse: func(_ context.Context, _ *url.URL, _ *http.Request, r *http.Response) error {
			if r.StatusCode != http.StatusOK {
				return fmt.Errorf("proxy: %w", (&response{Response: r}).statusError())
			}
			return nil
		},

		TLSClientConfig: &tls.Config{RootCAs: c.Trust.Roots(), Time: c.now},
		// net/http lets a handshake outlive the request that timed out on it.
		TLSHandshakeTimeout: c.tuned().stall << maxDoublings,

		DisableCompression:     true,
		MaxIdleConns:           idle,
		MaxIdleConnsPerHost:    idle,
		MaxResponseHeaderBytes: maxHeaders,
	}
}

// dial tries each of a host's addresses in turn.
func (c *Client) dial(ctx context.Context, address string, parallel bool) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, permanent{err}
	}
	servers, err := c.addresses(ctx, host, port)
	dialer := net.Dialer{Control: c.Interface.Bind, Timeout: c.tuned().stall, KeepAlive: -1}
	if parallel {
		dialer.Control = func(network, address string, raw syscall.RawConn) error {
			return errors.Join(c.Interface.Bind(network, address, raw), fixWindow(raw))
		}
	}
	for _, server := range servers {
		conn, failure := dialer.DialContext(ctx, "tcp", server.String())
		if failure == nil {
			// A proxy's tunnel and the TLS handshake are timed from here.
			ctx.Value(exchangeKey{}).(*exchange).startTimer()
			return &socket{Conn: conn}, nil
		}
		if timeout, ok := errors.AsType[net.Error](failure); ok && timeout.Timeout() {
			failure = fmt.Errorf("%v: no answer in %v", server, dialer.Timeout)
		}
		err = errors.Join(err, withAddress(server, failure))
	}
	return nil, err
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
