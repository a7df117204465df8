package connectx

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

// The example of RFC 1071, section 3.
func TestSum(t *testing.T) {
	if got := sum(0, []byte{0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7}); got != 0xddf2 {
		t.Errorf("the sum is %#x", got)
	}
}

// largeSend returns an IPoIB payload that is one TCP segment with FIN and ACK.
func largeSend(version byte, data []byte) []byte {
	ip := []byte{0x08, 0x00, 0, 0, 0x45, 13: protocolTCP, 16: 192, 0, 2, 1, 192, 0, 2, 2}
	if version == 6 {
		ip = []byte{0x86, 0xdd, 0, 0, 0x60, 10: protocolTCP, 12: 0xfe, 0x80, 43: 1}
	}
	return slices.Concat(ip, []byte{4: 0xff, 0xff, 0xff, 0x00, 12: 0x50, 0x11, 19: 0}, data)
}

func TestSegmentsAreValidAndAddUp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		data, mss, version := make([]byte, 1+random.IntN(9000)), 1+random.IntN(4000), []byte{4, 6}[random.IntN(2)]
		for i := range data {
			data[i] = byte(random.Uint32())
		}
		packets, err := offloads{checksumIP | checksumTransport, true, mss}.apply(largeSend(version, data))
		check(t, err)
		var joined []byte
		for i, p := range packets {
			h := parseHeaders(p)
			ip, tcp := p[ipoibHeader:], p[h.transport:]
			validIP := version == 4 && int(be.Uint16(ip[2:])) == len(ip) && sum(0, ip[:ipv4Header]) == 0xffff ||
				version == 6 && int(be.Uint16(ip[4:])) == len(tcp)
			pseudoHeader := slices.Concat(h.addresses, []byte{0, protocolTCP}, be.AppendUint16(nil, uint16(len(tcp))))
			inOrder, final := be.Uint32(tcp[4:]) == 0xffffff00+uint32(len(joined)), tcp[13]&1 != 0
			if !validIP || sum(0, append(pseudoHeader, tcp...)) != 0xffff || !inOrder || final != (i == len(packets)-1) || len(tcp) > tcpHeader+mss {
				t.Fatalf("packet %d of %d bytes cut by %d is % x", i, len(data), mss, p[:h.transport+tcpHeader])
			}
			joined = append(joined, tcp[tcpHeader:]...)
		}
		if !bytes.Equal(joined, data) {
			t.Fatalf("%d bytes cut by %d do not add up", len(data), mss)
		}
	}
}

func FuzzOffloads(f *testing.F) {
	f.Add(largeSend(4, []byte("hello")), true, uint16(2))
	f.Add(largeSend(6, []byte("hello")), false, uint16(0))
	f.Fuzz(func(t *testing.T, payload []byte, segment bool, mss uint16) {
		packets, err := offloads{checksumIP | checksumTransport, segment, int(mss)}.apply(slices.Clone(payload))
		if !segment && (err != nil || len(packets) != 1 || len(packets[0]) != len(payload)) {
			t.Errorf("a plain send became %d packets: %v", len(packets), err)
		}
	})
}
