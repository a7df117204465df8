package kmod

import (
	"maps"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
)

func TestStorageIsLoadedOnlyWhenAskedFor(t *testing.T) {
	kernel := kmodtest.Kernel()
	maps.Copy(kernel, files{
		"nvme.ko.zst":       kmodtest.Module("alias=pci:v*d*sv*sd*bc01sc08i02*"),
		"ahci.ko.zst":       kmodtest.Module("alias=pci:v*d*sv*sd*bc01sc06i01*"),
		"virtio_pci.ko.zst": kmodtest.Module("alias=pci:v00001AF4d*sv*sd*bc*sc*i*"),
		"sd_mod.ko.zst":     kmodtest.Module("alias=scsi:t-0x00*"),
	})
	n := newNode(t, kernel)
	plug := func(number int, class, modalias string) {
		n.plug(number, modalias)
		n.write(slot(number)+"/class", class)
	}
	loadsStorage := func(want string) error {
		t.Helper()
		n.loaded = nil
		err := n.LoadStorage(t.Context())
		if got := strings.Join(n.loaded, " "); got != want {
			t.Errorf("loaded %q, want %q", got, want)
		}
		return err
	}
	plug(1, "0x010601", "pci:v00008086d00002922sv00001AF4sd00001100bc01sc06i01")
	plug(2, "0x020000", "pci:v00001AF4d00001000sv00001AF4sd00000001bc02sc00i00")
	n.loads("")
	must(t, loadsStorage("ahci"))
	n.write("sys/bus/scsi/devices/0:0:0:0/modalias", "scsi:t-0x00")
	must(t, loadsStorage("sd_mod"))

	n.refuses = map[string]error{"nvme": unix.EKEYREJECTED}
	plug(3, "0x010802", "pci:v00001B36d00000010sv00001AF4sd00001100bc01sc08i02")
	if err := loadsStorage(""); err == nil || !strings.Contains(err.Error(), "loading nvme: this kernel does not trust") {
		t.Errorf("a refused driver gives %v", err)
	}
	must(t, loadsStorage(""))
}
