package mad

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// parsers holds every decoder, by the attribute that it reads.
var parsers = map[Attribute]func([]byte) (any, error){
	AttrNodeDescription: anyOf(ParseNodeDescription),
	AttrNodeInfo:        anyOf(ParseNodeInfo),
	AttrGUIDInfo:        anyOf(ParseGUIDInfo),
	AttrPortInfo:        anyOf(ParsePortInfo),
	AttrPKeyTable:       anyOf(ParsePKeyTable),
	AttrSMInfo:          anyOf(ParseSMInfo),
	attrPortInfoRecord:  anyOf(ParsePortRecord),
	attrMCMemberRecord:  anyOf(ParseGroup),
}

func anyOf[T any](parse func([]byte) (T, error)) func([]byte) (any, error) {
	return func(data []byte) (any, error) { return parse(data) }
}

func decode(r Request, reply []byte) (any, error) {
	data, err := r.Answer(reply)
	if err != nil {
		return nil, err
	}
	return parsers[r.Attribute()](data)
}

func TestMalformedRepliesSayWhatIsWrong(t *testing.T) {
	set := func(offset int, values ...byte) func([]byte) []byte {
		return func(reply []byte) []byte { copy(reply[offset:], values); return reply }
	}
	cut := func(size int) func([]byte) []byte { return func(reply []byte) []byte { return reply[:size] } }
	for _, test := range []struct {
		capture string
		spoil   func([]byte) []byte
		want    string
	}{
		{"node-info", cut(0), "malformed MAD: 0 bytes are too few for a header"},
		{"node-info", cut(255), "malformed MAD: the reply has 255 bytes, not 256"},
		{"node-info", set(0, 0x80), "malformed MAD: the reply has base version 128 and class 0x81"},
		{"node-info", set(1, 0x03), "malformed MAD: the reply has base version 1 and class 0x03"},
		{"node-info", set(3, 0x01), "malformed MAD: the reply has method 0x01"},
		{"node-info", set(16, 0, 0x15), "malformed MAD: the reply is about PortInfo"},
		{"node-info", set(16, 0xff, 0x90), "malformed MAD: the reply is about attribute 0xff90"},
		{"node-info", set(smpData+2, 0), "malformed MAD: there is no node type 0"},
		{"node-info", set(smpData+36, 2), "malformed MAD: the reply comes from port 2 of 1"},
		{"port-info", set(smpData+32, 0x70), "malformed MAD: there is no port state 0"},
		{"sm-info", set(smpData+20, 4), "malformed MAD: there is no subnet manager state 4"},
		{"group", cut(55), "malformed MAD: the reply has 55 bytes, not 256"},
		{"group", cut(100), "malformed MAD: the attribute has 44 bytes, not 52"},
		{"group", set(saData+38, 0x80), "malformed MAD: the group has MGID ff12:401b:8010::ffff:ffff and MTU code 0"},
		{"node-info", set(4, 0x80, 0x0c), "status 0x000c (unsupported attribute)"},
		{"group", set(4, 0x7f, 0), "status 0x7f00"},
	} {
		_, reply := capture(t, test.capture)
		if _, err := decode(exchanges[test.capture].request, test.spoil(reply)); fmt.Sprint(err) != test.want {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}

func TestSpeedsAndWidths(t *testing.T) {
	const (
		fdr = capExtendedSpeeds
		hdr = fdr | capMask2 | capHDR
		ndr = hdr | capNDR
		xdr = ndr | capExtendedSpeeds2 | capXDR
	)
	for _, test := range []struct {
		width, speed, extended, extended2 byte
		caps                              Capabilities
		want                              string
	}{
		{1, 1, 0, 0, 0, "1 SDR 2.5"},
		{4, 2, 0, 0, 0, "8 DDR 40"},
		{8, 4, 0, 0, xdr, "12 QDR 120"},
		{2, 4, 1, 0, fdr, "4 FDR 56"},
		{2, 1, 2, 0, fdr, "4 EDR 100"},
		{16, 4, 4, 0, hdr, "2 HDR 100"},
		{2, 4, 8, 0, ndr, "4 NDR 400"},
		{2, 4, 8, 1, xdr, "4 XDR 800"},
		{1, 4, 0, 1, xdr, "1 XDR 200"},
		// A field that the capabilities do not vouch for may hold anything.
		{2, 4, 2, 0, 0, "4 QDR 40"},
		{2, 4, 8, 1, ndr, "4 NDR 400"},
		{2, 4, 4, 1, xdr &^ capMask2, "4 QDR 40"},
		{0, 4, 0, 0, 0, "0  0"},
		{2, 0, 0, 0, 0, "0  0"},
	} {
		// Active, enabled and supported are each set alone.
		for which, fields := range []map[int]byte{
			{31: test.width, 35: test.speed << 4, 62: test.extended << 4, 56: test.extended2 << 5},
			{29: test.width, 35: test.speed, 63: test.extended, 56: test.extended2},
			{30: test.width, 32: test.speed << 4, 62: test.extended, 56: test.extended2 << 3},
		} {
			data := make([]byte, smpDataSize)
			for offset, value := range fields {
				data[offset] = value
			}
			data[32] |= 4
			be.PutUint32(data[20:], uint32(test.caps))
			be.PutUint16(data[60:], uint16(test.caps>>32))
			p, err := ParsePortInfo(data)
			lanes, speed, gbps := []LinkModes{p.Active, p.Enabled, p.Supported}[which].Best(p.Capabilities)
			if got := fmt.Sprintf("%d %s %g", lanes, speed, gbps); got != test.want || err != nil {
				t.Errorf("%+v, set %d: got %s, %v", test, which, got, err)
			}
		}
	}
	// The code for 2X is the greatest, but not the widest.
	if lanes, _, _ := (LinkModes{1 | 2 | 16, [3]uint8{7}}).Best(0); lanes != 4 {
		t.Errorf("the best of 1X, 2X and 4X is %dX", lanes)
	}
}

func TestKeysOfManagementAreNeverDecoded(t *testing.T) {
	for name, offset := range map[string]int{"port-info": smpData, "sm-info": smpData + 8, "port-record": saData + 4} {
		_, reply := capture(t, name)
		copy(reply[offset:], "a secret")
		if got, err := decode(exchanges[name].request, reply); err != nil || !reflect.DeepEqual(got, exchanges[name].want) {
			t.Errorf("%s: the key changes the result to %+v, %v", name, got, err)
		}
	}
}

func TestACreatedGroupIsTheBestThatThePortAllows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 1000 {
		key := uint16(random.Uint32())
		want := Group{
			MGID: BroadcastGID(key), QKey: random.Uint32(), PKey: key, SL: uint8(random.IntN(16)),
			MTU: 256 + random.IntN(8000), Gbps: 2.5 + float64(random.IntN(1<<random.IntN(12))),
		}
		request := CreateGroup(want, GID(random.Uint64(), random.Uint64()))
		got, err := ParseGroup(request.Bytes[saData:])
		better := func(gbps float64) bool { return gbps > got.Gbps && gbps <= want.Gbps }
		if err != nil || got.Gbps > want.Gbps || slices.ContainsFunc(rates[:], better) || got.MTU > want.MTU || got.MTU < 4096 && 2*got.MTU <= want.MTU {
			t.Fatalf("asked for %+v, got %+v, %v", want, got, err)
		}
		if want.MTU, want.Gbps = got.MTU, got.Gbps; got != want {
			t.Fatalf("asked for %+v, got %+v", want, got)
		}
	}
}

func TestGroupMTUs(t *testing.T) {
	request := CreateGroup(Group{MGID: BroadcastGID(0xffff)}, GID(1, 1))
	record := request.Bytes[saData:]
	for code, want := range []int{0, 256, 512, 1024, 2048, 4096, 8192, 10240, 0} {
		record[38] = selectExactly | uint8(code)
		if got, err := ParseGroup(record); got.MTU != want || (err != nil) != (want == 0) {
			t.Errorf("code %d gives MTU %d, %v; want %d", code, got.MTU, err, want)
		}
	}
}

// checkAnyReply demands a result or a classified error, whatever was asked.
func checkAnyReply(t *testing.T, reply []byte) {
	ID(reply)
	Busy(reply)
	for _, e := range exchanges {
		got, err := decode(e.request, reply)
		var status Status
		if err != nil && !errors.Is(err, ErrMalformed) && !errors.As(err, &status) {
			t.Fatalf("%x: %v", reply, err)
		}
		if text, ok := got.(string); ok && strings.Contains(text, "\x00") {
			t.Fatalf("%x: the description is %q", reply, text)
		}
		if _, err := parsers[e.request.Attribute()](reply); err != nil && !errors.Is(err, ErrMalformed) {
			t.Fatalf("%x as data: %v", reply, err)
		}
	}
}

func TestDamagedReplies(t *testing.T) {
	for name := range exchanges {
		random := rand.New(rand.NewPCG(1, 0))
		_, reply := capture(t, name)
		for size := range len(reply) {
			checkAnyReply(t, reply[:size:size])
			damaged := slices.Clone(reply)
			for range 4 {
				damaged[random.IntN(128)] = byte(random.Uint32())
			}
			checkAnyReply(t, damaged)
		}
	}
}

func FuzzReply(f *testing.F) {
	for name := range exchanges {
		_, reply := capture(f, name)
		f.Add(reply)
	}
	f.Fuzz(checkAnyReply)
}
