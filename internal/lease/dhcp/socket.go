package dhcp

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
)

const udpHeader = 8

// An endpoint is the local end of one transaction.
type endpoint struct {
	device string
	ipv6   bool
	xid    uint32
	router bool // for router discovery in place of DHCP
}

// A socket carries one transaction's datagrams.
type socket interface {
	send(b []byte, to netip.AddrPort) error
	// receive waits until the read deadline.
	receive(b []byte) (n int, from netip.Addr, err error)
	// others counts the datagrams of other transactions.
	others() int
	SetReadDeadline(time.Time) error
	Close() error
}

// A kernelSocket is bound to an interface. It is a UDP socket rather than a
// packet socket so that the kernel supplies the link's broadcast address, which
// on IPoIB has 20 bytes and depends on the partition.
type kernelSocket struct{ *os.File }

// listen opens the client port. On IPoIB every node hears every reply, so a
// filter in the kernel drops those of other transactions without waking us.
func listen(e endpoint) (socket, error) {
	switch {
	case e.router && e.ipv6:
		return listenForRouters(e.device)
	case e.router:
		return tapRouters(e.device)
	}
	var (
		family                 = unix.AF_INET
		local    unix.Sockaddr = &unix.SockaddrInet4{Port: clientPort4}
		at, mask               = uint32(udpHeader + 4), uint32(0xffffffff)
	)
	if e.ipv6 {
		family, local, at, mask = unix.AF_INET6, &unix.SockaddrInet6{Port: clientPort6}, udpHeader, xidMask6&^(xidFlip6|xidInform)
	}
	mask &^= xidProbe
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: at},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: e.xid & mask, Jf: 1},
		keepPacket,
		dropPacket,
	}
	s, err := openSocket(e.device, family, unix.SOCK_DGRAM, 0, func(fd int) error {
		return errors.Join(
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BROADCAST, 1),
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
			attach(fd, filter),
			unix.Bind(fd, local))
	})
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return nil, fmt.Errorf("another DHCP client is running on %s: %w", e.device, err)
	case err != nil:
		return nil, fmt.Errorf("opening the DHCP client port on %s: %w", e.device, err)
	case !e.ipv6 && reversePathFiltered(e.device):
		return withTap(s, e)
	}
	return s, nil
}

// The last instructions of a socket filter.
var (
	keepPacket = unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: 0xffffffff}
	dropPacket = unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}
)

func attach(fd int, filter []unix.SockFilter) error {
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
}

func openSocket(device string, family, kind, protocol int, prepare func(fd int) error) (kernelSocket, error) {
	if device == "" { // the kernel would take that for all of them
		return kernelSocket{}, unix.ENODEV
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return kernelSocket{}, err
	}
	if err = unix.BindToDevice(fd, device); err == nil {
		err = prepare(fd)
	}
	if err != nil {
		return kernelSocket{}, errors.Join(err, unix.Close(fd))
	}
	return kernelSocket{os.NewFile(uintptr(fd), device)}, nil
}

// send never blocks: a full queue loses the datagram, as the network might.
func (s kernelSocket) send(b []byte, to netip.AddrPort) error {
	var peer unix.Sockaddr = &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}
	if to.Addr().Is4() {
		peer = &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	return rawfd.Use(s, func(fd int) error { return unix.Sendto(fd, b, 0, peer) })
}

func (s kernelSocket) receive(b []byte) (n int, from netip.Addr, err error) {
	raw, err := s.SyscallConn()
	if err != nil {
		return 0, from, err
	}
	var peer unix.Sockaddr
	if failed := raw.Read(func(fd uintptr) bool {
		n, peer, err = unix.Recvfrom(int(fd), b, 0)
		return !errors.Is(err, unix.EAGAIN)
	}); failed != nil {
		return 0, from, failed
	}
	switch peer := peer.(type) {
	case *unix.SockaddrInet4:
		from = netip.AddrFrom4(peer.Addr)
	case *unix.SockaddrInet6:
		from = netip.AddrFrom16(peer.Addr)
	}
	return n, from, err
}

// others reads the socket's count of drops, which is what the filter refused.
func (s kernelSocket) others() int {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	err := rawfd.Use(s, func(fd int) error {
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
			uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
		if errno != 0 {
			return errno
		}
		return nil
	})
	if err != nil {
		return 0 // it is only a hint
	}
	return int(info[unix.SK_MEMINFO_DROPS])
}
