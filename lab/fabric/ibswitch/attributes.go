package ibswitch

import "bytes"

const (
	attrNotice           = 0x02
	attrNodeDescription  = 0x10
	attrNodeInfo         = 0x11
	attrSwitchInfo       = 0x12
	attrGUIDInfo         = 0x14
	attrPortInfo         = 0x15
	attrPKeyTable        = 0x16
	attrSLToVL           = 0x17
	attrVLArbitration    = 0x18
	attrUnicastTable     = 0x19
	attrMulticastTable   = 0x1b
	attrMellanoxPortInfo = 0xff90
)

// Fields of SwitchInfo.
const (
	switchUnicastCap   = 0
	switchMulticastCap = 4
	switchUnicastTop   = 6
	switchLifeState    = 11
	portStateChanged   = 0x04 // in switchLifeState; writing 1 clears it
)

const (
	unicastLIDs   = firstMulticast
	multicastLIDs = 1024
	partitionCap  = 128
	noPort        = 0xff
)

// access carries out a Get or Set that came in by a port, leaves the
// attribute's value in m, and returns the status.
func (a *agent) access(in *Port, m MAD) uint16 {
	set, data := m.Method() == methodSet, m.data()
	switch attr := m.Attribute(); {
	case attr == attrNodeDescription && !set:
		*data = [64]byte{}
		copy(data[:], a.description)
	case attr == attrNodeInfo && !set:
		*data = a.nodeInfo(in)
	case attr == attrPortInfo:
		return a.accessPortInfo(in, m)
	case attr == attrSwitchInfo && a.isSwitch():
		if set {
			a.setSwitchInfo(data)
		}
		*data = a.switchInfo
		be.PutUint16(data[switchUnicastCap:], unicastLIDs)
		be.PutUint16(data[switchMulticastCap:], multicastLIDs)
	default:
		return a.accessTable(m)
	}
	return 0
}

func (a *agent) portGUID() uint64 { return a.guid + uint64(a.endPort().number) }

func (a *agent) nodeInfo(in *Port) (info [64]byte) {
	copy(info[:], []byte{1, 1, a.nodeType, byte(len(a.ports) - 1)})
	be.PutUint64(info[4:], a.guid) // the system image
	be.PutUint64(info[12:], a.guid)
	be.PutUint64(info[20:], a.portGUID())
	be.PutUint16(info[28:], partitionCap)
	be.PutUint16(info[30:], a.device)
	info[36] = in.number
	copy(info[37:40], info[12:]) // the vendor is the GUID's first three bytes
	return info
}

func (a *agent) setSwitchInfo(data *[64]byte) {
	changed := a.switchInfo[switchLifeState] &^ data[switchLifeState] & portStateChanged
	copy(a.switchInfo[switchUnicastTop:switchLifeState], data[switchUnicastTop:])
	a.switchInfo[switchLifeState] = data[switchLifeState]&0xf8 | changed
}

// A block names 64 bytes of one of a node's tables.
type block struct {
	attribute uint16
	modifier  uint32
}

func (a *agent) accessTable(m MAD) uint16 {
	b := block{m.Attribute(), m.modifier()}
	var initial [64]byte
	valid := true
	switch {
	case b.attribute == attrGUIDInfo:
		valid = b.modifier == 0
		be.PutUint64(initial[:], a.portGUID())
	case b.attribute == attrPKeyTable:
		valid = b.modifier < partitionCap/32
		if b.modifier == 0 {
			be.PutUint16(initial[:], 0xffff)
		}
	case b.attribute == attrSLToVL, b.attribute == attrVLArbitration:
	case b.attribute == attrMellanoxPortInfo && a.device == aggregationDevice: // OpenSM asks by the device id
	case b.attribute == attrUnicastTable && a.isSwitch():
		valid = b.modifier < unicastLIDs/64
		copy(initial[:], bytes.Repeat([]byte{noPort}, len(initial)))
	case b.attribute == attrMulticastTable && a.isSwitch():
		valid = b.modifier&0x0fffffff < multicastLIDs/32 && int(b.modifier>>28)*16 < len(a.ports)
	default:
		return statusBadAttribute
	}
	switch {
	case !valid:
		return statusBadField
	case m.Method() == methodSet:
		a.tables[b] = new(*m.data())
	case a.tables[b] != nil:
		*m.data() = *a.tables[b]
	default:
		*m.data() = initial
	}
	return 0
}

func (a *agent) unicastPort(lid uint16) int {
	table := a.tables[block{attrUnicastTable, uint32(lid / 64)}]
	if table == nil || lid > be.Uint16(a.switchInfo[switchUnicastTop:]) {
		return noPort
	}
	return int(table[lid%64])
}

// inGroup reads the multicast table. A block has masks for 32 LIDs, and each
// mask covers the 16 ports that the modifier's top four bits select.
func (a *agent) inGroup(lid uint16, port byte) bool {
	entry := uint32(lid - firstMulticast)
	table := a.tables[block{attrMulticastTable, uint32(port/16)<<28 | entry/32}]
	return table != nil && be.Uint16(table[entry%32*2:])>>(port%16)&1 != 0
}
