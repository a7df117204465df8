package connectx

import (
	"errors"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
)

// A driver plays the guest. It is also the card's transport.
type driver struct {
	*function
	t          testing.TB
	ram        []byte
	interrupts []uint32 // the data of each message
	key        uint32
	qp, cq     uint32
}

// The driver's memory, a page for each thing.
const (
	atCommands = iota * pageSize
	atInput
	atOutput
	atEvents
	atCompletions
	atQueues // 4 receives of one segment at 0, and sends after them
	atRecords
	atBuffer
	ramSize

	atSends    = atQueues + 4*segmentSize
	atCQRecord = atRecords + 8
	atQPRecord = atRecords + 16
	testUAR    = 16 * pageSize
	testGUID   = 0x0002c90300a00010
	testLID    = 7
	testQKey   = 0xb1b
)

func (d *driver) Serve(Device) error { return nil }

func (d *driver) Memory(address uint64, size int) ([]byte, error) {
	if b, ok := cut(d.ram, address, uint64(size)); ok {
		return b, nil
	}
	return nil, errors.New("that is not RAM")
}

func (d *driver) Interrupt(_ int, _ uint64, data uint32) { d.interrupts = append(d.interrupts, data) }

// newDriver returns a driver that has enabled its function.
func newDriver(t testing.TB, options Options) *driver {
	layouts, err := kernelLayouts()
	check(t, err)
	d := &driver{t: t, ram: make([]byte, ramSize)}
	d.function = New(Config{Options: options, Layouts: layouts, GUID: testGUID, Slots: []Transport{d}}).functions[0]
	t.Cleanup(func() { check(t, d.failure) })
	d.WriteConfig(configCommand, []byte{0x06})
	d.must("ENABLE_HCA", nil)
	return d
}

func (d *driver) write(offset uint32, dwords ...uint32) {
	var data []byte
	for _, dword := range dwords {
		data = be.AppendUint32(data, dword)
	}
	d.WriteBAR(offset, data)
}

const testCommandSize = inlineSize + mailboxData

// submit runs a command of at most testCommandSize bytes, and returns its output.
func (d *driver) submit(in []byte) []byte {
	slot := d.ram[atCommands:][:slotSize]
	clear(slot)
	be.PutUint32(slot[slotInputSize:], uint32(len(in)))
	be.PutUint32(slot[slotOutputSize:], testCommandSize)
	be.PutUint64(slot[slotInputMailbox:], atInput)
	be.PutUint64(slot[slotOutputMailbox:], atOutput)
	copy(d.ram[atInput:], in[copy(slot[slotInput:][:inlineSize], in):])
	slot[slotStatus] = 1
	d.write(registerDoorbell, 1)
	if slot[slotStatus] != 0 {
		return nil
	}
	return append(slot[slotOutput:][:inlineSize:inlineSize], d.ram[atOutput:][:mailboxData]...)
}

// input returns a command's input, with the fields filled in.
func (d *driver) input(name string, fields values) []byte {
	in := make([]byte, testCommandSize)
	for opcode, known := range d.config.Layouts.opcodes {
		if known == name {
			be.PutUint16(in, opcode)
		}
	}
	return d.newCommand(in, nil).in.fill(fields).bytes
}

func (d *driver) try(name string, fields values) status {
	return status(d.submit(d.input(name, fields))[0])
}

// must runs a command that has to succeed, and returns its output.
func (d *driver) must(name string, fields values) view {
	d.t.Helper()
	in := d.input(name, fields)
	out := d.submit(in)
	if out == nil || out[0] != 0 {
		d.t.Fatalf("%s failed:\n%s", name, strings.Join(d.Log(), "\n"))
	}
	return d.newCommand(in, out).out
}

// smp sends an SMP from the wire, and returns the response or nil.
func (d *driver) smp(method byte, attribute uint16, key uint64, data []byte) ibswitch.MAD {
	mad := make([]byte, madSize)
	copy(mad, []byte{1, ibswitch.ClassDirected, 1, method, 0, 0, 1, 1})
	be.PutUint16(mad[16:], attribute)
	be.PutUint64(mad[smpMKey:], key)
	copy(mad[smpData:], data)
	d.receive(packet{slid: permissiveLID, dlid: permissiveLID, payload: mad})
	if sent := d.sent(); len(sent) > 0 {
		return sent[0].MAD()
	}
	return nil
}

// setPortInfo changes the PortInfo as a subnet manager would.
func (d *driver) setPortInfo(state byte, edit func(info []byte)) {
	info := d.port.info
	info[infoSpeedsAndState] = state
	edit(info[:])
	d.smp(methodSet, attrPortInfo, 0, info[:])
}

func (d *driver) receive(p packet) { d.takeFrame(p.appendTo([]byte{framePacket, 1, 0, 0})) }

// sent returns the packets that have left since the last call.
func (d *driver) sent() (packets []ibswitch.Packet) {
	for len(d.outbox) > 0 {
		if frame := (<-d.outbox)[4:]; frame[0] == framePacket {
			packets = append(packets, ibswitch.Packet{Bytes: frame[frameHeader:]})
		}
	}
	return packets
}

// activate starts the function, and brings its port to Active.
func (d *driver) activate() *driver {
	d.must("INIT_HCA", nil)
	d.pollLink()
	width, speed := d.config.Rate()
	d.takeFrame([]byte{frameLinkUp, 1, byte(width), byte(speed)})
	for _, state := range []byte{portArmed, portActive} {
		d.setPortInfo(state, func(info []byte) { be.PutUint16(info[infoLID:], testLID) })
	}
	return d
}

// openQP creates a UD queue pair that is ready to send, with a CQ of 8 entries.
func (d *driver) openQP() *driver {
	d.must("ALLOC_UAR", nil)
	d.key = d.must("CREATE_MKEY", nil).get("mkey_index") << 8
	d.cq = d.must("CREATE_CQ", values{"cq_context.log_cq_size": 3, "cq_context.dbr_addr": atCQRecord, "pas": atCompletions}).get("cqn")
	d.qp = d.must("CREATE_QP", values{
		"qpc.st": serviceUD, "qpc.log_rq_size": 2, "qpc.log_sq_size": 2, "qpc.dbr_addr": atQPRecord,
		"qpc.cqn_snd": uint64(d.cq), "qpc.cqn_rcv": uint64(d.cq), "pas": atQueues,
	}).get("qpn")
	for _, transition := range []string{"RST2INIT_QP", "INIT2RTR_QP", "RTR2RTS_QP"} {
		d.must(transition, values{"qpn": uint64(d.qp), "qpc.q_key": testQKey})
	}
	return d
}

func (d *driver) dataSegment(size uint32, address uint64) []byte {
	return be.AppendUint64(be.AppendUint32(be.AppendUint32(nil, size), d.key), address)
}

// postReceive posts the queue pair's first receive.
func (d *driver) postReceive(size uint32) {
	copy(d.ram[atQueues:], d.dataSegment(size, atBuffer))
	be.PutUint32(d.ram[atQPRecord:], 1)
}

// datagram returns a request to send one segment to QP 0x99 at LID 9.
func datagram(segment []byte) []byte {
	request := append(make([]byte, vectorEnd), segment...)
	request[controlOpcode], request[controlSegments], request[controlFlags] = opSend, byte(len(request)/segmentSize), wantsCompletion
	be.PutUint32(request[vectorQKey:], 1<<31)
	be.PutUint32(request[vectorQP:], 0x99)
	be.PutUint16(request[vectorLID:], 9)
	return request
}

// postSend posts the queue pair's first send.
func (d *driver) postSend(request []byte) {
	copy(d.ram[atSends:atRecords], request)
	be.PutUint32(d.ram[atQPRecord+sendRecord:], uint32(len(request)+entrySize-1)/entrySize)
	d.write(testUAR+uarSend, 0, d.qp<<8)
}

// completions returns the kind and the syndrome of each completion so far.
func (d *driver) completions() (all [][2]byte) {
	for i := range d.cqs[d.cq].next {
		c := d.ram[atCompletions+i*entrySize:]
		all = append(all, [2]byte{c[cqeKind] >> 4, c[cqeSyndrome]})
	}
	return all
}
