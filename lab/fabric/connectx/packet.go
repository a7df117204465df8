package connectx

// The headers of a datagram, in their order. The GRH is optional.
const (
	lrhSize  = 8
	grhSize  = 40
	bthSize  = 12
	dethSize = 8
	crcSize  = 4 // counted in lengths, but not sent

	lrhNextIsBTH = 2
	lrhNextIsGRH = 3
	managementVL = 15

	grhLength      = 4
	grhNextHeader  = 6
	grhHopLimit    = 7
	grhSource      = 8
	grhDestination = 24
	grhNextIsBTH   = 0x1b

	opcodeDatagram = 0x64
)

const (
	firstMulticastLID = 0xc000
	permissiveLID     = 0xffff
	multicastQP       = 0xffffff
	defaultPKey       = 0xffff
	maxMTU            = 4096
	gidSize           = 16
)

type gid [gidSize]byte

// A packet is an unreliable datagram, the only kind that the card carries.
type packet struct {
	slid, dlid              uint16
	sl                      byte
	global                  bool
	grh                     [grhSize]byte
	pkey                    uint16
	sourceQP, destinationQP uint32
	qkey                    uint32
	payload                 []byte
}

// appendTo appends the packet as ibswitch carries it, without padding or CRCs.
func (p packet) appendTo(b []byte) []byte {
	transport := bthSize + dethSize + (len(p.payload)+3)&^3 + crcSize
	vl, next, size := byte(0), byte(lrhNextIsBTH), lrhSize+transport
	if p.destinationQP == 0 {
		vl = managementVL
	}
	if p.global {
		next, size = lrhNextIsGRH, size+grhSize
	}
	b = append(b, vl<<4, p.sl<<4|next)
	b = be.AppendUint16(b, p.dlid)
	b = be.AppendUint16(b, uint16(size/4))
	b = be.AppendUint16(b, p.slid)
	if p.global {
		be.PutUint16(p.grh[grhLength:], uint16(transport))
		b = append(b, p.grh[:]...)
	}
	b = be.AppendUint16(append(b, opcodeDatagram, 0), p.pkey)
	b = be.AppendUint32(b, p.destinationQP)
	b = be.AppendUint32(b, 0) // the sequence number
	b = be.AppendUint32(b, p.qkey)
	b = be.AppendUint32(b, p.sourceQP)
	return append(b, p.payload...)
}

// parsePacket reports false for anything but a whole datagram.
func parsePacket(b []byte) (p packet, ok bool) {
	if len(b) < lrhSize {
		return p, false
	}
	p = packet{sl: b[1] >> 4, global: b[1]&3 == lrhNextIsGRH, dlid: be.Uint16(b[2:]), slid: be.Uint16(b[6:])}
	b = b[lrhSize:]
	if p.global {
		b = b[copy(p.grh[:], b):]
	}
	if len(b) < bthSize+dethSize || b[0] != opcodeDatagram {
		return p, false
	}
	p.pkey, p.destinationQP = be.Uint16(b[2:]), be.Uint32(b[4:])&mask24
	p.qkey, p.sourceQP = be.Uint32(b[bthSize:]), be.Uint32(b[bthSize+4:])&mask24
	p.payload = b[bthSize+dethSize:]
	return p, true
}
