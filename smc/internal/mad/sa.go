package mad

import "net/netip"

const (
	saMask = 48
	saData = 56

	selectExactly = 2 << 6 // in the top bits of an MTU or a rate
)

// rates gives Gb/s by the SA's rate code. The codes are not in order of speed.
var rates = [...]float64{
	2: 2.5, 3: 10, 4: 30, 5: 5, 6: 20, 7: 40, 8: 60, 9: 80, 10: 120, 11: 14, 12: 56, 13: 112,
	14: 168, 15: 25, 16: 100, 17: 200, 18: 300, 19: 28, 20: 50, 21: 400, 22: 600, 23: 800, 24: 1200,
	25: 1600,
}

// GID joins a subnet prefix and a GUID.
func GID(prefix, guid uint64) netip.Addr {
	var gid [16]byte
	be.PutUint64(gid[:], prefix)
	be.PutUint64(gid[8:], guid)
	return netip.AddrFrom16(gid)
}

// SplitGID undoes GID.
func SplitGID(gid netip.Addr) (prefix, guid uint64) {
	b := gid.As16()
	return be.Uint64(b[:]), be.Uint64(b[8:])
}

// SAGID returns the well-known GID of the SA in the subnet of a port.
func SAGID(port netip.Addr) netip.Addr {
	prefix, _ := SplitGID(port)
	return GID(prefix, 0x0200000000000002)
}

// BroadcastGID returns the MGID of a partition's IPoIB broadcast group. It has
// the full-membership bit even for limited members.
func BroadcastGID(pkey uint16) netip.Addr {
	return GID(0xff12401b<<32|uint64(pkey|0x8000)<<16, 0xffffffff)
}

// saRequest returns a request whose mask says which of the record's fields
// count. Its SM_Key is 0, since an SA ignores a request with a wrong one.
func saRequest(method uint8, attr Attribute, mask uint64, record []byte) Request {
	r := newRequest(Address{}, ClassSA, method, attr)
	be.PutUint64(r.Bytes[saMask:], mask)
	copy(r.Bytes[saData:], record)
	return r
}

// A Group is a multicast group, as an MCMemberRecord describes it.
type Group struct {
	MGID netip.Addr
	QKey uint32
	MLID uint16
	PKey uint16
	SL   uint8
	MTU  int     // in bytes
	Gbps float64 // 0 if the code is unknown
}

const groupSize = 52

// GetGroup returns a request for the group with this MGID.
func GetGroup(mgid netip.Addr) Request {
	const byMGID = 0x1
	return saRequest(methodGet, attrMCMemberRecord, byMGID, mgid.AsSlice())
}

// CreateGroup returns a request that makes port a full member of g, and creates
// g if need be. MTU and rate are rounded down to values that have a code.
func CreateGroup(g Group, port netip.Addr) Request {
	const (
		neededToCreate = 0x130c7 // MGID, PortGID, Q_Key, TClass, P_Key, SL, FlowLabel, JoinState
		mtuAndRate     = 0x330   // each with its selector
		linkLocal      = 2 << 4
		fullMember     = 1
	)
	mtu, rate := uint8(1), 2
	for mtu < 5 && mtuBytes(mtu+1) <= g.MTU {
		mtu++
	}
	for code, gbps := range rates {
		if gbps <= g.Gbps && gbps > rates[rate] {
			rate = code
		}
	}
	var record [groupSize]byte
	copy(record[0:], g.MGID.AsSlice())
	copy(record[16:], port.AsSlice())
	be.PutUint32(record[32:], g.QKey)
	record[38] = selectExactly | mtu
	be.PutUint16(record[40:], g.PKey)
	record[42] = selectExactly | uint8(rate)
	record[44] = g.SL << 4
	record[48] = linkLocal | fullMember
	return saRequest(methodSet, attrMCMemberRecord, neededToCreate|mtuAndRate, record[:])
}

// groupMTU decodes a group's MTU code, or returns 0. Omni-Path has two codes
// beyond InfiniBand's.
func groupMTU(code uint8) int {
	switch code {
	case 6:
		return 8192
	case 7:
		return 10240
	}
	return mtuBytes(code)
}

// ParseGroup decodes an MCMemberRecord.
func ParseGroup(data []byte) (Group, error) {
	if err := need(data, groupSize); err != nil {
		return Group{}, err
	}
	g := Group{
		MGID: netip.AddrFrom16([16]byte(data)),
		QKey: be.Uint32(data[32:]),
		MLID: be.Uint16(data[36:]),
		MTU:  groupMTU(data[38] & 0x3f),
		PKey: be.Uint16(data[40:]),
		SL:   data[44] >> 4,
	}
	if code := int(data[42] & 0x3f); code < len(rates) {
		g.Gbps = rates[code]
	}
	if !g.MGID.IsMulticast() || g.MTU == 0 {
		return Group{}, malformed("the group has MGID %v and MTU code %d", g.MGID, data[38]&0x3f)
	}
	return g, nil
}

// GetPortRecord returns a request for the SA's copy of a port's PortInfo.
func GetPortRecord(lid uint16) Request {
	const byLID = 0x1
	return saRequest(methodGet, attrPortInfoRecord, byLID, be.AppendUint16(nil, lid))
}

// ParsePortRecord decodes a PortInfoRecord.
func ParsePortRecord(data []byte) (PortInfo, error) {
	const key = 4 // the LID and the port number
	if err := need(data, key); err != nil {
		return PortInfo{}, err
	}
	return ParsePortInfo(data[key:])
}
