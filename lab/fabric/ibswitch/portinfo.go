package ibswitch

// Fields of PortInfo. Two names mean a byte's high and low half.
const (
	portMKey              = 0
	portLID               = 16
	portSMLID             = 18
	portCapabilities      = 20
	portLocalNumber       = 28
	portWidthEnabled      = 29
	portWidthSupported    = 30
	portWidthActive       = 31
	portSpeedsAndState    = 32
	portPhysicalAndRest   = 33
	portProtection        = 34
	portSpeedAndEnabled   = 35
	portMTUAndSMSL        = 36
	portVLCap             = 37
	portMTUCap            = 41
	portOperationalVLs    = 43
	portGUIDCap           = 50
	portCapabilities2     = 60
	portExtSpeedAndSpeeds = 62
	portExtSpeedsEnabled  = 63
)

// Physical port states.
const (
	physicalPolling  = 2
	physicalDisabled = 3
	physicalLinkUp   = 5
)

// writable marks the bits of PortInfo that a Set simply stores.
var writable = [64]byte{
	0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, // M_Key
	0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, // subnet prefix
	0xff, 0xff, 0xff, 0xff, // LID, SM's LID
	26: 0xff, 27: 0xff, // M_Key lease
	portProtection: 0xc7, portMTUAndSMSL: 0xff,
	38: 0xff, 41: 0xf0, 42: 0xff, // VL high limit, init type reply, queue lifetimes
	portOperationalVLs: 0xff,
	51:                 0x1f, 53: 0xff, // subnet timeout, error thresholds
}

func (a *agent) accessPortInfo(in *Port, m MAD) (status uint16) {
	// The top bit only says that the asker knows of extended speeds.
	p := a.port(int(m.modifier() &^ (1 << 31)))
	if p == nil {
		return statusBadField
	}
	if p.number == 0 {
		p = a.endPort()
	}
	hideKey := !a.knowsKey(m) && a.protection() == 1
	if m.Method() == methodSet && !p.set(m.data()) {
		status = statusBadField
	}
	*m.data() = p.info(in)
	if hideKey {
		be.PutUint64(m.data()[portMKey:], 0)
	}
	return status
}

// set applies a PortInfo, unless it asks for a state that cannot come next.
func (p *Port) set(info *[64]byte) bool {
	state, physical := info[portSpeedsAndState]&0xf, info[portPhysicalAndRest]>>4
	if p.number == 0 { // a base port 0 has no link, and ignores both
		state, physical = 0, 0
	}
	advance := state == stateArmed || state == stateActive
	if advance && state != p.state+1 || !advance && state > stateDown || physical == 1 || physical > physicalDisabled {
		return false
	}
	for i, mask := range writable {
		p.settings[i] = info[i] & mask
	}
	if advance {
		p.state = state
	}
	if physical != 0 {
		p.disabled = physical == physicalDisabled
	}
	if state == stateDown || physical != 0 {
		// The response may have to leave by this very link.
		p.node.fabric.after(0, func() {
			p.cable.lower()
			p.cable.raise()
		})
	}
	return true
}

// info returns the port's PortInfo, for a request that came in by a port.
func (p *Port) info(in *Port) [64]byte {
	const (
		traps, slMapping, imageGUID, extendedSpeeds, secondMask = 0x8, 0x40, 0x800, 0x4000, 0x8000
		twoLanes, hdr, ndr                                      = 0x10, 0x20, 0x400

		widths = byte(Width1x | Width2x | Width4x | Width8x | Width12x)
		speeds = byte(SDR | DDR | QDR)
		mtu    = 5 // 4096
		oneVL  = 1
	)
	width, speed, physical := Width4x, QDR, byte(physicalPolling)
	switch {
	case p.number == 0:
		physical = physicalLinkUp
	case p.peer() != nil:
		width, speed, physical = p.cable.width, p.cable.speed, physicalLinkUp
	case p.disabled:
		physical = physicalDisabled
	}

	info := p.settings
	if p == p.node.agent.endPort() {
		be.PutUint32(info[portCapabilities:], traps|slMapping|imageGUID|extendedSpeeds|secondMask)
		be.PutUint16(info[portCapabilities2:], twoLanes|hdr|ndr)
		info[portGUIDCap] = 1
	}
	info[portLocalNumber] = in.number
	info[portWidthEnabled], info[portWidthSupported], info[portWidthActive] = widths, widths, byte(width)
	info[portSpeedsAndState] = speeds<<4 | p.state
	info[portPhysicalAndRest] = physical<<4 | physicalPolling
	info[portSpeedAndEnabled] = byte(min(speed, QDR))<<4 | speeds
	info[portExtSpeedAndSpeeds] = byte(speed)&0xf0 | 0xf
	info[portExtSpeedsEnabled] = 0xf
	info[portVLCap] = oneVL << 4
	info[portMTUCap] |= mtu
	if info[portMTUAndSMSL]>>4 == 0 {
		info[portMTUAndSMSL] |= mtu << 4
	}
	if info[portOperationalVLs]>>4 == 0 {
		info[portOperationalVLs] |= oneVL << 4
	}
	return info
}
