package connectx

import (
	"bytes"
	"slices"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
)

// Offsets in an SMP.
const (
	smpMethod     = 3
	smpStatus     = 4
	smpHopPointer = 6
	smpModifier   = 20
	smpMKey       = 24
	smpData       = 64
	smpReturnPath = 192
	madSize       = 256
	maxHops       = 63
)

const (
	methodGet      = 0x01
	methodSet      = 0x02
	methodResponse = 0x81

	madUnsupported = 0x000c
	madBadField    = 0x001c
	madReturning   = 0x8000 // the direction bit of a directed SMP
)

const (
	attrNodeDescription = 0x10
	attrNodeInfo        = 0x11
	attrGUIDInfo        = 0x14
	attrPortInfo        = 0x15
	attrPKeyTable       = 0x16
	attrSLToVL          = 0x17
	attrVLArbitration   = 0x18
	attrSMInfo          = 0x20
	attrMellanoxPort    = 0xff90 // OpenSM asks every ConnectX for it, at every sweep
)

// forAgent reports whether the firmware answers an SMP itself. Responses and
// SMInfo go to the host's QP0.
func forAgent(smp ibswitch.MAD) bool {
	return len(smp) == madSize && (smp.Method() == methodGet || smp.Method() == methodSet) && smp.Attribute() != attrSMInfo
}

// answerSubnetManager answers an SMP from the wire.
func (f *function) answerSubnetManager(request packet) {
	smp := ibswitch.MAD(slices.Clone(request.payload))
	if smp.Class() == ibswitch.ClassDirected {
		if int(smp[smpHopPointer]) != smp.Hops() || smp.Hops() > maxHops {
			return // an adapter forwards nothing
		}
		smp[smpReturnPath+smp.Hops()] = 1
	}
	if f.answer(smp, true) {
		f.transmit(packet{slid: request.dlid, dlid: request.slid, pkey: defaultPKey, payload: smp})
	}
}

// answer turns a request into its response. It reports false if the M_Key
// forbids one. The M_Key rules are the specification's; that firmware applies
// them to the host's own requests is a guess.
func (f *function) answer(mad ibswitch.MAD, checkKey bool) bool {
	key, protection := be.Uint64(f.port.info[infoMKey:]), f.port.info[infoProtectionAndLMC]>>6
	wrongKey := checkKey && key != 0 && key != be.Uint64(mad[smpMKey:])
	set, data := mad.Method() == methodSet, mad[smpData:][:attributeSize]
	if wrongKey && (set || protection >= 2) {
		return false
	}
	result := uint16(madUnsupported)
	if mad.Class() == ibswitch.ClassLIDRouted || mad.Class() == ibswitch.ClassDirected {
		result = f.accessAttribute(mad.Attribute(), be.Uint32(mad[smpModifier:]), set, data)
	}
	if wrongKey && protection == 1 && mad.Attribute() == attrPortInfo {
		be.PutUint64(data[infoMKey:], 0)
	}
	if mad.Class() == ibswitch.ClassDirected {
		result |= madReturning
	}
	mad[smpMethod] = methodResponse
	be.PutUint16(mad[smpStatus:], result)
	return true
}

// accessAttribute leaves the attribute's value in data, and returns the status.
func (f *function) accessAttribute(attribute uint16, modifier uint32, set bool, data []byte) uint16 {
	p := &f.port
	switch attribute {
	case attrNodeDescription:
		copy(data, p.description[:])
	case attrNodeInfo:
		f.nodeInfo(data)
	case attrGUIDInfo:
		if modifier != 0 {
			return madBadField
		}
		if set {
			f.store(p.guids[8:], data[8:], changeGUID) // the first is the port's own
		}
		copy(data, p.guids[:])
	case attrPortInfo:
		if modifier&0xff > 1 {
			return madBadField
		}
		if set {
			f.setPortInfo(data)
		}
		copy(data, p.info[:])
	case attrPKeyTable:
		block, ok := cut(p.pkeys[:], uint64(modifier&0xffff)*attributeSize, attributeSize)
		if !ok {
			return madBadField
		}
		if set {
			f.store(block, data, changePKey)
		}
		copy(data, block)
	case attrMellanoxPort:
		clear(data) // there is no FDR10
	case attrSLToVL, attrVLArbitration: // they take anything, and keep nothing
	default:
		return madUnsupported
	}
	return 0
}

// store changes an attribute, and tells the driver if it is now different.
func (f *function) store(current, wanted []byte, change byte) {
	if !bytes.Equal(current, wanted) {
		copy(current, wanted)
		f.announce(change)
	}
}

func (f *function) nodeInfo(data []byte) {
	const version, adapter, ports, localPort = 1, 1, 1, 1
	clear(data)
	copy(data, []byte{version, version, adapter, ports})
	be.PutUint64(data[4:], f.config.GUID)
	be.PutUint64(data[12:], f.guid())
	be.PutUint64(data[20:], f.guid())
	be.PutUint16(data[28:], pkeyCount)
	be.PutUint16(data[30:], deviceConnectX)
	be.PutUint32(data[36:], localPort<<24|mellanoxOUI)
}

func (f *function) setPortInfo(wanted []byte) {
	info := f.port.info[:]
	copy(info[infoMKey:infoPrefix], wanted)
	for _, i := range []int{
		infoMKeyLease, infoMKeyLease + 1, infoProtectionAndLMC, infoMTUAndSMSL,
		infoVLHighLimit, infoQueueLifetimes, infoOperationalVLs, infoErrorThresholds,
	} {
		info[i] = wanted[i]
	}
	info[infoSubnetTimeout] = wanted[infoSubnetTimeout] & 0x1f
	f.store(info[infoLID:infoCapabilities], wanted[infoLID:infoCapabilities], changeLID)
	f.store(info[infoPrefix:infoLID], wanted[infoPrefix:infoLID], changeGUID)
	if wanted[infoSubnetTimeout]&0x80 != 0 {
		f.announce(changeReregister)
	}
	switch state := wanted[infoSpeedsAndState] & 0xf; {
	case f.port.state() == portDown: // only a link brings it up
	case state == portDown:
		// OpenSM asks for this when it changes the VLs. Only the logical link
		// drops, because if the response is lost OpenSM arms the port with LID 0.
		width, speed := f.port.rate()
		f.enter(portDown)
		f.port.setRate(width, speed)
		f.enter(portInit)
	case state == f.port.state()+1 && state <= portActive:
		f.enter(state)
	}
}
