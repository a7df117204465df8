package efi

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
)

var (
	ibboot   = option(1, "Disk", pci+partition+file)
	active   = option(1, "Disk", pci+sata)
	disabled = option(0, "Disk", pci+sata)
	setup    = option(0x109, "Disk", pci+sata)
)

func firmware(t *testing.T, values map[string]string) variables {
	v := variables(t.TempDir())
	for name, value := range values {
		if err := os.WriteFile(v.file(name), []byte("\x07\x00\x00\x00"+value), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return v
}

// goOn sets BootNext to the order's next entry.
func goOn(v variables) (string, error) {
	order, err := v.order()
	if err != nil {
		return "", err
	}
	next, _ := order.Next()
	return v.bootNext(next.Name())
}

func TestBootNext(t *testing.T) {
	for name, c := range map[string]struct{ current, order, want, next string }{
		"the following entry":   {"\x01\x00", "\x02\x00\x01\x00\xab\x01", "Boot01AB (Disk)", "\xab\x01"},
		"past unusable entries": {"\x01\x00", "\x01\x00\x03\x00\x04\x00\x05\x00\x06\x00\x01\x00\x02\x00", "Boot0002 (Disk)", "\x02\x00"},
		"after a one-time boot": {"\x09\x00", "\x01\x00\x02\x00", "Boot0001 (Disk)", "\x01\x00"},
		"past the network":      {"\x01\x00", "\x01\x00\x10\x00\x11\x00\x02\x00", "Boot0002 (Disk); network entries passed over: 2", "\x02\x00"},
		"past ibboot again":     {"\x01\x00", "\x01\x00\x12\x00\x02\x00", "Boot0002 (Disk)", "\x02\x00"},
		"a plain disk first":    {"\x01\x00", "\x01\x00\x13\x00\x14\x00\x02\x00\xab\x01", "Boot0002 (Disk)", "\x02\x00"},
		"a vendor's path last":  {"\x01\x00", "\x01\x00\x13\x00\x14\x00\x10\x00", "Boot0014 (RAID)", "\x14\x00"},
		"only the shell":        {"\x01\x00", "\x01\x00\x13\x00", "no later entry", ""},
		"only the network":      {"\x10\x00", "\x02\x00\x10\x00\x11\x00", "no later entry", ""},
		"the last entry":        {"\x01\x00", "\x02\x00\x01\x00\x04\x00", "no later entry", ""},
		"a bad BootCurrent":     {"\x01", "\x01\x00\x02\x00", "BootCurrent has 1 bytes", ""},
	} {
		t.Run(name, func(t *testing.T) {
			v := firmware(t, map[string]string{
				"BootCurrent": c.current, "BootOrder": c.order, "Boot0001": ibboot, "Boot0002": active,
				"Boot0003": disabled, "Boot0004": setup, "Boot0005": "\x01", "Boot01AB": active,
				"Boot0010": option(1, "PXEv6", pci+mac+ipv6), "Boot0011": option(1, "HTTPv4", pci+mac+ipv4+uri),
				"Boot0012": option(1, "Another name", pci+partition+file),
				"Boot0013": option(1, "UEFI: Built-in EFI Shell", zeroNode(4, 3, 16)), "Boot0014": option(1, "RAID", vendor),
			})
			got, err := goOn(v)
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
			next, err := os.ReadFile(v.file("BootNext"))
			if c.next == "" && !errors.Is(err, fs.ErrNotExist) || c.next != "" && string(next) != "\x07\x00\x00\x00"+c.next {
				t.Errorf("BootNext is %q (%v), want %q", next, err, c.next)
			}
		})
	}
}

func FuzzBootNext(f *testing.F) {
	f.Add("\x01\x00\x02\x00", active)
	f.Add("\x02\x00\x01", "\x01\x00\x00\x00\x00\x00\x1b\x00\n\x00x")
	f.Fuzz(func(t *testing.T, order, option string) {
		v := firmware(t, map[string]string{"BootCurrent": "\x01\x00", "BootOrder": order, "Boot0001": ibboot, "Boot0002": option})
		entry, err := goOn(v)
		if err == nil && (!strings.HasPrefix(entry, "Boot0002 (") || strings.ContainsAny(entry, "\n\x1b")) {
			t.Errorf("went on to %q", entry)
		}
	})
}
