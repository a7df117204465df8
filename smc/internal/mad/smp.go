package mad

import "bytes"

const (
	smpData     = 64
	smpDataSize = 64
	smpPath     = 128

	permissiveLID = 0xffff
)

// MaxHops is the length of the longest directed route.
const MaxHops = 63

// KeysPerBlock is the number of keys in one block of a PKeyTable.
const KeysPerBlock = 32

// Get returns a directed-route Get. The route lists the port by which to leave
// each node, and has at most MaxHops of them; an empty one asks the local port.
func Get(route []uint8, attr Attribute, modifier uint32) Request {
	r := newRequest(Address{LID: permissiveLID}, ClassDirected, methodGet, attr)
	r.Bytes[7] = uint8(len(route))
	be.PutUint32(r.Bytes[20:], modifier)
	be.PutUint16(r.Bytes[32:], permissiveLID)
	be.PutUint16(r.Bytes[34:], permissiveLID)
	copy(r.Bytes[smpPath+1:smpPath+1+MaxHops], route)
	return r
}

// The types of node.
const (
	NodeAdapter = 1
	NodeSwitch  = 2
	NodeRouter  = 3
)

// NodeInfo describes a node, as seen through one of its ports.
type NodeInfo struct {
	Type         uint8
	Ports        uint8
	SystemGUID   uint64
	NodeGUID     uint64
	PortGUID     uint64
	PartitionCap uint16 // slots in the port's key table
	LocalPort    uint8  // where the request came in
	Vendor       uint32
	Device       uint16
}

// Aggregates reports whether the node is the adapter inside a Quantum switch
// that does SHARP's reductions. Quantum and Quantum-2 give it the same id.
func (n NodeInfo) Aggregates() bool {
	const mellanox, aggregationNode = 0x0002c9, 0xcf09
	return n.Type == NodeAdapter && n.Vendor == mellanox && n.Device == aggregationNode
}

// ParseNodeInfo decodes the attribute.
func ParseNodeInfo(data []byte) (NodeInfo, error) {
	if err := need(data, 40); err != nil {
		return NodeInfo{}, err
	}
	n := NodeInfo{
		Type:         data[2],
		Ports:        data[3],
		SystemGUID:   be.Uint64(data[4:]),
		NodeGUID:     be.Uint64(data[12:]),
		PortGUID:     be.Uint64(data[20:]),
		PartitionCap: be.Uint16(data[28:]),
		LocalPort:    data[36],
		Vendor:       be.Uint32(data[36:]) & 0xffffff,
		Device:       be.Uint16(data[30:]),
	}
	switch {
	case n.Type < NodeAdapter || n.Type > NodeRouter:
		return NodeInfo{}, malformed("there is no node type %d", n.Type)
	case n.Ports == 0 || n.LocalPort > n.Ports:
		return NodeInfo{}, malformed("the reply comes from port %d of %d", n.LocalPort, n.Ports)
	}
	return n, nil
}

// ParseNodeDescription decodes the attribute. The text is whatever the node's
// owner chose, and must be escaped before it is shown.
func ParseNodeDescription(data []byte) (string, error) {
	if err := need(data, smpDataSize); err != nil {
		return "", err
	}
	description, _, _ := bytes.Cut(data[:smpDataSize], []byte{0})
	return string(bytes.TrimRight(description, " \n")), nil
}

// ParseGUIDInfo returns the first GUID of a block. In block 0 that is the
// port's own, and the rest are aliases.
func ParseGUIDInfo(data []byte) (uint64, error) {
	if err := need(data, smpDataSize); err != nil {
		return 0, err
	}
	return be.Uint64(data), nil
}

// ParsePKeyTable decodes one block, empty slots included.
func ParsePKeyTable(data []byte) (keys [KeysPerBlock]uint16, err error) {
	if err := need(data, 2*len(keys)); err != nil {
		return keys, err
	}
	for i := range keys {
		keys[i] = be.Uint16(data[2*i:])
	}
	return keys, nil
}

// SMInfo describes a subnet manager.
type SMInfo struct {
	GUID     uint64
	Activity uint32
	Priority uint8
	State    string // inactive, discovering, standby or master
}

// ParseSMInfo decodes the attribute.
func ParseSMInfo(data []byte) (SMInfo, error) {
	if err := need(data, 21); err != nil {
		return SMInfo{}, err
	}
	states := [...]string{"inactive", "discovering", "standby", "master"}
	state := int(data[20] & 0xf)
	if state >= len(states) {
		return SMInfo{}, malformed("there is no subnet manager state %d", state)
	}
	return SMInfo{GUID: be.Uint64(data), Activity: be.Uint32(data[16:]), Priority: data[20] >> 4, State: states[state]}, nil
}
