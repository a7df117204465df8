package connectx

import (
	"errors"
	"fmt"
)

// A work request is made of segments of 16 bytes. A send starts with a control
// segment, and a datagram goes on with an address vector.
const (
	logSegmentSize = 4
	segmentSize    = 1 << logSegmentSize

	controlOpcode   = 3
	controlSegments = 7
	controlFlags    = 11
	wantsCompletion = 0x08 // in controlFlags

	vectorQKey     = 16
	vectorQP       = 24
	vectorSL       = 28
	vectorLID      = 30
	vectorClass    = 42
	vectorHopLimit = 43
	vectorFlow     = 44 // bit 30 asks for a GRH
	vectorGID      = 48
	vectorEnd      = 64

	// With offloads, 16 bytes of padding and an Ethernet segment come next.
	ethernetChecksums  = 84
	ethernetMSS        = 86
	ethernetInlineSize = 92
	ethernetInline     = 94

	logMaxSend = 18
)

// The opcodes of a send.
const (
	opNop       = 0x00
	opSend      = 0x0a
	opLargeSend = 0x0e
	opUMR       = 0x25
)

// sendPosted carries out all that waits in a send queue.
func (f *function) sendPosted(number uint32) error {
	qp := f.qps[number]
	if qp == nil || qp.state != stateRTS && qp.state != stateError {
		return fmt.Errorf("queue %#x cannot send", number)
	}
	q := &qp.send
	waiting, err := f.posted(q)
	for err == nil && waiting > 0 {
		var request []byte
		if request, err = f.readRequest(q, waiting); err != nil {
			break
		}
		err = f.finishSend(qp, request, f.perform(qp, request))
		blocks := uint32(len(request)+entrySize-1) / entrySize
		q.next, waiting = q.next+blocks, waiting-blocks
	}
	return err
}

// readRequest copies the request at the head of q, which may wrap around.
func (f *function) readRequest(q *workQueue, waiting uint32) ([]byte, error) {
	var request []byte
	for i := range waiting {
		block, err := f.entry(&q.ring, q.next+i)
		if err != nil {
			return nil, err
		}
		request = append(request, block...)
		if size := max(int(request[controlSegments]&0x3f), 1) * segmentSize; len(request) >= size {
			return request[:size], nil
		}
	}
	return nil, errors.New("a send is longer than what was posted")
}

// finishSend reports the result of a request. A failure breaks the queue pair.
func (f *function) finishSend(qp *queuePair, request []byte, result error) error {
	c := completion{cqeQP: request[controlOpcode]}
	if result == nil {
		if request[controlFlags]&wantsCompletion == 0 {
			return nil
		}
		return f.complete(&qp.send, qp.number, sendDone, c)
	}
	if qp.state != stateError {
		f.abandon(fmt.Sprintf("sending from queue %#x", qp.number), result)
		qp.enter(stateError)
	}
	cause, ok := errors.AsType[syndrome](result)
	if !ok {
		cause = errKey // the request points outside RAM
	}
	c[cqeSyndrome] = byte(cause)
	return f.complete(&qp.send, qp.number, sendFailed, c)
}

func (f *function) perform(qp *queuePair, request []byte) error {
	datagrams := qp.service == serviceUD || qp.service == serviceSMI || qp.service == serviceGSI
	switch opcode := request[controlOpcode]; {
	case qp.state == stateError:
		return errFlushed
	case opcode == opNop || opcode == opUMR:
		return nil
	case datagrams && (opcode == opSend || opcode == opLargeSend):
		return f.sendDatagram(qp, request)
	}
	return errOperation
}

func (f *function) sendDatagram(queue *queuePair, request []byte) error {
	if len(request) < vectorEnd {
		return errOperation
	}
	var wanted offloads
	var inline []byte
	segments := request[vectorEnd:]
	if queue.offload == offloadBasic {
		if len(request) < ethernetInline {
			return errOperation
		}
		wanted = offloads{request[ethernetChecksums], request[controlOpcode] == opLargeSend, int(be.Uint16(request[ethernetMSS:]))}
		var err error
		if inline, segments, err = cutInline(request, ethernetInline, int(be.Uint16(request[ethernetInlineSize:]))); err != nil {
			return err
		}
	}
	data, err := f.gather(inline, segments)
	if err != nil {
		return err
	}
	payloads, err := wanted.apply(data)
	if err != nil {
		return err
	}

	qp := queue
	if queue.lone {
		if qp = f.qps[f.steering.underlays[queue.tis]]; qp == nil || qp.state != stateRTS {
			return nil // the interface is going down
		}
	}
	p := f.address(qp, request)
	for _, p.payload = range payloads {
		if len(p.payload) > maxMTU {
			return errLength
		}
		f.loopBack(p, qp)
		f.transmit(p)
	}
	return nil
}

// address returns an empty packet from qp to where a request's vector points.
func (f *function) address(qp *queuePair, request []byte) packet {
	p := packet{
		slid: f.port.lid(), dlid: be.Uint16(request[vectorLID:]), sl: request[vectorSL] & 0xf,
		pkey: f.port.pkey(qp.pkeyIndex), qkey: be.Uint32(request[vectorQKey:]),
		sourceQP: qp.source, destinationQP: be.Uint32(request[vectorQP:]) & mask24,
	}
	if p.qkey>>31 != 0 && qp.service == serviceUD { // a controlled Q_Key stands for the sender's own
		p.qkey = qp.qkey
	}
	if flow := be.Uint32(request[vectorFlow:]); flow>>30&1 != 0 {
		p.global = true
		be.PutUint32(p.grh[:], 6<<28|uint32(request[vectorClass])<<20|flow&0xfffff)
		p.grh[grhNextHeader], p.grh[grhHopLimit] = grhNextIsBTH, request[vectorHopLimit]
		copy(p.grh[grhSource:], f.port.gid(0))
		copy(p.grh[grhDestination:], request[vectorGID:vectorEnd])
	}
	return p
}

// cutInline returns the bytes that lie in b from start, and the segments after them.
func cutInline(b []byte, start, size int) (inline, rest []byte, err error) {
	end := start + size&0x3ff
	next := (end + segmentSize - 1) &^ (segmentSize - 1)
	if next > len(b) {
		return nil, nil, errLength
	}
	return b[start:end:end], b[next:], nil
}

// gather appends what the data segments hold, or point to.
func (f *function) gather(data, segments []byte) (_ []byte, err error) {
	for len(segments) >= segmentSize {
		var part []byte
		if size := be.Uint32(segments); size>>31 != 0 {
			part, segments, err = cutInline(segments, 4, int(size))
		} else {
			part, err = f.buffer(segments)
			segments = segments[segmentSize:]
		}
		if err != nil {
			return nil, err
		}
		if len(data)+len(part) > 1<<logMaxSend {
			return nil, errLength
		}
		data = append(data, part...)
	}
	return data, nil
}

// buffer returns the memory of a data segment, which is size, key and address.
// The keys that the kernel uses for datagrams all map physical addresses.
func (f *function) buffer(segment []byte) ([]byte, error) {
	if !f.objects.has("MKEY", be.Uint32(segment[4:])>>8) {
		return nil, errKey
	}
	return f.memory(be.Uint64(segment[8:]), int(be.Uint32(segment)&^(1<<31)))
}
