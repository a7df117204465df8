package connectx

import (
	"slices"
	"time"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
)

// The logical and physical states of a port.
const (
	portDown   = 1
	portInit   = 2
	portArmed  = 3
	portActive = 4

	physicalPolling = 2
	physicalLinkUp  = 5
)

// The subtypes of a port event.
const (
	changeDown       = 1
	changeActive     = 4
	changeInit       = 5
	changeLID        = 6
	changePKey       = 7
	changeGUID       = 8
	changeReregister = 9
)

// Offsets in PortInfo. Two names mean a byte's high and low half.
const (
	infoMKey               = 0
	infoPrefix             = 8
	infoLID                = 16
	infoSMLID              = 18
	infoCapabilities       = 20
	infoMKeyLease          = 26
	infoLocalPort          = 28
	infoWidthsEnabled      = 29
	infoWidthsSupported    = 30
	infoWidth              = 31
	infoSpeedsAndState     = 32
	infoPhysicalAndDefault = 33
	infoProtectionAndLMC   = 34
	infoSpeedAndEnabled    = 35
	infoMTUAndSMSL         = 36
	infoVLCap              = 37
	infoVLHighLimit        = 38
	infoVLHighCap          = 39
	infoVLLowCap           = 40
	infoMTUCap             = 41
	infoQueueLifetimes     = 42
	infoOperationalVLs     = 43
	infoGUIDCap            = 50
	infoSubnetTimeout      = 51 // its top bit asks clients to register again
	infoResponseTime       = 52
	infoErrorThresholds    = 53
	infoCapabilities2      = 60
	infoExtSpeedAndSpeeds  = 62
	infoExtSpeedsEnabled   = 63
)

const (
	attributeSize = 64
	guidCount     = 8
	pkeyCount     = 128
	mellanoxOUI   = 0x0002c9
)

// port holds the port's attributes, as SMPs carry them.
type port struct {
	info        [attributeSize]byte
	guids       [8 * guidCount]byte
	pkeys       [2 * pkeyCount]byte
	description [attributeSize]byte

	trained time.Time // when it may next ask for a link
	polling bool      // it has asked for a link, and may have one
	traps   uint64    // sent so far
}

func (f *function) resetPort() {
	const (
		mtu4096, fourVLs = 5, 3
		// Traps, SL mapping, an image GUID, extended speeds, a second mask,
		// vendor classes, notices of this mask, and client re-registration.
		capabilities       = 0x0250c848
		twoLanes, hdr, ndr = 0x10, 0x20, 0x400 // in the second mask
		basicSpeeds        = byte(ibswitch.SDR | ibswitch.DDR | ibswitch.QDR)
	)
	width, fastest := f.config.Rate()
	widths, speeds := byte(ibswitch.Width1x|ibswitch.Width4x|width), byte(fastest|(fastest-1))
	var capabilities2 uint16
	if fastest >= ibswitch.HDR || width == ibswitch.Width2x {
		widths |= byte(ibswitch.Width2x)
		capabilities2 = twoLanes | hdr*uint16(bit(fastest >= ibswitch.HDR)) | ndr*uint16(bit(fastest >= ibswitch.NDR))
	}
	p := &f.port
	*p = port{info: [attributeSize]byte{
		infoLocalPort: 1, infoWidthsEnabled: widths, infoWidthsSupported: widths,
		infoSpeedsAndState: speeds&basicSpeeds<<4 | portDown, infoSpeedAndEnabled: speeds & basicSpeeds,
		infoExtSpeedAndSpeeds: speeds >> 4, infoExtSpeedsEnabled: speeds >> 4,
		infoPhysicalAndDefault: physicalPolling<<4 | physicalPolling,
		infoMTUAndSMSL:         mtu4096 << 4, infoMTUCap: mtu4096,
		infoVLCap: fourVLs << 4, infoOperationalVLs: fourVLs << 4, infoVLHighCap: 8, infoVLLowCap: 8,
		infoGUIDCap: guidCount, infoResponseTime: 16,
	}}
	p.setRate(ibswitch.Width4x, ibswitch.SDR)
	be.PutUint64(p.info[infoPrefix:], 0xfe80<<48)
	be.PutUint16(p.info[infoLID:], permissiveLID) // a guess at what a ConnectX shows before it has a LID
	be.PutUint32(p.info[infoCapabilities:], capabilities)
	be.PutUint16(p.info[infoCapabilities2:], capabilities2)
	be.PutUint64(p.guids[:], f.guid())
	be.PutUint16(p.pkeys[:], defaultPKey)
	copy(p.description[:], "MT4119 ConnectX5   emulated")
}

func (p *port) state() byte { return p.info[infoSpeedsAndState] & 0xf }
func (p *port) lid() uint16 { return be.Uint16(p.info[infoLID:]) }

func (p *port) setRate(width ibswitch.Width, speed ibswitch.Speed) {
	p.info[infoWidth] = byte(width)
	setHighHalf(&p.info[infoSpeedAndEnabled], byte(min(speed, ibswitch.QDR)))
	setHighHalf(&p.info[infoExtSpeedAndSpeeds], byte(speed)>>4)
}

func (p *port) rate() (ibswitch.Width, ibswitch.Speed) {
	speed := p.info[infoExtSpeedAndSpeeds] & 0xf0
	if speed == 0 {
		speed = p.info[infoSpeedAndEnabled] >> 4
	}
	return ibswitch.Width(p.info[infoWidth]), ibswitch.Speed(speed)
}

func setHighHalf(b *byte, value byte) { *b = value<<4 | *b&0xf }

// pkey returns an entry of the P_Key table. Beyond it lies the invalid key, 0.
func (p *port) pkey(index uint32) uint16 {
	if index >= pkeyCount {
		return 0
	}
	return be.Uint16(p.pkeys[2*index:])
}

// gid takes an index below guidCount.
func (p *port) gid(index uint32) []byte {
	return slices.Concat(p.info[infoPrefix:infoLID], p.guids[8*index:][:8])
}

// pkeysMatch reports whether both keys are of one partition, and at least one
// is a full member.
func pkeysMatch(a, b uint16) bool {
	const full = 0x8000
	return a&^full != 0 && a&^full == b&^full && (a|b)&full != 0
}

func (p *port) inPartition(key uint16) bool {
	for i := range uint32(pkeyCount) {
		if pkeysMatch(p.pkey(i), key) {
			return true
		}
	}
	return false
}

// announce tells the driver of a change to the port, which is its port 1.
func (f *function) announce(change byte) {
	f.abandon("announcing a change of the port", f.post(f.listener(eventPort), newEvent(eventPort, change, eventPortArg, 1<<28)))
}

// enter changes the port's logical state.
func (f *function) enter(state byte) {
	p := &f.port
	if state == p.state() {
		return
	}
	f.logf("state %d, LID %d", state, p.lid())
	p.info[infoSpeedsAndState] = p.info[infoSpeedsAndState]&0xf0 | state
	setHighHalf(&p.info[infoPhysicalAndDefault], physicalLinkUp)
	switch state {
	case portDown:
		setHighHalf(&p.info[infoPhysicalAndDefault], physicalPolling)
		p.setRate(ibswitch.Width4x, ibswitch.SDR)
		f.announce(changeDown)
	case portInit:
		f.announce(changeInit)
	case portActive:
		f.announce(changeActive)
	}
}
