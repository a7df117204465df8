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

func legacy(deviceType string) string { return "\x05\x01\x09\x00" + deviceType + "\x00\x00\x00\x00" }

func TestWhatEachOptionStarts(t *testing.T) {
	const shellFile = "\x04\x04\x1a\x00\\\x00S\x00h\x00e\x00l\x00l\x00.\x00e\x00f\x00i\x00\x00\x00"
	for _, c := range []struct {
		description, path string
		want              kind
	}{
		{"a whole disk", pci + sata, surelyDisk},
		{"an installed system", partition + file, surelyDisk},
		{"a disk with PXE in its name", pci + sata, surelyDisk},
		{"iSCSI", pci + mac + ipv4 + zeroNode(3, 19, 14), surelyDisk},
		{"NVMe over TCP", pci + mac + ipv6 + zeroNode(3, 34, 17) + partition + file, surelyDisk},
		{"a legacy disk", legacy("\x02"), surelyDisk},
		{"UEFI Misc Device", pci, surelyDisk},
		{"Hard Disk", vendor, maybeDisk},
		{"Integrated RAID Controller 1: EFI Fixed Disk Boot Device 1", vendor, maybeDisk},
		{"UEFI:Removable Device", legacy("\x82"), maybeDisk},

		{"a card", pci + mac, network},
		{"IPv4", pci + ipv4, network},
		{"IPv6", pci + ipv6, network},
		{"InfiniBand", pci + zeroNode(3, 9, 44), network},
		{"only a URI", uri, network},
		{"a downloaded ISO", pci + mac + ipv4 + uri + partition + file, network},
		{"a legacy card", legacy("\x06"), network},
		{"an option ROM", legacy("\x80"), network},
		{"IBA GE Slot 0100", legacy("\x80"), network},
		{"UEFI:Network Device", legacy("\x83"), network},
		{"PXE Device 1", vendor, network},
		{"Embedded NIC 1 Port 1 Partition 1", vendor, network},
		{"a Dell port", vendor[:4] + dellNetwork, network},
		{"Slot 2: Mellanox ConnectX-6", pci, network},
		{"Onboard LAN1", pci + vendor, network},

		{"built in", zeroNode(4, 7, 16) + zeroNode(4, 6, 16), other},
		{"UEFI: Built-in EFI Shell", zeroNode(4, 3, 16), other},
		{"a tool on a disk", partition + shellFile, other},
		{"Enter Setup", vendor, other},
		{"no path", "", other},
	} {
		o, err := parseLoadOption([]byte(option(1, c.description, c.path) + mac)) // arguments are not a path
		if err != nil || o.kind() != c.want || o.description != c.description {
			t.Errorf("%s: got the kind %d, %v; want %d", c.description, o.kind(), err, c.want)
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
		isCard := slices.Contains(nodes, mac) || slices.Contains(nodes, uri)
		if o, err := parseLoadOption(data); err != nil || len(o.path) != len(nodes) || (o.kind() == network) != isCard {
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
		if !strings.HasSuffix(string(data), o.target) || err != nil && o.kind() != other {
			t.Errorf("got %+v, %v", o, err)
		}
	})
}
