package connectx

// The states of a queue pair.
const (
	stateReset = 0
	stateInit  = 1
	stateRTR   = 2 // ready to receive
	stateRTS   = 3 // ready to send
	stateError = 6
)

// The services that carry datagrams. The others can be created, and fail to send.
const (
	serviceUD  = 2
	serviceSMI = 7 // QP0
	serviceGSI = 8 // QP1
)

// The offload modes of a queue pair.
const (
	offloadBasic    = 1 // its sends ask for checksums and segmentation
	offloadUnderlay = 2 // it has no queues, and lends its identity to lone ones
)

// A workQueue is a send queue or a receive queue.
type workQueue struct {
	ring
	cq, user uint32
	record   uint64 // the address of the driver's count of posts, or 0 if there is no queue
}

// A queuePair is a QP. It is also a lone SQ or RQ, which enhanced IPoIB uses
// and which are numbered among the QPs.
type queuePair struct {
	number, service, state, offload uint32
	send, receive                   workQueue

	source          uint32 // its number on the wire
	pkeyIndex, qkey uint32
	groups          map[gid]bool
	noLoopback      bool

	lone bool
	tis  uint32 // names the underlay of a lone SQ
}

// A doorbell record is the receive queue's count and then the send queue's.
const sendRecord = 4

// posted returns how many entries of q wait for the card.
func (f *function) posted(q *workQueue) (uint32, error) {
	if q.record == 0 {
		return 0, nil
	}
	record, err := f.memory(q.record, 4)
	if err != nil {
		return 0, err
	}
	return uint32(uint16(be.Uint32(record) - q.next)), nil
}

func (f *function) createQP(c command) status {
	context, number := c.in.sub("qpc"), f.objects.add(c)
	qp := &queuePair{
		number: number, source: number, service: context.get("st"), offload: context.get("ulp_stateless_offload_mode"),
		noLoopback: context.get("block_lb_mc") != 0, groups: map[gid]bool{},
	}
	f.qps[number] = qp
	switch {
	case qp.service == serviceSMI:
		qp.source = 0
	case qp.service == serviceGSI || context.get("deth_sqpn") == 1:
		qp.source = 1
	}
	if qp.offload == offloadUnderlay {
		return statusOK
	}

	// The pages hold the receive queue, and then the send queue.
	shared := workQueue{ring: ring{pages: c.in.addresses("pas"), logPage: context.get("log_page_size")}, user: context.get("user_index")}
	qp.send, qp.receive = shared, shared
	if q := &qp.receive; context.get("rq_type") == 0 {
		q.logStride, q.logSize = logSegmentSize+context.get("log_rq_stride"), context.get("log_rq_size")
		q.cq, q.record = context.get("cqn_rcv"), context.get64("dbr_addr")
		qp.send.start = 1 << (q.logStride + q.logSize)
	}
	if q := &qp.send; context.get("no_sq") == 0 {
		q.logStride, q.logSize = logEntrySize, context.get("log_sq_size")
		q.cq, q.record = context.get("cqn_snd"), context.get64("dbr_addr")+sendRecord
	}
	return statusOK
}

func (f *function) createLoneQueue(c command) status {
	context := c.in.sub("ctx")
	q := workQueue{
		ring: ring{
			pages: context.addresses("wq.pas"), logPage: context.get("wq.log_wq_pg_sz"),
			logStride: context.get("wq.log_wq_stride"), logSize: context.get("wq.log_wq_sz"),
		},
		cq: context.get("cqn"), user: context.get("user_index"), record: context.get64("wq.dbr_addr"),
	}
	qp := &queuePair{number: f.objects.add(c), service: serviceUD, lone: true, groups: map[gid]bool{}}
	if c.kind() == "SQ" {
		q.logStride, q.record = logEntrySize, q.record+sendRecord
		qp.send, qp.tis, qp.offload = q, context.get("tis_num_0"), offloadBasic
	} else {
		qp.receive = q
	}
	f.qps[qp.number] = qp
	return statusOK
}

func (f *function) destroyQP(c command) status {
	delete(f.qps, c.object())
	return destroy(f, c)
}

// A qpHandler carries out a command on a queue pair that exists.
type qpHandler func(*queuePair, command) status

func onQP(handle qpHandler) func(*function, command) status {
	return func(f *function, c command) status {
		qp := f.qps[c.object()]
		if qp == nil {
			return statusBadResource
		}
		result := handle(qp, c)
		f.flush(qp)
		return result
	}
}

func (qp *queuePair) enter(state uint32) {
	qp.state = state
	if state == stateReset {
		qp.send.next, qp.receive.next = 0, 0
	}
}

// advance returns the handler of a transition that may also change the keys.
func advance(from, to uint32) qpHandler {
	const changePKey, changeQKey = 1 << 4, 1 << 5
	return func(qp *queuePair, c command) status {
		if qp.state != from {
			return statusBadQPState
		}
		changes := c.in.get("opt_param_mask")
		if from == stateReset || changes&changePKey != 0 {
			qp.pkeyIndex = c.in.get("qpc.primary_address_path.pkey_index")
		}
		if from == stateReset || changes&changeQKey != 0 {
			qp.qkey = c.in.get("qpc.q_key")
		}
		qp.enter(to)
		return statusOK
	}
}

// force returns the handler of a transition from any state.
func force(state uint32) qpHandler {
	return func(qp *queuePair, _ command) status {
		qp.enter(state)
		return statusOK
	}
}

func modifyLoneQueue(qp *queuePair, c command) status {
	state, known := map[uint32]uint32{0: stateReset, 1: stateRTS, 3: stateError}[c.in.get("ctx.state")]
	if !known {
		return statusBadParam
	}
	qp.enter(state)
	return statusOK
}

func queryQP(qp *queuePair, c command) status {
	c.out.sub("qpc").fill(values{
		"state": uint64(qp.state), "st": uint64(qp.service), "q_key": uint64(qp.qkey),
		"primary_address_path.pkey_index":    uint64(qp.pkeyIndex),
		"primary_address_path.vhca_port_num": 1,
	})
	return statusOK
}

func attachToGroup(qp *queuePair, c command) status {
	qp.groups[gid(c.in.copyOf("multicast_gid", gidSize))] = true
	return statusOK
}

func detachFromGroup(qp *queuePair, c command) status {
	delete(qp.groups, gid(c.in.copyOf("multicast_gid", gidSize)))
	return statusOK
}

// flushQueues runs from a timer, since posting a receive rings no doorbell.
func (f *function) flushQueues() {
	for _, qp := range f.qps {
		f.flush(qp)
	}
}

// flush fails all that is posted to a queue pair in the error state.
func (f *function) flush(qp *queuePair) {
	if qp.state != stateError {
		return
	}
	f.abandon("flushing sends", f.sendPosted(qp.number))
	q := &qp.receive
	waiting, err := f.posted(q)
	for ; err == nil && waiting > 0; waiting-- {
		err = f.complete(q, qp.number, receiveFailed, completion{cqeSyndrome: byte(errFlushed)})
		q.next++
	}
	f.abandon("flushing receives", err)
}
