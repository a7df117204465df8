package mad

// Capabilities holds CapabilityMask in its low half and CapabilityMask2 in its
// high half.
type Capabilities uint64

// The capabilities that ibboot looks at.
const (
	CapIsSM       Capabilities = 0x2
	CapSMDisabled Capabilities = 0x400

	capExtendedSpeeds  Capabilities = 0x4000
	capMask2           Capabilities = 0x8000
	capHDR             Capabilities = 0x20 << 32
	capNDR             Capabilities = 0x400 << 32
	capExtendedSpeeds2 Capabilities = 0x800 << 32
	capXDR             Capabilities = 0x1000 << 32
)

// PortInfo describes a port. The M_Key is left out on purpose.
type PortInfo struct {
	Prefix       uint64
	LID, SMLID   uint16
	Capabilities Capabilities // of a switch, only port 0 has them
	State        uint8
	Physical     uint8
	LMC, SMSL    uint8
	MTU, MaxMTU  int // in bytes; 0 if the code is unknown

	Active, Enabled, Supported LinkModes
}

// ParsePortInfo decodes the attribute.
func ParsePortInfo(data []byte) (PortInfo, error) {
	if err := need(data, smpDataSize); err != nil {
		return PortInfo{}, err
	}
	p := PortInfo{
		Prefix:       be.Uint64(data[8:]),
		LID:          be.Uint16(data[16:]),
		SMLID:        be.Uint16(data[18:]),
		Capabilities: Capabilities(be.Uint32(data[20:])),
		State:        data[32] & 0xf,
		Physical:     data[33] >> 4,
		LMC:          data[34] & 7,
		SMSL:         data[36] & 0xf,
		MTU:          mtuBytes(data[36] >> 4),
		MaxMTU:       mtuBytes(data[41] & 0xf),
		Active:       LinkModes{data[31], [3]uint8{data[35] >> 4, data[62] >> 4, data[56] >> 5 & 3}},
		Enabled:      LinkModes{data[29], [3]uint8{data[35] & 0xf, data[63] & 0x1f, data[56] & 7}},
		Supported:    LinkModes{data[30], [3]uint8{data[32] >> 4, data[62] & 0xf, data[56] >> 3 & 3}},
	}
	if p.Capabilities&capMask2 != 0 {
		p.Capabilities |= Capabilities(be.Uint16(data[60:])) << 32
	}
	if p.State < 1 || p.State > 5 {
		return PortInfo{}, malformed("there is no port state %d", p.State)
	}
	return p, nil
}

// mtuBytes decodes an MTU code, or returns 0.
func mtuBytes(code uint8) int {
	if code < 1 || code > 5 {
		return 0
	}
	return 128 << code
}

// LinkModes is a set of widths and a set of speeds.
type LinkModes struct {
	widths uint8
	speeds [3]uint8 // the first field, and the two that were added as it ran out
}

// Both tables are in ascending order.
var (
	widths = []struct {
		bit   uint8
		lanes int
	}{{1, 1}, {16, 2}, {2, 4}, {4, 8}, {8, 12}}

	speeds = []struct {
		field, bit uint8
		needs      Capabilities
		name       string
		gbps       float64
	}{
		{0, 1, 0, "SDR", 2.5},
		{0, 2, 0, "DDR", 5},
		{0, 4, 0, "QDR", 10},
		{1, 1, capExtendedSpeeds, "FDR", 14},
		{1, 2, capExtendedSpeeds, "EDR", 25},
		{1, 4, capExtendedSpeeds | capHDR, "HDR", 50},
		{1, 8, capExtendedSpeeds | capNDR, "NDR", 100},
		{2, 1, capExtendedSpeeds2 | capXDR, "XDR", 200},
	}
)

// Best returns the greatest width and speed in the set, and the nominal rate
// that they make together. All are zero if either set is empty. The port's
// capabilities say which of the speed fields mean anything.
func (m LinkModes) Best(caps Capabilities) (lanes int, speed string, gbps float64) {
	for _, w := range widths {
		if m.widths&w.bit != 0 {
			lanes = w.lanes
		}
	}
	for _, s := range speeds {
		if m.speeds[s.field]&s.bit != 0 && caps&s.needs == s.needs {
			speed, gbps = s.name, s.gbps*float64(lanes)
		}
	}
	if gbps == 0 {
		return 0, "", 0
	}
	return lanes, speed, gbps
}
