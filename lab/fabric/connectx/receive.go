package connectx

import (
	"errors"
	"slices"
)

// arrive takes a packet that has reached the port.
func (f *function) arrive(p packet) {
	management := p.destinationQP == 0
	switch {
	case f.crashed || f.port.state() == portDown:
	case !management && f.port.state() < portArmed:
	case !management && p.dlid != f.port.lid() && p.dlid < firstMulticastLID:
	case management && isTrapRepress(p.payload): // no trap is repeated, so there is none to stop
	case management && forAgent(p.payload):
		f.answerSubnetManager(p)
	default:
		f.deliver(p, nil)
	}
}

// loopBack gives a multicast packet to the port's own members of its group.
func (f *function) loopBack(p packet, sender *queuePair) {
	if p.destinationQP != multicastQP || f.port.state() != portActive {
		return
	}
	if !sender.noLoopback {
		sender = nil
	}
	f.deliver(p, sender)
}

// deliver hands a packet to each queue pair that it is for, except one.
func (f *function) deliver(p packet, except *queuePair) {
	for _, qp := range f.qps {
		if qp == except || !f.accepts(qp, p) {
			continue
		}
		queue := qp
		if qp.offload == offloadUnderlay {
			if queue = f.steer(qp.number, p.payload); queue == nil || queue.state != stateRTS {
				continue
			}
		}
		f.abandon("receiving", f.scatter(&queue.receive, qp.number, p))
	}
}

// accepts checks a packet's destination and keys. That an underlay checks the
// Q_Key is a guess.
func (f *function) accepts(qp *queuePair, p packet) bool {
	switch {
	case qp.lone || qp.state != stateRTR && qp.state != stateRTS:
		return false
	case qp.service == serviceSMI:
		return p.destinationQP == 0
	case qp.service == serviceGSI:
		return p.destinationQP == 1 && f.port.inPartition(p.pkey)
	}
	addressed := p.destinationQP == qp.number || p.destinationQP == multicastQP && qp.groups[gid(p.grh[grhDestination:])]
	return addressed && p.qkey == qp.qkey && pkeysMatch(f.port.pkey(qp.pkeyIndex), p.pkey)
}

// scatter puts a packet in the next buffers of q, or loses it if there are none.
// With enhanced IPoIB the completion names the underlay and not the RQ, which
// is how the driver tells a child interface's packets from its parent's.
func (f *function) scatter(q *workQueue, qp uint32, p packet) error {
	if waiting, err := f.posted(q); err != nil || waiting == 0 {
		return err
	}
	segments, err := f.entry(&q.ring, q.next)
	if err != nil {
		return err
	}
	rest := slices.Concat(p.grh[:], p.payload) // the GRH has its room even if there is none
	for ; len(segments) >= segmentSize && len(rest) > 0; segments = segments[segmentSize:] {
		buffer, err := f.buffer(segments)
		if errors.Is(err, errKey) { // an invalid key ends the list
			break
		} else if err != nil {
			return err
		}
		rest = rest[copy(buffer, rest):]
	}
	defer func() { q.next++ }()
	if len(rest) > 0 {
		// That this costs one buffer and leaves the queue working is a guess.
		f.logf("a packet of %d bytes for QP %#x overflows its buffer by %d", len(p.payload), qp, len(rest))
		return f.complete(q, qp, receiveFailed, completion{cqeSyndrome: byte(errLength)})
	}
	var c completion
	be.PutUint16(c[cqeChecksum:], sum(0, p.payload[min(ipoibHeader, len(p.payload)):]))
	be.PutUint16(c[cqeSLID:], p.slid)
	be.PutUint32(c[cqeSource:], uint32(bit(p.global))<<28|uint32(p.sl)<<24|p.sourceQP)
	be.PutUint32(c[cqePKey:], uint32(p.pkey))
	be.PutUint32(c[cqeLength:], uint32(grhSize+len(p.payload)))
	return f.complete(q, qp, receiveDone, c)
}
