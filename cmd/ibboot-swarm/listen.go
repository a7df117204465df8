package main

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ibboot/ibboot/internal/retry"
)

func listen(ctx context.Context, address string, control func(_, _ string, raw syscall.RawConn) error) (net.Listener, error) {
	cfg := net.ListenConfig{Control: control, KeepAliveConfig: keepAlive}
	cfg.SetMultipathTCP(false) // it could use other interfaces, and lacks options that are needed
	return cfg.Listen(ctx, "tcp", address)
}

// A countedConn counts against its listener's limit until it is closed.
type countedConn struct {
	*net.TCPConn
	release func()
}

func (c *countedConn) Close() error {
	defer c.release()
	return c.TCPConn.Close()
}

// acceptAll has route judge each connection, until l is closed or ctx ends. That
// returns the queue for the connection, or nil to close it. At most limit are open.
func acceptAll(ctx context.Context, l net.Listener, limit int64, route func(*countedConn) (net.Conn, *connQueue), warn func(error)) {
	backoff, open := retry.New(0, 10*time.Millisecond, time.Second), semaphore.NewWeighted(limit)
	for open.Acquire(ctx, 1) == nil {
		release := sync.OnceFunc(func() { open.Release(1) })
		accepted, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // as when there is no descriptor left
			release()
			if warn(err); backoff.Wait(ctx) != nil {
				return
			}
			continue
		}
		backoff.Reset()
		go func() {
			counted := &countedConn{accepted.(*net.TCPConn), release}
			if conn, queue := route(counted); queue == nil || !queue.put(conn) {
				if err := counted.Close(); err != nil && !errors.Is(err, net.ErrClosed) {
					warn(err)
				}
			}
		}()
	}
}

// A connQueue is a net.Listener of connections that have been accepted already.
type connQueue struct {
	addr    net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newConnQueue(addr net.Addr) *connQueue {
	return &connQueue{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *connQueue) put(conn net.Conn) (taken bool) {
	select {
	case q.conns <- conn:
		return true
	case <-q.closed:
		return false
	}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Addr() net.Addr { return q.addr }

func (q *connQueue) Close() error {
	q.closing.Do(func() { close(q.closed) })
	return nil
}

// addrPort returns a TCP address in the form that trackers use.
func addrPort(addr net.Addr) netip.AddrPort {
	a := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
}
