package connectx

import (
	"cmp"
	"hash/crc32"
	"slices"
)

// steering holds the objects of enhanced IPoIB. A packet leaves by an SQ, whose
// TIS names the underlay QP. It arrives at the underlay QP, and goes through
// flow tables to a TIR, whose RQT spreads packets over RQs.
type steering struct {
	underlays map[uint32]uint32     // by TIS
	roots     map[uint32]uint32     // the first flow table, by underlay QP
	tables    map[uint32]*flowTable // by number
	masks     map[uint32][]byte     // by flow group
	tirs      map[uint32]tir
	rqts      map[uint32][]uint32
}

func newSteering() steering {
	return steering{
		underlays: map[uint32]uint32{}, roots: map[uint32]uint32{}, tables: map[uint32]*flowTable{},
		masks: map[uint32][]byte{}, tirs: map[uint32]tir{}, rqts: map[uint32][]uint32{},
	}
}

type tir struct {
	indirect bool
	rq, rqt  uint32
}

type flowTable struct {
	rules []flowRule // by index
	miss  uint32     // the next table, or 0
}

type flowRule struct {
	index, group                 uint32
	value                        []byte
	destinationType, destination uint32
}

const (
	destinationTable = 1
	destinationTIR   = 2

	matchSize = 64 // rules match only on the outer headers, which come first
)

func (f *function) createTIS(c command) status {
	f.steering.underlays[f.objects.add(c)] = c.in.get("ctx.underlay_qpn")
	return statusOK
}

func (f *function) createTIR(c command) status {
	f.steering.tirs[f.objects.add(c)] = tir{c.in.get("ctx.disp_type") == 1, c.in.get("ctx.inline_rqn"), c.in.get("ctx.indirect_table")}
	return statusOK
}

func (f *function) createRQT(c command) status {
	f.steering.rqts[f.objects.add(c)] = queueList(c.in.sub("rqt_context"))
	return statusOK
}

func (f *function) modifyRQT(c command) status {
	if !f.objects.has("RQT", c.object()) {
		return statusBadResource
	}
	f.steering.rqts[c.object()] = queueList(c.in.sub("ctx"))
	return statusOK
}

func queueList(context view) (list []uint32) {
	for number := range slices.Chunk(context.copyOf("rq_num", 4*int(context.get("rqt_actual_size"))), 4) {
		list = append(list, be.Uint32(number))
	}
	return list
}

func (f *function) createFlowTable(c command) status {
	f.steering.tables[f.objects.add(c)] = &flowTable{miss: missTable(c)}
	return statusOK
}

func (f *function) modifyFlowTable(c command) status {
	table := f.steering.tables[c.in.get("table_id")]
	if table == nil {
		return statusBadResource
	}
	table.miss = missTable(c)
	return statusOK
}

func missTable(c command) uint32 {
	const goToTable = 1
	if c.in.get("flow_table_context.table_miss_action") != goToTable {
		return 0
	}
	return c.in.get("flow_table_context.table_miss_id")
}

func (f *function) destroyFlowTable(c command) status {
	delete(f.steering.tables, c.in.get("table_id"))
	return f.objects.remove(c, c.in.get("table_id"))
}

func (f *function) setRootTable(c command) status {
	const disconnect = 1
	if qp := c.in.get("underlay_qpn"); c.modifier() == disconnect {
		delete(f.steering.roots, qp)
	} else {
		f.steering.roots[qp] = c.in.get("table_id")
	}
	return statusOK
}

func (f *function) createFlowGroup(c command) status {
	f.steering.masks[f.objects.add(c)] = c.in.copyOf("match_criteria", matchSize)
	return statusOK
}

func (f *function) destroyFlowGroup(c command) status {
	delete(f.steering.masks, c.in.get("group_id"))
	return f.objects.remove(c, c.in.get("group_id"))
}

func (f *function) setFlowRule(c command) status {
	if result := f.deleteFlowRule(c); result != statusOK {
		return result
	}
	table, context := f.steering.tables[c.in.get("table_id")], c.in.sub("flow_context")
	to := f.view("dest_format_struct", context.from("destination"))
	table.rules = append(table.rules, flowRule{
		index: c.in.get("flow_index"), group: context.get("group_id"), value: context.copyOf("match_value", matchSize),
		destinationType: to.get("destination_type"), destination: to.get("destination_id"),
	})
	slices.SortFunc(table.rules, func(a, b flowRule) int { return cmp.Compare(a.index, b.index) })
	return statusOK
}

func (f *function) deleteFlowRule(c command) status {
	table, index := f.steering.tables[c.in.get("table_id")], c.in.get("flow_index")
	if table == nil {
		return statusBadResource
	}
	table.rules = slices.DeleteFunc(table.rules, func(r flowRule) bool { return r.index == index })
	return statusOK
}

// steer returns the RQ for a payload that has reached an underlay QP, or nil.
func (f *function) steer(underlay uint32, payload []byte) *queuePair {
	s, h := &f.steering, parseHeaders(payload)
	key := f.view("fte_match_set_lyr_2_4", make([]byte, matchSize)).fill(values{
		"ethertype": uint64(h.etherType), "ip_version": uint64(h.version), "ip_protocol": uint64(h.protocol),
	})
	matches := func(r flowRule) bool {
		for i, mask := range s.masks[r.group] {
			if (key.bytes[i]^r.value[i])&mask != 0 {
				return false
			}
		}
		return true
	}
	table := s.tables[s.roots[underlay]]
	for hops := 0; table != nil && hops < len(s.tables); hops++ { // more hops would be a loop
		switch i := slices.IndexFunc(table.rules, matches); {
		case i < 0:
			table = s.tables[table.miss]
		case table.rules[i].destinationType == destinationTable:
			table = s.tables[table.rules[i].destination]
		case table.rules[i].destinationType == destinationTIR && f.objects.has("TIR", table.rules[i].destination):
			return f.qps[s.spread(s.tirs[table.rules[i].destination], h.addresses)]
		default:
			return nil
		}
	}
	return nil
}

// spread chooses a TIR's RQ. Any hash will do that keeps a flow on one queue.
func (s *steering) spread(t tir, addresses []byte) uint32 {
	if list := s.rqts[t.rqt]; t.indirect && len(list) > 0 {
		return list[crc32.ChecksumIEEE(addresses)%uint32(len(list))]
	}
	return t.rq
}
