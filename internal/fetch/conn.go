package fetch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/rawfd"
)

const (
	maxLine = 16 << 10
	// maxIdle is small, since a server keeps each connection for every node.
	maxIdle = 2
	// parallelWindow is the receive buffer of each parallel connection. Left to
	// the kernel, each grows as if it had the path to itself, and together they
	// only lengthen its queues.
	parallelWindow = 512 << 10
)

// A conn is a connection to a server or to the proxy.
type conn struct {
	socket
	key       string
	in        *bufio.Reader
	out       io.Writer
	encrypted bool
}

// A socket fails any read or write that makes no progress for its patience.
type socket struct {
	*net.TCPConn
	patience time.Duration
}

// A stallError is a silent server. It matches os.ErrDeadlineExceeded.
type stallError time.Duration

func (e stallError) Error() string {
	return fmt.Sprintf("the server was silent for %v", time.Duration(e))
}
func (stallError) Unwrap() error { return os.ErrDeadlineExceeded }

func (s *socket) arm() error { return s.SetDeadline(time.Now().Add(s.patience)) }

func (s *socket) Read(p []byte) (int, error) {
	if err := s.arm(); err != nil {
		return 0, err
	}
	n, err := s.TCPConn.Read(p)
	return n, s.explain(err)
}

func (s *socket) Write(p []byte) (int, error) {
	if err := s.arm(); err != nil {
		return 0, err
	}
	n, err := s.TCPConn.Write(p)
	return n, s.explain(err)
}

func (s *socket) explain(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return stallError(s.patience)
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err
	}
	return err
}

// hangUp closes the socket, which may have been closed to interrupt it.
func (s *socket) hangUp() error {
	if err := s.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// watch interrupts c when ctx ends. Its stop reports whether c was spared.
func (t *transfer) watch(ctx context.Context, c *conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		if err := c.hangUp(); err != nil {
			t.logf("closing a connection: %v", err)
		}
	})
}

// A pool keeps connections alive between requests.
type pool struct {
	mu   sync.Mutex
	idle []*conn
}

func (p *pool) take(key string) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.idle) {
		if c.key == key {
			p.idle = slices.Delete(p.idle, i, i+1)
			return c
		}
	}
	return nil
}

func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
}

// trim closes all but the newest connections.
func (p *pool) trim(keep int) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; len(p.idle) > keep; p.idle = p.idle[1:] {
		err = errors.Join(err, p.idle[0].hangUp())
	}
	return err
}

func portOf(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

// serverOf names what u's requests may share connections and credentials with.
func serverOf(u *url.URL) string { return u.Scheme + "://" + net.JoinHostPort(u.Hostname(), portOf(u)) }

// routeTo names what a kept connection must agree in to serve u.
func (c *Client) routeTo(u *url.URL) string {
	return fmt.Sprint(serverOf(u), " ", c.Interface, " ", c.Proxy)
}

func (t *transfer) connect(ctx context.Context, u *url.URL, parallel bool) (*conn, error) {
	next := cmp.Or(t.Proxy, u)
	if t.Proxy != nil && t.Proxy.Scheme != "http" {
		return nil, finalf("the proxy %s is not an http: URL", Redact(t.Proxy))
	}
	tcp, err := t.dial(ctx, next, parallel)
	if err != nil && t.Proxy != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	} else if err != nil {
		return nil, err
	}
	c := &conn{socket: socket{tcp, t.patience()}, key: t.routeTo(u)}
	c.in, c.out = bufio.NewReaderSize(&c.socket, maxLine), &c.socket
	if u.Scheme == "https" {
		defer t.watch(ctx, c)()
		if err := t.encrypt(ctx, c, u); err != nil {
			return nil, errors.Join(err, c.hangUp())
		}
	}
	return c, nil
}

func (t *transfer) dial(ctx context.Context, u *url.URL, parallel bool) (*net.TCPConn, error) {
	servers, err := t.addresses(ctx, u.Hostname(), portOf(u))
	dialer := net.Dialer{Control: t.bind, Timeout: t.tuned().stall, KeepAlive: -1}
	if parallel {
		dialer.Control = func(network, address string, raw syscall.RawConn) error {
			return errors.Join(t.bind(network, address, raw), fixWindow(raw))
		}
	}
	for _, server := range servers {
		c, failure := dialer.DialContext(ctx, "tcp", server.String())
		if failure == nil {
			return c.(*net.TCPConn), nil
		}
		if timeout, ok := errors.AsType[net.Error](failure); ok && timeout.Timeout() {
			failure = fmt.Errorf("%v: no answer in %v", server, dialer.Timeout)
		}
		err = errors.Join(err, plainly(server, failure))
	}
	return nil, err
}

// fixWindow must come before the handshake. It takes root, and others keep the
// kernel's choice.
func fixWindow(raw syscall.RawConn) error {
	err := rawfd.Control(raw, func(fd int) error {
		return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, parallelWindow)
	})
	if errors.Is(err, unix.EPERM) {
		return nil
	}
	return err
}
