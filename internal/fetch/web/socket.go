package web

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/fetch/tftp"
	"github.com/ibboot/ibboot/internal/linux/rawfd"
	"github.com/ibboot/ibboot/internal/retry"
)

// smallerSegments are the TCP segment sizes to fall back on. They fit the least
// MTU of IPv6, and of IPv4.
var smallerSegments = []int{1220, 536}

// A socket is a connection to a server.
type socket struct {
	net.Conn
	server  netip.AddrPort
	segment int // the segment size that was asked for, or zero
	// ended is set when a read has failed. net/http reports headers that were
	// cut short as malformed, but they are worth a retry.
	ended     atomic.Bool
	repairing sync.Mutex // held while the socket is in repair mode
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err != nil && errors.Is(err, unix.EPERM) { // as in repair mode
		s.repairing.Lock()
		s.repairing.Unlock() //nolint:gocritic,staticcheck // this only waits for the mode to end
		n, err = s.Conn.Read(p)
	}
	if err != nil {
		s.ended.Store(true)
	}
	return n, err
}

// A tcpState is what the kernel knows of a connection that has fallen silent.
type tcpState struct {
	unacked int  // bytes that we sent, and the server has not acknowledged
	sacked  bool // it has acknowledged later ones
	gap     bool // the server has sent bytes that have not arrived
	// untried means that no segment of the full size has arrived yet.
	untried      bool
	segment, mtu int
}

func (s *socket) state() (state tcpState, err error) {
	conn, ok := s.Conn.(syscall.Conn)
	if !ok {
		return state, nil
	}
	err = rawfd.Use(conn, func(fd int) error {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			return err
		}
		const optionRoom = 40
		state.segment, state.mtu = int(min(info.Advmss, info.Snd_mss)), int(info.Pmtu)
		state.sacked, state.untried = info.Sacked > 0, int(info.Rcv_mss) < state.segment-optionRoom
		if state.unacked, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ); err != nil || !state.untried {
			return err
		}
		state.gap, err = s.serverIsAhead(fd)
		if errors.Is(err, unix.EPERM) { // only root may ask, so go by a later segment that arrived
			state.gap, err = info.Rcv_ooopack > 0, nil
		}
		return err
	})
	return state, err
}

// serverIsAhead tells a server that is still building its answer from one whose
// answer gets lost. Its reply to a keep-alive probe is a small packet whose
// sequence number counts all that it has sent. Linux shows that number only in
// repair mode.
func (s *socket) serverIsAhead(fd int) (bool, error) {
	s.repairing.Lock()
	defer s.repairing.Unlock()
	if err := unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_REPAIR, unix.TCP_REPAIR_ON); err != nil {
		return false, err
	}
	var window struct{ lastSeen, _, _, _, received uint32 } // struct tcp_repair_window
	size := uint32(unsafe.Sizeof(window))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.IPPROTO_TCP, unix.TCP_REPAIR_WINDOW,
		uintptr(unsafe.Pointer(&window)), uintptr(unsafe.Pointer(&size)), 0)
	err := unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_REPAIR, unix.TCP_REPAIR_OFF_NO_WP)
	if errno != 0 {
		return false, errors.Join(errno, err)
	}
	return int32(window.lastSeen-window.received) > 1, err
}

// checkMTU returns an error if the path to s's server passes only small packets.
// Later connections to that server then ask for smaller segments.
func (c *Client) checkMTU(s *socket, state tcpState, overdue bool) error {
	// A server whose backlog is full acknowledges nothing either, for a while.
	requestLost := state.unacked > smallerSegments[len(smallerSegments)-1] && (state.sacked || overdue)
	if !state.untried || !state.gap && !requestLost {
		return nil
	}
	path := s.server.Addr().String()
	err := fmt.Errorf("small packets pass between this node and %s but large ones vanish, with an MTU of %d in use", path, state.mtu)
	for _, segment := range smallerSegments {
		if segment >= state.segment || s.segment != 0 && segment >= s.segment {
			continue
		}
		c.servers.Update(path, func(known *serverState) {
			if known.segment == 0 || segment < known.segment {
				known.segment = segment
				c.Logger().Warnf("%v; trying TCP segments of %d bytes; %s", err, segment, tftp.MTUAdvice)
			}
		})
		c.transport().CloseIdleConnections()
		return retry.AtOnce(errors.New("large packets do not arrive"))
	}
	return advise(err, tftp.MTUAdvice)
}
