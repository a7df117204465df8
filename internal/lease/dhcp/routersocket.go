package dhcp

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/linux/rawfd"
)

const (
	hopLimit = 255 // of all router discovery, which shows that no router has forwarded it

	// Offsets in the IPv6 header, and its size.
	nextHeaderAt, source6At, header6 = 6, 8, 40
)

// listenForRouters opens an ICMPv6 socket for router discovery.
func listenForRouters(device string) (socket, error) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: advertisement, Jf: 1},
		keepPacket,
		dropPacket,
	}
	return openSocket(device, unix.AF_INET6, unix.SOCK_RAW, unix.IPPROTO_ICMPV6, func(fd int) error {
		return errors.Join(
			attach(fd, filter),
			unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, hopLimit),
			unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MINHOPCOUNT, hopLimit))
	})
}

// A routerTap does router discovery by a packet socket, while IPv6 is off. On
// IPoIB, turning it on would cost the subnet a multicast group for every node that
// waits. The kernel is in the group of all nodes in any case.
type routerTap struct {
	kernelSocket
	link netif.Link
}

func tapRouters(device string) (socket, error) {
	link, err := netif.Get(device)
	if err != nil {
		return nil, err
	}
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_ABS, K: nextHeaderAt},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.IPPROTO_ICMPV6<<8 | hopLimit, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: header6},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: advertisement, Jf: 1},
		keepPacket,
		dropPacket,
	}
	s, err := openPacketSocket(device, unix.ETH_P_IPV6, filter)
	return routerTap{s, link}, err
}

// send sends an ICMPv6 message to a multicast group, from no address. A router
// then answers to all nodes.
func (s routerTap) send(message []byte, to netip.AddrPort) error {
	group := to.Addr().AsSlice()
	hardware := slices.Concat([]byte{0x33, 0x33}, group[12:]) // RFC 2464
	if s.link.Type == unix.ARPHRD_INFINIBAND {                // RFC 4391
		hardware = slices.Concat([]byte{0, 0xff, 0xff, 0xff, 0xff, 0x12, 0x60, 0x1b}, shorts(s.link.PKey), group[6:])
	}
	// The library's address has room for only eight bytes.
	peer := struct {
		unix.RawSockaddrLinklayer
		_ [12]byte
	}{RawSockaddrLinklayer: unix.RawSockaddrLinklayer{
		Family: unix.AF_PACKET, Protocol: networkOrder(unix.ETH_P_IPV6), Ifindex: int32(s.link.Index), Halen: uint8(len(hardware)),
	}}
	copy(unsafe.Slice(&peer.Addr[0], len(hardware)), hardware)
	packet := fromNoAddress(message, group)
	return rawfd.Use(s, func(fd int) error {
		_, _, errno := unix.Syscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&packet[0])), uintptr(len(packet)), 0,
			uintptr(unsafe.Pointer(&peer)), unsafe.Sizeof(peer))
		if errno != 0 {
			return errno
		}
		return nil
	})
}

// fromNoAddress puts an IPv6 header before an ICMPv6 message, and fills in its checksum.
func fromNoAddress(message, to []byte) []byte {
	sum := uint32(len(message) + unix.IPPROTO_ICMPV6)
	for word := range slices.Chunk(slices.Concat(to, message), 2) {
		sum += number(word, 2)
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	packet := slices.Concat([]byte{6 << 4, 0, 0, 0}, shorts(len(message)), []byte{unix.IPPROTO_ICMPV6, hopLimit}, make([]byte, 16), to, message)
	binary.BigEndian.PutUint16(packet[header6+2:], ^uint16(sum))
	return packet
}

func (s routerTap) receive(b []byte) (int, netip.Addr, error) {
	n, err := s.Read(b)
	if err != nil {
		return 0, netip.Addr{}, err
	}
	// The filter has read beyond the header, so that is whole.
	from := netip.AddrFrom16([16]byte(b[source6At:]))
	return copy(b, b[header6:n]), from, nil
}
