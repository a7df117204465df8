package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/report"
)

// A node is a Machine whose sysfs is a folder.
type node struct {
	*Machine
	t       *testing.T
	garbled string // the name of a disk
}

const root = "devices/pci0000:00/"

func newNode(t *testing.T) *node {
	n := &node{t: t, Machine: &Machine{log: report.Lines(nil), sys: sysfs.Dir(t.TempDir()), namespaces: func(string) int { return 1 }}}
	n.open = func(name string) (*io.SectionReader, int64, error) {
		if name == n.garbled {
			return gptDisk(512, nil).with(512, "x").reader(), 512, nil
		}
		return mbrDisk().reader(), 512, nil
	}
	n.write(root+"firmware_node/uid", "3")
	return n
}

func (n *node) write(name, content string) { kmodtest.Files{name: content}.Write(n.t, string(n.sys)) }

func (n *node) link(name, target string) {
	kmodtest.Links{name: string(n.sys.In(target))}.Write(n.t, string(n.sys))
}

func (n *node) controller(dir, class, driver string) {
	n.write(root+dir+"/class", class)
	n.link("bus/pci/devices/"+path.Base(dir), root+dir)
	if driver != "" {
		n.write("bus/pci/drivers/"+driver+"/bind", "")
		n.link(root+dir+"/driver", "bus/pci/drivers/"+driver)
	}
}

func (n *node) disk(dir string) {
	n.write(dir+"/size", "1024")
	n.link("block/"+path.Base(dir), dir)
}

func (n *node) sata() {
	const port = root + "0000:00:1f.2/ata7/"
	n.controller("0000:00:1f.2", "0x010601", "ahci")
	n.write(port+"ata_port/ata7/port_no", "3")
	n.disk(port + "host6/target6:0:0/6:0:0:0/block/sda")
}

const nvme = root + "0000:00:1c.2/0000:05:00.0/nvme/nvme0"

func (n *node) nvme(state string) {
	n.controller("0000:00:1c.2/0000:05:00.0", "0x010802", "nvme")
	n.write(nvme+"/state", state)
}

func (n *node) has(want, wantErr string) []*Disk {
	n.t.Helper()
	disks, err := n.Disks(n.t.Context())
	var names []string
	for _, d := range disks {
		names = append(names, d.Name)
	}
	if got := strings.Join(names, " "); got != want || (err != nil) != (wantErr != "") || !strings.Contains(fmt.Sprint(err), wantErr) {
		n.t.Fatalf("got %q and %v, want %q and %q", got, err, want, wantErr)
	}
	return disks
}

func TestOnlyLocalDisksAreListed(t *testing.T) {
	n := newNode(t)
	n.sata()
	n.disk(root + "0000:00:1f.2/ata8/host7/target7:0:0/7:0:0:0/block/sr0")
	n.controller("0000:00:14.0", "0x0c0330", "xhci_hcd")
	n.disk(root + "0000:00:14.0/usb1/host9/block/sdb")
	n.disk("devices/virtual/block/dm-0")

	const subsystem = "devices/virtual/nvme-subsystem/nvme-subsys0"
	n.nvme("live")
	n.disk(nvme + "/nvme0c0n1")
	n.write(nvme+"/nvme0c0n1/hidden", "1")
	n.disk(subsystem + "/nvme0n1")
	n.write(subsystem+"/nvme0n1/nsid", "4")
	n.link(subsystem+"/nvme0n1/device", subsystem)
	n.link(subsystem+"/nvme0", nvme)

	disks := n.has("sda nvme0n1", "")
	if got := fmt.Sprint(disks[0].Place, disks[1].Place); got != "{0000:00:1f.2 3 [250] 2} {0000:05:00.0 3 [226 0] 4}" {
		t.Errorf("their places are %s", got)
	}
}

func TestASlowDiskIsWaitedFor(t *testing.T) {
	const scsi = root + "0000:00:1f.2/ata9/host8/target8:0:0/8:0:0:0"
	for want, c := range map[string]struct{ before, later func(*node) }{
		"sda nvme0n1": {
			func(n *node) { n.nvme("connecting") },
			func(n *node) { n.write(nvme+"/state", "live"); time.Sleep(time.Second); n.disk(nvme + "/nvme0n1") },
		},
		"sda nvme0n1 nvme0n2": {
			func(n *node) { n.nvme("live"); n.disk(nvme + "/nvme0n1"); n.namespaces = func(string) int { return 2 } },
			func(n *node) { n.disk(nvme + "/nvme0n2") },
		},
		"sdb sda": {
			func(n *node) { n.write(scsi+"/type", "0"); n.link("bus/scsi/drivers/sd/8:0:0:0", scsi) },
			func(n *node) { n.disk(scsi + "/block/sdb") },
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			n := newNode(t)
			n.sata()
			c.before(n)
			time.AfterFunc(20*time.Second, func() { c.later(n) })
			n.has(want, "")
		})
	}
}

func TestADiskThatMayBeMissingIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		n.sata()
		n.controller("0000:00:03.0", "0x010400", "")
		n.has("sda", "no driver has taken the storage controller 0000:00:03.0")
		n.garbled = "sda"
		n.has("", "the partition table of sda cannot be used: its GPT header is missing")

		n.garbled = ""
		n.nvme("resetting")
		began := time.Now()
		n.has("sda", "the storage controller 0000:05:00.0 has not shown all its disks")
		if took := time.Since(began); took < settleTimeout || took > settleTimeout+time.Second {
			t.Errorf("the wait took %v", took)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if disks, err := n.Disks(ctx); disks != nil || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a wait that is cut short gives %v and %v", disks, err)
		}
	})
}

func TestMountPoints(t *testing.T) {
	const mountinfo = "25 1 8:2 / / rw - ext4 /dev/sda2 rw\n26 25 8:1 /sub /bound rw - xfs /dev/sda1 rw\n27 25 8:1 / /my\\040boot rw - xfs /dev/sda1 rw\ncut"
	if got := mountPoints(mountinfo, "8:1"); !slices.Equal(got, []string{"/my boot"}) {
		t.Errorf("got %q", got)
	}
}
