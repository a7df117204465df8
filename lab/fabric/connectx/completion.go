package connectx

import "fmt"

// Offsets in a completion.
const (
	cqeChecksum = 20
	cqeSLID     = 22
	cqeSource   = 24 // whether there is a GRH, the service level and the sender's QP
	cqeUser     = 32
	cqePKey     = 36
	cqeLength   = 44
	cqeSyndrome = 55
	cqeQP       = 56 // a send has its opcode in the first byte
	cqeCounter  = 60
	cqeKind     = 63
)

// The kinds of completion.
const (
	sendDone      = 0
	receiveDone   = 2
	sendFailed    = 13
	receiveFailed = 14
)

// A syndrome tells the driver why a work request failed.
type syndrome byte

const (
	errLength    syndrome = 1
	errOperation syndrome = 2
	errKey       syndrome = 4
	errFlushed   syndrome = 5
)

func (s syndrome) Error() string { return fmt.Sprintf("syndrome %d", byte(s)) }

type completion = [entrySize]byte

type completionQueue struct {
	ring
	number, eq uint32
	record     uint64 // the address of the driver's index
	armed      bool
}

func (f *function) createCQ(c command) status {
	context, number := c.in.sub("cq_context"), f.objects.add(c)
	f.cqs[number] = &completionQueue{
		ring: ring{
			pages: c.in.addresses("pas"), logPage: context.get("log_page_size"),
			logStride: logEntrySize + min(context.get("cqe_sz"), 1), logSize: context.get("log_cq_size"),
		},
		number: number, eq: context.get("c_eqn_or_apu_element"), record: context.get64("dbr_addr"),
	}
	return statusOK
}

func (f *function) destroyCQ(c command) status {
	delete(f.cqs, c.object())
	return destroy(f, c)
}

// complete reports the work request at the head of q, on behalf of a queue pair.
func (f *function) complete(q *workQueue, qp uint32, kind byte, c completion) error {
	cq := f.cqs[q.cq]
	if cq == nil {
		return fmt.Errorf("there is no CQ %#x", q.cq)
	}
	consumed, err := f.memory(cq.record, 4)
	if err != nil {
		return err
	}
	if (cq.next-be.Uint32(consumed))&mask24 >= 1<<cq.logSize {
		return fmt.Errorf("CQ %#x is full", cq.number)
	}
	be.PutUint32(c[cqeUser:], q.user)
	be.PutUint32(c[cqeQP:], be.Uint32(c[cqeQP:])|qp)
	be.PutUint16(c[cqeCounter:], uint16(q.next))
	c[cqeKind] = kind << 4
	if err := f.produce(&cq.ring, c); err != nil {
		return err
	}
	return f.notify(cq)
}

// armCQ, like armEQ, reports at once what the driver has not seen.
func (f *function) armCQ(number, consumed uint32) error {
	cq := f.cqs[number]
	if cq == nil {
		return nil
	}
	cq.armed = true
	if !cq.unread(consumed) {
		return nil
	}
	return f.notify(cq)
}

func (f *function) notify(cq *completionQueue) error {
	if !cq.armed {
		return nil
	}
	cq.armed = false
	return f.post(f.eqs[cq.eq], newEvent(eventCompletion, 0, eventCQ, cq.number))
}
