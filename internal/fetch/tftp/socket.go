package tftp

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
)

// A socket is a UDP socket outside Go's poller, which would wake a thread for
// every packet. That costs more than receiving it.
type socket struct {
	fd int
	family
	server, from unix.Sockaddr // where requests go, and who last answered
	connected    bool
}

type family struct {
	network             string
	level, mtu, recvErr int
	headers             int // bytes of IP and UDP header
}

func familyOf(server netip.AddrPort) family {
	if server.Addr().Is4() {
		return family{"udp4", unix.IPPROTO_IP, unix.IP_MTU, unix.IP_RECVERR, 20 + 8}
	}
	return family{"udp6", unix.IPPROTO_IPV6, unix.IPV6_MTU, unix.IPV6_RECVERR, 40 + 8}
}

// route returns the server's address, and the MTU of the way there. Connecting a
// UDP socket finds the route and sends nothing.
func (r Request) route(ctx context.Context) (server unix.Sockaddr, mtu int, err error) {
	f := familyOf(r.Server)
	conn, err := (&net.Dialer{Control: r.Control}).DialContext(ctx, f.network, r.Server.String())
	if err != nil {
		return nil, 0, err
	}
	err = rawfd.Use(conn.(syscall.Conn), func(fd int) (err error) {
		if server, err = unix.Getpeername(fd); err == nil {
			mtu, err = unix.GetsockoptInt(fd, f.level, f.mtu)
		}
		return err
	})
	return server, mtu, errors.Join(err, conn.Close())
}

func (r Request) open(ctx context.Context) (*socket, error) {
	s := &socket{family: familyOf(r.Server), server: r.address}
	conn, err := (&net.ListenConfig{Control: r.Control}).ListenPacket(ctx, s.network, ":0")
	if err != nil {
		return nil, err
	}
	err = rawfd.Use(conn.(syscall.Conn), func(fd int) error {
		// ICMP errors then tell at once that no server is there.
		if err := unix.SetsockoptInt(fd, s.level, s.recvErr, 1); err != nil {
			return err
		}
		s.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	return s, errors.Join(err, conn.Close())
}

func (s *socket) close() error { return unix.Close(s.fd) }

// connect accepts packets only from the port that last answered. A repeated
// request may have started a second transfer, from another port.
func (s *socket) connect() error {
	s.connected = true
	err := errors.Join(unix.Connect(s.fd, s.from), unix.SetsockoptInt(s.fd, s.level, s.recvErr, 0))
	for err == nil {
		_, err = unix.Read(s.fd, make([]byte, 1))
	}
	if errors.Is(err, unix.EAGAIN) {
		return nil
	}
	return os.NewSyscallError("connect", err)
}

func (s *socket) send(packet []byte) (err error) {
	if s.connected {
		_, err = unix.Write(s.fd, packet)
	} else {
		err = unix.Sendto(s.fd, packet, 0, s.server)
	}
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ENOBUFS) || s.connected && errors.Is(err, unix.EPERM) {
		return nil // a full queue or a packet filter, which is a loss like any other
	}
	return os.NewSyscallError("send", err)
}

// read returns the next packet's length. If many are due, it lets a few gather
// rather than wait for the first.
func (s *socket) read(ctx context.Context, buf []byte, deadline time.Time, manyDue bool) (n int, err error) {
	const (
		gather = 20 * time.Microsecond
		glance = 50 * time.Millisecond // between looks at ctx
	)
	for ; ; manyDue = false {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		left := time.Until(deadline)
		if left <= 0 {
			return 0, os.ErrDeadlineExceeded
		}
		if s.connected {
			n, err = unix.Read(s.fd, buf)
		} else {
			n, s.from, err = unix.Recvfrom(s.fd, buf, 0)
		}
		if !errors.Is(err, unix.EAGAIN) {
			return n, os.NewSyscallError("receive", err)
		}
		watched, wait := []unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN}}, min(left, glance)
		if manyDue {
			watched, wait = nil, gather
		}
		if _, err := unix.Ppoll(watched, new(unix.NsecToTimespec(int64(wait))), nil); err != nil && !errors.Is(err, unix.EINTR) {
			return 0, os.NewSyscallError("poll", err)
		}
	}
}

// fitWindow makes room for a whole window, or returns a smaller one that fits.
func (s *socket) fitWindow(ask options) (window int, err error) {
	const mostRoom = 4 << 20
	cost := 2*ask.block + 1024 // the kernel charges for a packet's whole buffer
	want := min(ask.window*cost, mostRoom)
	if unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, want) != nil {
		if err := unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, want); err != nil {
			return 0, err
		}
	}
	room, err := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	return max(min(ask.window, room/cost), 1), err
}
