package efi

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

// Device path nodes, with the types and sizes of the UEFI specification.
var (
	pci       = zeroNode(1, 1, 2)
	vendor    = zeroNode(1, 4, 16)
	mac       = zeroNode(3, 11, 33)
	ipv4      = zeroNode(3, 12, 23)
	ipv6      = zeroNode(3, 13, 56)
	uri       = zeroNode(3, 24, 0)
	sata      = zeroNode(3, 18, 6)
	partition = zeroNode(4, 1, 38)
	file      = zeroNode(4, 4, 12)
)

func zeroNode(kind, subtype byte, size int) string {
	return string(append([]byte{kind, subtype, byte(4 + size), 0}, make([]byte, size)...))
}

func option(attributes uint32, description, path string) string {
	path += "\x7f\xff\x04\x00"
	b := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint32(nil, attributes), uint16(len(path)))
	for _, word := range utf16.Encode([]rune(description + "\x00")) {
		b = binary.LittleEndian.AppendUint16(b, word)
	}
	return string(b) + path
}

func TestWhichOptionsBootADisk(t *testing.T) {
	for _, c := range []struct {
		description, path string
		want              bool
	}{
		{"a whole disk", pci + sata, true},
		{"an installed system", partition + file, true},
		{"a disk with PXE in its name", pci + sata, true},
		{"iSCSI", pci + mac + ipv4 + zeroNode(3, 19, 14), true},
		{"NVMe over TCP", pci + mac + ipv6 + zeroNode(3, 34, 17) + partition + file, true},
		{"a legacy disk", "\x05\x01\x09\x00\x02\x00\x00\x00\x00", true},
		{"Hard Disk", vendor, true},
		{"a card", pci + mac, false},
		{"IPv4", pci + ipv4, false},
		{"IPv6", pci + ipv6, false},
		{"InfiniBand", pci + zeroNode(3, 9, 44), false},
		{"only a URI", uri, false},
		{"a downloaded ISO", pci + mac + ipv4 + uri + partition + file, false},
		{"a legacy card", "\x05\x01\x09\x00\x06\x00\x00\x00\x00", false},
		{"PXE Device 1", vendor, false},
		{"the firmware's shell", zeroNode(4, 7, 16) + zeroNode(4, 6, 16), false},
	} {
		o, err := parseLoadOption([]byte(option(1, c.description, c.path) + mac)) // arguments are not a path
		if err != nil || o.bootsDisk() != c.want || o.description != c.description {
			t.Errorf("%s: got %+v, %v; want a disk: %v", c.description, o, err, c.want)
		}
	}
}

func TestOnlyWholeOptionsParse(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		nodes := make([]string, random.IntN(6))
		for i := range nodes {
			nodes[i] = []string{pci, mac, uri, sata, partition, file}[random.IntN(6)]
		}
		data := []byte(option(1, strings.Repeat("é", random.IntN(9)), strings.Join(nodes, "")))
		network := slices.Contains(nodes, mac) || slices.Contains(nodes, uri)
		if o, err := parseLoadOption(data); err != nil || len(o.path) != len(nodes) || o.bootsNetwork() != network {
			t.Fatalf("%x gives %+v, %v", data, o, err)
		}
		for size := range data {
			if _, err := parseLoadOption(data[:size]); err == nil {
				t.Fatalf("%x parses, though it is cut off", data[:size])
			}
		}
	}
}

func FuzzParseLoadOption(f *testing.F) {
	f.Add([]byte(option(1, "PXE", pci+mac+ipv4)))
	f.Add([]byte(option(1, "", "\x05\x01\x04\x00")))
	f.Add([]byte(option(1, "no length", "\x01\x01\x00\x00")))
	f.Fuzz(func(t *testing.T, data []byte) {
		o, err := parseLoadOption(data)
		if !strings.HasSuffix(string(data), o.target) || o.bootsDisk() && (err != nil || o.bootsNetwork()) {
			t.Errorf("got %+v, %v", o, err)
		}
	})
}
