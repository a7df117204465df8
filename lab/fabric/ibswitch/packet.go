package ibswitch

import (
	"encoding/binary"
	"time"
)

// A Packet is one InfiniBand packet at the end of its trip. A multicast packet
// makes one trip for each receiver.
type Packet struct {
	Time time.Time
	From *Node
	To   *Node // nil if the fabric had no way to deliver it
	// Bytes holds the LRH, any GRH, the BTH, the DETH of a datagram, and the
	// payload, with no CRCs. Only Rewrite may change it.
	Bytes []byte
}

var be = binary.BigEndian

const (
	sizeLRH  = 8
	sizeGRH  = 40
	sizeBTH  = 12
	sizeDETH = 8
	sizeMAD  = 256

	nextIsBTH    = 2
	nextIsGRH    = 3
	opcodeUD     = 0x64
	vlManagement = 15

	firstMulticast = 0xc000
	permissive     = 0xffff
)

// Management classes, as MAD.Class returns them.
const (
	ClassLIDRouted = 0x01
	ClassSA        = 0x03
	ClassDirected  = 0x81
)

// DLID returns the destination LID.
func (p Packet) DLID() uint16 { return be.Uint16(p.Bytes[2:]) }

// SLID returns the source LID.
func (p Packet) SLID() uint16 { return be.Uint16(p.Bytes[6:]) }

// PKey returns the partition key.
func (p Packet) PKey() uint16 { return be.Uint16(p.bth()[2:]) }

// Connected reports whether the packet is RC, rather than a datagram.
func (p Packet) Connected() bool { return p.bth()[0] != opcodeUD }

// Payload returns what follows the InfiniBand headers.
func (p Packet) Payload() []byte {
	if p.Connected() {
		return p.bth()[sizeBTH:]
	}
	return p.bth()[sizeBTH+sizeDETH:]
}

// MAD returns the management datagram that the packet carries, or nil.
func (p Packet) MAD() MAD {
	if p.Connected() || p.destinationQP() > 1 || len(p.Payload()) < sizeMAD {
		return nil
	}
	return p.Payload()[:sizeMAD]
}

// IP returns the IPv4 or IPv6 packet that IPoIB sent, or nil.
func (p Packet) IP() []byte {
	const header, ipv4, ipv6 = 4, 0x0800, 0x86dd
	b := p.Payload()
	if p.destinationQP() <= 1 || len(b) <= header || (be.Uint16(b) != ipv4 && be.Uint16(b) != ipv6) {
		return nil
	}
	return b[header:]
}

// udpPort returns the destination port of a UDP datagram, or else 0.
func (p Packet) udpPort() uint16 {
	const udp = 17
	var header int
	ip := p.IP()
	switch {
	case len(ip) >= 20 && ip[0]>>4 == 4 && ip[9] == udp && be.Uint16(ip[6:])&0x1fff == 0:
		header = 4 * int(ip[0]&0xf)
	case len(ip) >= 40 && ip[0]>>4 == 6 && ip[6] == udp:
		header = 40
	default:
		return 0
	}
	if len(ip) < header+4 {
		return 0
	}
	return be.Uint16(ip[header+2:])
}

func (p Packet) destinationQP() uint32 { return be.Uint32(p.bth()[4:]) & 0xffffff }

func (p Packet) bth() []byte { return p.Bytes[p.routingHeaders():] }

func (p Packet) routingHeaders() int {
	if p.Bytes[1]&3 == nextIsGRH {
		return sizeLRH + sizeGRH
	}
	return sizeLRH
}

// complete reports whether all headers are there, which the methods rely on.
func (p Packet) complete() bool {
	if len(p.Bytes) < sizeLRH || len(p.Bytes) < p.routingHeaders()+sizeBTH {
		return false
	}
	return p.Connected() || len(p.bth()) >= sizeBTH+sizeDETH
}

// newSMP wraps m in the headers of a packet from QP0 to QP0.
func newSMP(from *Node, slid, dlid uint16, m MAD) Packet {
	const headers = sizeLRH + sizeBTH + sizeDETH
	b := make([]byte, headers, headers+sizeMAD)
	b[0], b[1] = vlManagement<<4, nextIsBTH
	be.PutUint16(b[2:], dlid)
	be.PutUint16(b[4:], (headers+sizeMAD+4)/4) // in words, with the absent ICRC
	be.PutUint16(b[6:], slid)
	b[sizeLRH] = opcodeUD
	be.PutUint16(b[sizeLRH+2:], 0xffff)
	return Packet{From: from, Bytes: append(b, m...)}
}

// A MAD is the 256 bytes of a management datagram.
type MAD []byte

// Offsets in a MAD; from offsetHopPointer on, in an SMP.
const (
	offsetMethod     = 3
	offsetStatus     = 4
	offsetTID        = 8
	offsetAttribute  = 16
	offsetModifier   = 20
	offsetHopPointer = 6
	offsetHopCount   = 7
	offsetMKey       = 24
	offsetDrSLID     = 32
	offsetData       = 64
	offsetPath       = 128
	offsetReturnPath = 192

	maxHops   = 63
	returning = 0x8000 // the direction bit, in a directed SMP's status
)

// Class returns the management class.
func (m MAD) Class() byte { return m[1] }

// Method returns the method, with the response bit.
func (m MAD) Method() byte { return m[offsetMethod] }

// Attribute returns the attribute's number.
func (m MAD) Attribute() uint16 { return be.Uint16(m[offsetAttribute:]) }

// Request reports whether the sender is asking, rather than answering.
func (m MAD) Request() bool { return m.Method()&0x80 == 0 && m.Method() != methodTrapRepress }

// Hops returns the length of a directed route.
func (m MAD) Hops() int { return int(m[offsetHopCount]) }

func (m MAD) modifier() uint32 { return be.Uint32(m[offsetModifier:]) }

func (m MAD) data() *[64]byte { return (*[64]byte)(m[offsetData:]) }
