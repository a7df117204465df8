package ibswitch

import "time"

const (
	typeHost   = 1
	typeSwitch = 2

	methodGet         = 0x01
	methodSet         = 0x02
	methodTrap        = 0x05
	methodTrapRepress = 0x07
	methodGetResponse = 0x81

	statusBadVersion   = 0x04
	statusBadMethod    = 0x08
	statusBadAttribute = 0x0c
	statusBadField     = 0x1c

	// OpenSM ignores a switch once ten traps have come with no long pause,
	// so changes that come together share one, and repeats are slow.
	trapDelay    = 5 * time.Millisecond
	trapInterval = time.Second
)

// An agent answers the SMPs of a switch or a synthetic host.
type agent struct {
	*Node
	guid     uint64
	nodeType byte
	device   uint16
	latency  time.Duration
	silent   bool

	description string
	switchInfo  [64]byte
	tables      map[block]*[64]byte
	flooding    bool   // a multicast packet is on its way out
	trapTID     uint64 // of the latest trap
	trapWanted  bool   // until the subnet manager represses it
}

func (f *Fabric) addManaged(name string, guid uint64, nodeType byte, ports int) *Node {
	n := f.addNode(name, ports)
	n.agent = &agent{Node: n, guid: guid, nodeType: nodeType, description: name, tables: map[block]*[64]byte{}}
	n.ports[0].state = stateActive
	return n
}

// endPort returns the port that holds the node's LID and M_Key.
func (a *agent) endPort() *Port {
	if a.isSwitch() {
		return a.ports[0]
	}
	return a.ports[1]
}

func (a *agent) lid() uint16 { return be.Uint16(a.endPort().settings[portLID:]) }

func (a *agent) protection() byte { return a.endPort().settings[portProtection] >> 6 }

// knowsKey reports whether m carries the node's M_Key, or it has none.
func (a *agent) knowsKey(m MAD) bool {
	key := be.Uint64(a.endPort().settings[portMKey:])
	return key == 0 || key == be.Uint64(m[offsetMKey:])
}

func (a *agent) receive(in *Port, request Packet) {
	m := request.MAD()
	if m.Method() == methodTrapRepress && be.Uint64(m[offsetTID:]) == a.trapTID {
		a.trapWanted = false
	}
	keyRefused := !a.knowsKey(m) && (m.Method() != methodGet || a.protection() >= 2)
	if a.silent || !m.Request() || keyRefused {
		return
	}
	if m.Class() == ClassDirected {
		reply := newSMP(a.Node, permissive, permissive, m)
		a.answer(in, reply.MAD(), returning)
		a.fabric.transmit(in, reply, 0)
		return
	}
	reply := newSMP(a.Node, a.lid(), request.SLID(), m)
	a.answer(in, reply.MAD(), 0)
	a.sendByLID(reply)
}

// answer turns the request m into its response.
func (a *agent) answer(in *Port, m MAD, status uint16) {
	switch {
	case m[0] != 1 || m[2] != 1:
		status |= statusBadVersion
	case m.Method() != methodGet && m.Method() != methodSet:
		status |= statusBadMethod
	default:
		status |= a.access(in, m)
	}
	m[offsetMethod] = methodGetResponse
	be.PutUint16(m[offsetStatus:], status)
}

func (a *agent) sendByLID(p Packet) {
	out := a.endPort()
	if a.isSwitch() {
		out = a.port(a.unicastPort(p.DLID()))
	}
	a.fabric.transmit(out, p, 0)
}

// reportLinkChange notes that a port went up or down, and sends trap 128 until
// the subnet manager represses it. Clearing PortStateChange is not enough: late
// in a sweep, OpenSM clears it without looking at the ports again.
func (a *agent) reportLinkChange() {
	a.switchInfo[switchLifeState] |= portStateChanged
	a.trapWanted = true
	a.trapTID++
	a.repeatTrap(a.trapTID, trapDelay)
}

func (a *agent) repeatTrap(tid uint64, delay time.Duration) {
	a.fabric.after(delay, func() {
		if !a.trapWanted || tid != a.trapTID {
			return
		}
		if sm := be.Uint16(a.endPort().settings[portSMLID:]); sm != 0 {
			a.sendByLID(newSMP(a.Node, a.lid(), sm, a.linkTrap()))
		}
		a.repeatTrap(tid, trapInterval)
	})
}

func (a *agent) linkTrap() MAD {
	const genericUrgent, linkStateChanged = 0x81, 128
	m := make(MAD, sizeMAD)
	copy(m, []byte{1, ClassLIDRouted, 1, methodTrap})
	be.PutUint64(m[offsetTID:], a.trapTID)
	be.PutUint16(m[offsetAttribute:], attrNotice)
	notice := m.data()
	notice[0], notice[3] = genericUrgent, typeSwitch
	be.PutUint16(notice[4:], linkStateChanged)
	be.PutUint16(notice[6:], a.lid())  // who says so
	be.PutUint16(notice[10:], a.lid()) // where it happened
	return m
}
