package ibswitch

import "slices"

// transmit sends p out of a port, which may be nil. It has crossed so many
// switches already.
func (f *Fabric) transmit(out *Port, p Packet, crossed int) {
	in := out.peer()
	switch {
	case in == nil, crossed > maxHops: // half-written tables can hold a loop
		f.arrive(nil, p)
	case !SMPs(p) && (!out.carriesData() || !in.carriesData()):
		f.arrive(nil, p)
	case in.node.socket != nil:
		f.arrive(in, p)
	case SMPs(p) && p.MAD().Class() == ClassDirected:
		f.routeDirected(in, p, crossed+1)
	case in.node.isSwitch():
		f.routeByLID(in, p, crossed+1)
	default:
		f.arrive(in, p)
	}
}

// routeDirected takes a directed SMP one hop on. Only pure directed routes are
// known, with no LID-routed part before or after.
func (f *Fabric) routeDirected(in *Port, p Packet, crossed int) {
	p.Bytes = slices.Clone(p.Bytes)
	m, n := p.MAD(), in.node
	hop := int(m[offsetHopPointer])
	outward := be.Uint16(m[offsetStatus:])&returning == 0
	switch {
	case hop == 0 || hop > m.Hops() || m.Hops() > maxHops || be.Uint32(m[offsetDrSLID:]) != permissive<<16|permissive:
		f.arrive(nil, p)
	case outward && hop == m.Hops():
		m[offsetReturnPath+hop] = in.number
		f.arrive(in, p)
	case outward && n.isSwitch():
		m[offsetReturnPath+hop] = in.number
		m[offsetHopPointer]++
		f.transmit(n.port(int(m[offsetPath+hop+1])), p, crossed)
	case hop > 1 && n.isSwitch():
		m[offsetHopPointer]--
		f.transmit(n.port(int(m[offsetReturnPath+hop-1])), p, crossed)
	default:
		f.arrive(nil, p)
	}
}

// routeByLID forwards p by the tables that the subnet manager wrote.
func (f *Fabric) routeByLID(in *Port, p Packet, crossed int) {
	n, dlid := in.node, p.DLID()
	switch {
	case dlid == permissive || dlid != 0 && dlid == n.agent.lid():
		f.arrive(in, p)
	case dlid < firstMulticast:
		f.transmit(n.port(n.agent.unicastPort(dlid)), p, crossed)
	case !n.agent.flooding: // a loop in the tree would multiply the packet
		n.agent.flooding = true
		for _, out := range n.ports[1:] {
			if out != in && n.agent.inGroup(dlid, out.number) {
				f.transmit(out, p, crossed)
			}
		}
		n.agent.flooding = false
	}
}

// arrive ends p's trip at a port, or nowhere, and applies the tests' rules.
func (f *Fabric) arrive(at *Port, p Packet) {
	if at != nil {
		p.To = at.node
	}
	delay, lost := f.applyRules(&p)
	if lost || at == nil {
		return
	}
	if a := at.node.agent; a != nil {
		delay += a.latency
	}
	if delay > 0 {
		f.after(delay, func() { at.deliver(p) })
		return
	}
	at.deliver(p)
}

func (p *Port) deliver(packet Packet) {
	switch {
	case p.peer() == nil: // the link fell while the packet was delayed
	case p.node.socket != nil:
		p.node.socket.send(p.number, packet.Bytes)
	case SMPs(packet):
		p.node.agent.receive(p, packet)
	}
}
