package mad

import (
	"bytes"
	"encoding/hex"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
)

func qdrPort(lid uint16, caps Capabilities) PortInfo {
	offered := LinkModes{1 | 2, [3]uint8{1 | 2 | 4}}
	return PortInfo{
		Prefix: 0xfe80 << 48, LID: lid, SMLID: 1, Capabilities: caps, State: 4, Physical: 5, MTU: 4096, MaxMTU: 4096,
		Active: LinkModes{2, [3]uint8{4}}, Enabled: offered, Supported: offered,
	}
}

var (
	toHead   = []uint8{1, 1}
	allHosts = Group{MGID: netip.MustParseAddr("ff12:401b:8030::1"), QKey: 0x0b1b, MLID: 0xc009, PKey: 0x8030, MTU: 2048, Gbps: 10}
)

// exchanges holds, for each capture, our way to ask the same, and the answer.
// The values are those that smpquery, sminfo and saquery printed.
var exchanges = map[string]struct {
	request Request
	want    any
}{
	"node-info": {Get(toHead, AttrNodeInfo, 0), NodeInfo{
		Type: NodeAdapter, Ports: 1, LocalPort: 1, PartitionCap: 128, Vendor: 0x001405,
		SystemGUID: 0x0002c90300a00010, NodeGUID: 0x0002c90300a00010, PortGUID: 0x0002c90300a00011,
	}},
	"description": {Get([]uint8{1}, AttrNodeDescription, 0), "lab-switch"},
	"port-info":   {Get(toHead, AttrPortInfo, 1), qdrPort(1, 0x2018802)},
	"keys":        {Get(toHead, AttrPKeyTable, 0), [KeysPerBlock]uint16{0xffff, 0x8010, 0x8030}},
	"sm-info":     {Get(toHead, AttrSMInfo, 0), SMInfo{GUID: 0x0002c90300a00011, Activity: 78, Priority: 7, State: "master"}},
	"group": {GetGroup(BroadcastGID(0x0010)), Group{
		MGID: netip.MustParseAddr("ff12:401b:8010::ffff:ffff"), QKey: 0x0b1b, MLID: 0xc001, PKey: 0x8010, MTU: 4096, Gbps: 40,
	}},
	"port-record": {GetPortRecord(1), qdrPort(3, 0x2018800)}, // the reply is about another port
	"create":      {CreateGroup(allHosts, GID(0xfe80<<48, 0x0002c90300a00021)), allHosts},
}

func capture(t testing.TB, name string) (request, reply []byte) {
	t.Helper()
	file, err := os.ReadFile("testdata/captures.txt")
	if err != nil {
		t.Fatal(err)
	}
	unhex := func(digits string) []byte {
		packet := make([]byte, Size)
		if _, err := hex.Decode(packet, []byte(digits)); err != nil {
			t.Fatal(err)
		}
		return packet
	}
	for line := range strings.Lines(string(file)) {
		if fields := strings.Fields(line); fields[0] == name {
			return unhex(fields[1]), unhex(fields[2])
		}
	}
	t.Fatalf("there is no capture %s", name)
	return nil, nil
}

func TestRepliesReadAsOtherToolsReadThem(t *testing.T) {
	for name, e := range exchanges {
		_, reply := capture(t, name)
		if got, err := decode(e.request, reply); err != nil || !reflect.DeepEqual(got, e.want) || Busy(reply) {
			t.Errorf("%s: %v\n got %+v\nwant %+v", name, err, got, e.want)
		}
	}
}

func TestRequestsAreWrittenAsOtherToolsWriteThem(t *testing.T) {
	for name, e := range exchanges {
		theirs, _ := capture(t, name)
		ours := e.request
		id, _ := ID(theirs)
		ours.SetID(id)
		clear(theirs[8:12]) // the kernel's half of the id
		switch {
		case ours.Class() == ClassDirected:
			theirs[6] = 0                                // the hop pointer moves on the way,
			clear(theirs[smpPath+64:])                   // as the return path grows
			clear(theirs[smpData : smpData+smpDataSize]) // a Get's data is ignored
		case name == "create":
			theirs[saMask+6] &^= 0x40 // Linux also insists on a hop limit,
			theirs[saData+48] |= 0x20 // and leaves the scope to the MGID
		default:
			theirs[3] = methodGet // saquery asks for a table
		}
		if !bytes.Equal(ours.Bytes[:], theirs) {
			t.Errorf("%s:\n  ours %x\ntheirs %x", name, ours.Bytes, theirs)
		}
	}
}
