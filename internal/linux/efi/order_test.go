package efi

import (
	"fmt"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/disk"
)

func entryOf(t *testing.T, value string) Entry {
	t.Helper()
	option, err := parseLoadOption([]byte(value))
	if err != nil {
		t.Fatal(err)
	}
	return newEntry(0, option, 0)
}

func dataNode(kind uint16, data string) string {
	return string([]byte{byte(kind >> 8), byte(kind), byte(4 + len(data)), 0}) + data
}

func TestOrderAndANamedEntry(t *testing.T) {
	v := firmware(t, map[string]string{
		"BootCurrent": "\x01\x00", "BootOrder": "\x02\x00\x01\x00\x10\x00\x03\x00\x04\x00\x05\x00",
		"Boot0001": ibboot, "Boot0002": active, "Boot0003": disabled, "Boot0004": active, "Boot0005": active, "Boot0010": option(1, "PXE", pci+mac),
	})
	order, err := v.order()
	if got := fmt.Sprint(order.Earlier, order.Current, order.Later, err); got != "[Boot0002 (Disk)] Boot0001 (Disk) [Boot0004 (Disk) Boot0005 (Disk)] <nil>" {
		t.Errorf("the order is %s", got)
	}
	if entry, err := v.bootNext("Boot0005"); entry != "Boot0005 (Disk); network entries passed over: 1" || err != nil {
		t.Errorf("went on to %q: %v", entry, err)
	}
}

func TestWhatAnEntryNames(t *testing.T) {
	const place = "\x02\x00\x00\x00" + "0123456789abcdef"
	program := dataNode(nodeFile, "\\\x00a\x00\x00\x00")
	for signature, want := range map[string]string{
		"\x28\x73\x2a\xc1\x1f\xf8\xd2\x11\xba\x4b\x00\xa0\xc9\x3e\xc9\x3b\x02\x02": "c12a7328-f81f-11d2-ba4b-00a0c93ec93b",
		"\x78\x56\x34\x12\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\x01": "12345678-02",
		"cut": "",
	} {
		e := entryOf(t, option(1, "debian", dataNode(nodePartition, place+signature)+program)+"RC")
		if e.Partition != want || e.File != `\a` || string(e.Arguments) != "RC" {
			t.Errorf("partition %q, file %q and arguments %q; want %q", e.Partition, e.File, e.Arguments, want)
		}
	}
}

func TestWhereAnEntryLeads(t *testing.T) {
	root := dataNode(nodeACPI, "\xd0\x41\x03\x0a\x01\x00\x00\x00")
	controller := root + dataNode(nodePCI, "\x02\x1c") + dataNode(nodePCI, "\x00\x00")
	place := disk.Place{Root: 1, Route: []byte{0x1c<<3 | 2, 0}, Unit: 2}
	for name, c := range map[string]struct {
		path string
		want bool
	}{
		"the SATA port":       {controller + dataNode(nodeSATA, "\x02\x00\xff\xff\x00\x00"), true},
		"another SATA port":   {controller + dataNode(nodeSATA, "\x03\x00\xff\xff\x00\x00"), false},
		"the namespace":       {controller + dataNode(nodeNVMe, "\x02\x00\x00\x00-EUI-64-"), true},
		"another namespace":   {controller + dataNode(nodeNVMe, "\x01\x00\x00\x00-EUI-64-"), false},
		"any SCSI target":     {controller + zeroNode(3, 2, 4), true},
		"only the bridge":     {root + dataNode(nodePCI, "\x02\x1c"), false},
		"another root":        {zeroNode(2, 1, 8) + controller[len(root):], false},
		"a CD":                {controller + zeroNode(4, 2, 20), false},
		"a vendor's own path": {vendor, false},
	} {
		if got := entryOf(t, option(1, "", c.path)).MayBeAt(place); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
