package tftp

import (
	"context"
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// A socket is a UDP socket with its family's names for the options in use.
type socket struct {
	*net.UDPConn
	family
}

type family struct {
	network             string
	level, mtu, recvErr int
	headers             int // bytes of IP and UDP header
}

func (r Request) family() family {
	if r.Server.Addr().Is4() {
		return family{"udp4", unix.IPPROTO_IP, unix.IP_MTU, unix.IP_RECVERR, 20 + 8}
	}
	return family{"udp6", unix.IPPROTO_IPV6, unix.IPV6_MTU, unix.IPV6_RECVERR, 40 + 8}
}

func (s socket) control(use func(fd int) error) error {
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}

// largestBlock returns the most that the route to the server carries in one
// packet. Connecting a UDP socket finds the route and sends nothing.
func (r Request) largestBlock(ctx context.Context) (int, error) {
	f := r.family()
	conn, err := (&net.Dialer{Control: r.Control}).DialContext(ctx, f.network, r.Server.String())
	if err != nil {
		return 0, err
	}
	var mtu int
	err = socket{conn.(*net.UDPConn), f}.control(func(fd int) (err error) {
		mtu, err = unix.GetsockoptInt(fd, f.level, f.mtu)
		return err
	})
	return min(max(mtu-f.headers-headerSize, defaultBlock), maxBlock), errors.Join(err, conn.Close())
}

func (r Request) listen(ctx context.Context) (socket, error) {
	f := r.family()
	conn, err := (&net.ListenConfig{Control: r.Control}).ListenPacket(ctx, f.network, ":0")
	if err != nil {
		return socket{}, err
	}
	return socket{conn.(*net.UDPConn), f}, nil
}

// hearRefusals sets whether ICMP errors fail a read, which tells at once that
// no server is there.
func (s socket) hearRefusals(on int) error {
	return s.control(func(fd int) error { return unix.SetsockoptInt(fd, s.level, s.recvErr, on) })
}

// fitWindow makes room for a whole window, or returns a smaller one that fits.
func (s socket) fitWindow(ask options) (window int, err error) {
	const mostRoom = 4 << 20
	cost := 2*ask.block + 1024 // the kernel charges for a packet's whole buffer
	want := min(ask.window*cost, mostRoom)
	err = s.control(func(fd int) error {
		if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, want) != nil {
			if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, want); err != nil {
				return err
			}
		}
		room, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
		window = max(min(ask.window, room/cost), 1)
		return err
	})
	return window, err
}
