package connectx

import (
	"cmp"
	"slices"
)

// An IPoIB payload is an EtherType, two reserved bytes and an IP packet.
const (
	ipoibHeader = 4
	ipv4Header  = 20
	ipv6Header  = 40
	tcpHeader   = 20

	protocolTCP = 6
	protocolUDP = 17
)

// headers describes an IPoIB payload. The version is 0 if it is not IP.
type headers struct {
	etherType         uint16
	version, protocol byte
	addresses         []byte // source and destination
	transport         int    // the offset of the header after IP's
}

func parseHeaders(payload []byte) (h headers) {
	if len(payload) < ipoibHeader {
		return h
	}
	h.etherType = be.Uint16(payload)
	switch ip := payload[ipoibHeader:]; {
	case h.etherType == 0x0800 && len(ip) >= ipv4Header:
		if size := 4 * int(ip[0]&0xf); size >= ipv4Header && size <= len(ip) {
			h.version, h.protocol, h.addresses, h.transport = 4, ip[9], ip[12:20], ipoibHeader+size
		}
	case h.etherType == 0x86dd && len(ip) >= ipv6Header:
		h.version, h.protocol, h.addresses, h.transport = 6, ip[6], ip[8:40], ipoibHeader+ipv6Header
	}
	return h
}

// offloads is the work that a send leaves to the card.
type offloads struct {
	checksums byte
	segment   bool
	mss       int
}

// The bits of offloads.checksums.
const (
	checksumIP        = 0x40
	checksumTransport = 0x80
)

// apply returns the payloads to send for one request.
func (o offloads) apply(payload []byte) (payloads [][]byte, err error) {
	h := parseHeaders(payload)
	payloads = [][]byte{payload}
	if o.segment {
		if payloads, err = h.segment(payload, o.mss); err != nil {
			return nil, err
		}
	}
	for _, p := range payloads {
		h.setChecksums(p, o.checksums)
	}
	return payloads, nil
}

// segment cuts a large TCP packet into packets with at most mss bytes of data.
func (h headers) segment(large []byte, mss int) (packets [][]byte, err error) {
	const finAndPush = 0x09
	if h.protocol != protocolTCP || mss == 0 || len(large) < h.transport+tcpHeader {
		return nil, errOperation
	}
	start := h.transport + 4*int(large[h.transport+12]>>4)
	if start < h.transport+tcpHeader || start > len(large) {
		return nil, errOperation
	}
	for offset := start; offset < len(large); offset += mss {
		p := slices.Concat(large[:start], large[offset:min(offset+mss, len(large))])
		ip, tcp := p[ipoibHeader:], p[h.transport:]
		if h.version == 4 {
			be.PutUint16(ip[2:], uint16(len(ip)))
			be.PutUint16(ip[4:], be.Uint16(ip[4:])+uint16(len(packets))) // the identification
		} else {
			be.PutUint16(ip[4:], uint16(len(tcp)))
		}
		be.PutUint32(tcp[4:], be.Uint32(tcp[4:])+uint32(offset-start)) // the sequence number
		if offset+mss < len(large) {
			tcp[13] &^= finAndPush
		}
		packets = append(packets, p)
	}
	return packets, nil
}

func (h headers) setChecksums(payload []byte, wanted byte) {
	if h.version == 4 && wanted&checksumIP != 0 {
		ip := payload[ipoibHeader:h.transport]
		be.PutUint16(ip[10:], 0)
		be.PutUint16(ip[10:], ^sum(0, ip))
	}
	segment := payload[h.transport:]
	offset, known := map[byte]int{protocolTCP: 16, protocolUDP: 6}[h.protocol]
	if known && wanted&checksumTransport != 0 && len(segment) >= offset+2 {
		pseudoHeader := sum(uint32(h.protocol)+uint32(len(segment)), h.addresses)
		be.PutUint16(segment[offset:], 0)
		be.PutUint16(segment[offset:], cmp.Or(^sum(uint32(pseudoHeader), segment), 0xffff))
	}
}

// sum adds b to n in ones' complement, and does not invert the result.
func sum(n uint32, b []byte) uint16 {
	total := uint64(n)
	for ; len(b) > 1; b = b[2:] {
		total += uint64(be.Uint16(b))
	}
	if len(b) > 0 {
		total += uint64(b[0]) << 8
	}
	for total > 0xffff {
		total = total>>16 + total&0xffff
	}
	return uint16(total)
}
