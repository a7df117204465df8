package dhcp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/netif"
)

// reversePathFiltered reports whether the kernel drops all IP on the interface
// until it has an address. Most distributions set that up; a fresh kernel does not.
func reversePathFiltered(device string) bool {
	for _, scope := range []string{"all", device} {
		value, err := os.ReadFile("/proc/sys/net/ipv4/conf/" + scope + "/rp_filter")
		if err == nil && strings.TrimSpace(string(value)) != "0" {
			return true
		}
	}
	return false
}

// A tappedSocket sends as usual, but takes replies from a packet socket, before
// the kernel can drop them.
type tappedSocket struct {
	kernelSocket
	tap kernelSocket
}

func withTap(s kernelSocket, e endpoint) (socket, error) {
	// Offsets in the IP header, and then from its end.
	const fragmentAt, protocolAt, portAt, xidAt = 6, 9, 2, udpHeader + 4
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: protocolAt},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.IPPROTO_UDP, Jf: 9},
		{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_ABS, K: fragmentAt},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: 0x3fff, Jt: 7},
		{Code: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH},
		{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_IND, K: portAt},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: clientPort4, Jf: 4},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_IND, K: xidAt},
		{Code: unix.BPF_ALU | unix.BPF_OR | unix.BPF_K, K: xidProbe},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: e.xid | xidProbe, Jf: 1},
		keepPacket,
		dropPacket,
	}
	tap, err := openPacketSocket(e.device, unix.ETH_P_IP, filter)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("rp_filter hides DHCP replies on %s, and a packet socket failed: %w", e.device, err), s.Close())
	}
	return tappedSocket{s, tap}, nil
}

// openPacketSocket taps the packets of one protocol, without their link's header.
func openPacketSocket(device string, protocol uint16, filter []unix.SockFilter) (kernelSocket, error) {
	return openSocket(device, unix.AF_PACKET, unix.SOCK_DGRAM, 0, func(fd int) error {
		link, err := netif.Get(device)
		if err != nil {
			return err
		}
		return errors.Join(attach(fd, filter), unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: networkOrder(protocol), Ifindex: link.Index}))
	})
}

func networkOrder(n uint16) uint16 { return binary.NativeEndian.Uint16(shorts(n)) }

func (s tappedSocket) receive(b []byte) (int, netip.Addr, error) {
	const sourceAt, leastHeader = 12, 20
	for {
		n, err := s.tap.Read(b)
		if err != nil && !errors.Is(err, unix.ENETDOWN) { // which UDP rides out too
			return 0, netip.Addr{}, err
		}
		if header := 4 * int(b[0]&0xf); header >= leastHeader && n >= header+udpHeader {
			from := netip.AddrFrom4([4]byte(b[sourceAt:]))
			return copy(b, b[header+udpHeader:n]), from, nil
		}
	}
}

func (s tappedSocket) SetReadDeadline(t time.Time) error { return s.tap.SetReadDeadline(t) }
func (s tappedSocket) Close() error                      { return errors.Join(s.tap.Close(), s.kernelSocket.Close()) }
