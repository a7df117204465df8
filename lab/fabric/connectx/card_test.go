package connectx

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
)

func TestCommandsAreRefusedForTheirOwnReason(t *testing.T) {
	d := newDriver(t, Options{Refuse: "QUERY_ADAPTER"}).openQP()
	for _, c := range []struct {
		name   string
		fields values
		want   status
	}{
		{"CREATE_DCT", nil, statusBadOpcode},
		{"QUERY_ADAPTER", nil, statusInternal},
		{"DEALLOC_PD", values{"pd": 1}, statusBadResource},
		{"INIT2RTR_QP", values{"qpn": uint64(d.qp)}, statusBadQPState},
		{"MANAGE_PAGES", values{"op_mod": 1, "input_num_entries": 1000}, statusBadParam},
		{"CREATE_EQ", values{"eq_context_entry.intr": vectors}, statusBadParam},
		{"DISABLE_HCA", nil, statusOK},
		{"NOP", nil, statusBadState},
	} {
		if got := d.try(c.name, c.fields); got != c.want {
			t.Errorf("%s: status %#x, want %#x", c.name, got, c.want)
		}
	}
}

func TestInterruptsWaitForArmingAndUnmasking(t *testing.T) {
	const message = 0x41
	d := newDriver(t, Options{})
	d.must("ALLOC_UAR", nil)
	d.WriteConfig(configMSIX+3, []byte{0x80})
	d.WriteBAR(msixTable+8, []byte{message, 0, 0, 0})
	in := d.input("CREATE_EQ", values{"eq_context_entry.log_eq_size": 4, "pas": atEvents})
	be.PutUint64(d.newCommand(in, nil).in.from("event_bitmask"), 1<<eventCommand)
	eq := uint32(d.submit(in)[11])
	if d.ram[atEvents+1] != 0 {
		t.Error("the command that created the queue raised an event")
	}
	d.must("NOP", nil)
	d.write(testUAR+uarArmEQ, eq<<24)
	if d.ram[atEvents+1] != eventCommand || len(d.interrupts) > 0 {
		t.Errorf("while masked: event %#x, interrupts %x", d.ram[atEvents+1], d.interrupts)
	}
	d.WriteBAR(msixTable+12, []byte{0, 0, 0, 0})
	d.must("NOP", nil) // the queue is no longer armed
	if !slices.Equal(d.interrupts, []uint32{message}) {
		t.Errorf("the interrupts are %x, want one", d.interrupts)
	}
}

func TestSend(t *testing.T) {
	d := newDriver(t, Options{}).activate().openQP()
	copy(d.ram[atBuffer:], "hello")
	d.postSend(datagram(d.dataSegment(5, atBuffer)))
	sent := d.sent()
	if len(sent) != 1 {
		t.Fatalf("%d packets left", len(sent))
	}
	// ibswitch's reading of the packet is independent of the card's.
	if p := sent[0]; p.SLID() != testLID || p.DLID() != 9 || p.PKey() != defaultPKey || string(p.Payload()) != "hello" {
		t.Errorf("the packet is % x", p.Bytes)
	}
	if p, _ := parsePacket(sent[0].Bytes); p.qkey != testQKey || p.sourceQP != d.qp || p.destinationQP != 0x99 {
		t.Errorf("the packet is %+v", p)
	}
	if got := d.completions(); !slices.Equal(got, [][2]byte{{sendDone, 0}}) {
		t.Errorf("the completions are %v", got)
	}
}

func TestMalformedSendsBreakTheirQueuePair(t *testing.T) {
	for name, c := range map[string]struct {
		request func(*driver) []byte
		want    syndrome
	}{
		"outside RAM":      {func(d *driver) []byte { return datagram(d.dataSegment(1, ramSize)) }, errKey},
		"no such key":      {func(*driver) []byte { return datagram(make([]byte, segmentSize)) }, errKey},
		"above the MTU":    {func(d *driver) []byte { return datagram(d.dataSegment(maxMTU+1, 0)) }, errLength},
		"inline overflows": {func(d *driver) []byte { return datagram(d.dataSegment(1<<31|100, 0)) }, errLength},
		"no address":       {func(*driver) []byte { return []byte{controlOpcode: opSend, controlSegments: 1} }, errOperation},
	} {
		d := newDriver(t, Options{}).activate().openQP()
		d.postReceive(100)
		d.postSend(c.request(d))
		d.flushQueues()
		want := [][2]byte{{sendFailed, byte(c.want)}, {receiveFailed, byte(errFlushed)}}
		if got := d.completions(); !slices.Equal(got, want) || len(d.sent()) > 0 {
			t.Errorf("%s: the completions are %v, want %v", name, got, want)
		}
	}
}

func TestReceive(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*packet)
		want [][2]byte
	}{
		"a full member":     {func(*packet) {}, [][2]byte{{receiveDone, 0}}},
		"a limited member":  {func(p *packet) { p.pkey = 0x7fff }, [][2]byte{{receiveDone, 0}}},
		"another partition": {func(p *packet) { p.pkey = 0x8010 }, nil},
		"another Q_Key":     {func(p *packet) { p.qkey++ }, nil},
		"another LID":       {func(p *packet) { p.dlid++ }, nil},
		"an unjoined group": {func(p *packet) { p.dlid, p.destinationQP, p.global = firstMulticastLID, multicastQP, true }, nil},
		"too long":          {func(p *packet) { p.payload = []byte("hello!") }, [][2]byte{{receiveFailed, byte(errLength)}}},
	} {
		d := newDriver(t, Options{}).activate().openQP()
		d.postReceive(grhSize + 5)
		p := packet{dlid: testLID, pkey: defaultPKey, qkey: testQKey, destinationQP: d.qp, payload: []byte("hello")}
		c.edit(&p)
		d.receive(p)
		d.receive(p) // there is no buffer for this one
		if got := d.completions(); !slices.Equal(got, c.want) {
			t.Errorf("%s: the completions are %v, want %v", name, got, c.want)
		}
		if arrived := bytes.HasPrefix(d.ram[atBuffer+grhSize:], []byte("hello")); arrived != (c.want != nil) {
			t.Errorf("%s: the payload arrived: %v", name, arrived)
		}
	}
}

func TestLinkTrainsAfterTheDriverStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDriver(t, Options{Training: 10 * time.Second})
		asksAfter := func(wait time.Duration) bool {
			time.Sleep(wait)
			d.pollLink()
			return len(d.outbox) > 0
		}
		if asksAfter(time.Minute) {
			t.Error("the port asked for a link before INIT_HCA")
		}
		d.must("INIT_HCA", nil)
		if asksAfter(9*time.Second) || !asksAfter(time.Second) {
			t.Error("the link did not take 10 s to train")
		}
	})
}

func TestHDR100(t *testing.T) {
	d := newDriver(t, Options{Width: ibswitch.Width2x, Speed: ibswitch.HDR}).activate()
	register := d.view("ptys_reg", d.must("ACCESS_REG", values{"op_mod": 1, "register_id": regTypeAndSpeed}).from("register_data"))
	if width, speed := register.get("ib_link_width_oper"), register.get("ib_proto_oper"); width != 1<<1 || speed != 1<<6 {
		t.Errorf("the driver reads width %#x and speed %#x", width, speed)
	}
	info := d.smp(methodGet, attrPortInfo, 0, nil)[smpData:]
	if got := []byte{info[30], info[31], info[62]}; !bytes.Equal(got, []byte{0x13, 0x10, 0x47}) {
		t.Errorf("PortInfo's widths and extended speeds are % x", got)
	}
}

func TestMKey(t *testing.T) {
	const key = 0x5ec2e7
	for protection, want := range []string{"shown", "hidden", "refused", "refused"} {
		d := newDriver(t, Options{}).activate()
		d.setPortInfo(0, func(info []byte) {
			be.PutUint64(info[infoMKey:], key)
			info[infoProtectionAndLMC] = byte(protection) << 6
		})
		got := "refused"
		if response := d.smp(methodGet, attrPortInfo, 0, nil); response != nil {
			got = map[uint64]string{key: "shown", 0: "hidden"}[be.Uint64(response[smpData:])]
		}
		if got != want || d.smp(methodSet, attrPKeyTable, 0, nil) != nil || d.smp(methodGet, attrPortInfo, key, nil) == nil {
			t.Errorf("at level %d the key is %s, want %s; or a Set passed without it, or a Get failed with it", protection, got, want)
		}
	}
}

func TestCrashLastsUntilAReset(t *testing.T) {
	d := newDriver(t, Options{}).activate()
	d.Crash()
	if d.submit(d.input("NOP", nil)) != nil || d.smp(methodGet, attrNodeInfo, 0, nil) != nil || d.readRegister(registerSyndrome) == 0 {
		t.Error("the crashed firmware works, or reports no syndrome")
	}
	d.write(registerQueueLow, modeReset<<8)
	if mode := d.readRegister(registerQueueLow) >> 8 & 7; mode != modeDisabled || d.port.state() != portDown {
		t.Errorf("after the reset the mode is %d and the port's state %d", mode, d.port.state())
	}
	d.write(registerQueueLow, atCommands)
	d.must("ENABLE_HCA", nil)
}

func TestVendorCapability(t *testing.T) {
	d := newDriver(t, Options{})
	write := func(offset, value uint32) { d.WriteConfig(offset, le.AppendUint32(nil, value)) }
	read := func(offset uint32) uint32 {
		var data [4]byte
		d.ReadConfig(offset, data[:])
		return le.Uint32(data[:])
	}
	for _, space := range []uint32{4, spaceCommands} {
		write(gatewaySpace, space)
		if exists := read(gatewaySpace)>>29 != 0; exists != (space == spaceCommands) {
			t.Errorf("space %d exists: %v", space, exists)
		}
	}
	write(gatewayData, 0xfeed)
	write(gatewayAddress, 1<<31|0x40)
	write(gatewayData, 0)
	write(gatewayAddress, 0x40)
	if flag, data := read(gatewayAddress)>>31, read(gatewayData); flag != 1 || data != 0xfeed {
		t.Errorf("the flag is %d and the word %#x", flag, data)
	}
}

// misbehave uses the bytes as every kind of input that the guest and the wire
// can give. The card must not panic, hang or name a field that the header lacks.
func misbehave(t *testing.T, name string, noise []byte) {
	d := newDriver(t, Options{}).activate().openQP()
	in := d.input(name, nil)
	in = in[:min(len(in), 2+len(noise))]
	copy(in[2:], noise)
	d.submit(in)
	if len(in) >= 12 { // again, on an object that exists
		be.PutUint32(in[8:], d.qp)
		d.submit(in)
	}
	copy(d.ram[atQueues:atBuffer], noise)
	for _, qp := range d.qps {
		qp.offload = uint32(len(noise) % 3)
		d.write(testUAR+uarSend, 0, qp.number<<8)
	}
	d.postSend(noise)
	d.postReceive(100)
	d.receive(packet{dlid: testLID, pkey: defaultPKey, qkey: testQKey, destinationQP: d.qp, payload: noise})
	d.receive(packet{payload: noise})
	d.takeFrame(noise)
	d.flushQueues()
	for access := range slices.Chunk(noise[:len(noise)/12*12], 12) {
		offset, data := be.Uint32(access), access[4:][:1+access[4]%8]
		d.WriteBAR(offset%(testUAR+pageSize), data)
		d.WriteConfig(offset%300, data)
		d.ReadBAR(offset%BARSize, make([]byte, len(data)))
		d.ReadConfig(offset, make([]byte, len(data)))
	}
}

func TestMalformedInput(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range slices.Sorted(maps.Keys(handlers)) {
		for _, size := range []int{0, 14, 100, 254, 600} {
			noise := make([]byte, size)
			for i := range noise {
				noise[i] = byte(random.Uint32() * uint32(random.IntN(2)))
			}
			misbehave(t, name, noise)
		}
	}
}

func FuzzGuest(f *testing.F) {
	names := slices.Sorted(maps.Keys(handlers))
	f.Add(uint8(0), datagram(make([]byte, 4*segmentSize)))
	f.Fuzz(func(t *testing.T, command uint8, noise []byte) {
		misbehave(t, names[int(command)%len(names)], noise)
	})
}
