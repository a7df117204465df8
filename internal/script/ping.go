package script

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"
)

func (h *host) Ping(ctx context.Context, name string, size int) error {
	addr, err := h.Lookup(ctx, name)
	if err != nil {
		return err
	}
	return h.ping(ctx, addr, size)
}

// ping sends one ICMP echo request, and waits for its reply until ctx ends.
func (h *host) ping(ctx context.Context, addr netip.Addr, size int) (err error) {
	const header = 8
	network, request, reply := "ip4:1", byte(8), byte(0)
	if addr = addr.Unmap(); addr.Is6() {
		network, request, reply = "ip6:58", 128, 129
	}
	conn, err := h.Client().Dial(ctx, network, addr.String())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	woken := make(chan error, 1)
	stop := context.AfterFunc(ctx, func() { woken <- conn.SetReadDeadline(time.Now()) })
	defer stop()

	packet := make([]byte, max(size, header))
	packet[0] = request
	binary.BigEndian.PutUint32(packet[4:], rand.Uint32()) // the identifier and the sequence number
	if addr.Is4() {                                       // the kernel does IPv6's
		binary.BigEndian.PutUint16(packet[2:], checksum(packet[:header]))
	}
	if _, err := conn.Write(packet); err != nil {
		return err
	}
	for answer := make([]byte, len(packet)+128); ; {
		n, _, err := conn.(*net.IPConn).ReadFromIP(answer) // unlike Read, it drops the IP header
		if err != nil && ctx.Err() != nil {
			return errors.Join(context.Cause(ctx), <-woken)
		}
		if err != nil || n >= header && answer[0] == reply && bytes.Equal(answer[4:header], packet[4:header]) {
			return err
		}
	}
}

// checksum is the Internet's, for an even number of bytes.
func checksum(data []byte) uint16 {
	var sum uint32
	for ; len(data) >= 2; data = data[2:] {
		sum += uint32(binary.BigEndian.Uint16(data))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}
