package smc

import (
	"errors"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// files are the attributes of a device in sysfs. "-> x" makes a symbolic link,
// and "unreadable" an attribute whose read fails.
type files map[string]string

func (f files) with(changes files) files {
	f = maps.Clone(f)
	maps.Copy(f, changes)
	return f
}

// connectX is an Active port, as mlx5 shows it.
var connectX = files{
	"node_guid":              "0002:c903:00aa:0010",
	"sys_image_guid":         "0002:c903:00aa:0013",
	"device":                 "-> 0000:3b:00.0",
	"device/driver":          "-> mlx5_core",
	"device/subsystem":       "-> pci",
	"device/vendor":          "0x15b3",
	"device/device":          "0x101b",
	"ports/1/link_layer":     "InfiniBand",
	"ports/1/state":          "4: ACTIVE",
	"ports/1/phys_state":     "5: LinkUp",
	"ports/1/cap_mask":       "0xa651e848",
	"ports/1/lid":            "0x11",
	"ports/1/lid_mask_count": "0",
	"ports/1/sm_lid":         "0x1",
	"ports/1/sm_sl":          "0",
	"ports/1/rate":           "40 Gb/sec (4X QDR)",
	"ports/1/gids/0":         "fe80:0000:0000:0000:0002:c903:00aa:0011",
	"ports/1/pkeys/0":        "0xffff",
	"ports/1/pkeys/1":        "0x0000",
}

var (
	noCable = files{"ports/1/state": "1: DOWN", "ports/1/phys_state": "2: Polling", "ports/1/rate": "unreadable"}
	noSM    = files{"ports/1/state": "2: INIT", "ports/1/phys_state": "5: LinkUp"}

	omniPath = connectX.with(files{
		"device/driver": "-> hfi1", "device/vendor": "0x8086", "device/device": "0x24f0",
		"ports/1/rate": "100 Gb/sec (4X EDR)", "ports/1/lid": "0x10002",
		"ports/1/pkeys/0": "0x8001", "ports/1/pkeys/1": "0x7fff", "ports/1/pkeys/2": "0x0000",
	})
	roce = connectX.with(files{"ports/1/link_layer": "Ethernet", "ports/1/lid": "0x0", "ports/1/sm_lid": "0x0"})
)

func newClass(t *testing.T) dir {
	class := dir{sysfs.Dir(t.TempDir())}.in("infiniband")
	if err := os.Mkdir(string(class.Dir), 0o755); err != nil {
		t.Fatal(err)
	}
	return class
}

// put adds a device, or changes some of its attributes.
func (class dir) put(t *testing.T, device string, attributes files) {
	t.Helper()
	var err error
	if function, ok := strings.CutPrefix(attributes["device"], "-> "); ok {
		target := string(class.in("..", function).Dir)
		err = errors.Join(os.MkdirAll(target, 0o755), os.MkdirAll(string(class.in(device).Dir), 0o755),
			os.Symlink(target, string(class.in(device, "device").Dir)))
	}
	for name, content := range attributes {
		if name == "device" {
			continue
		}
		path := string(class.in(device, name).Dir)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			err = errors.Join(err, os.Symlink("../"+target, path))
		} else if content == "unreadable" {
			err = errors.Join(err, os.Mkdir(path, 0o755))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(content+"\n"), 0o644))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Half a description would pass for another port, as it has no PCI address.
func TestPortsLeavesOutADeviceThatGoesWhileItIsRead(t *testing.T) {
	class := newClass(t)
	class.put(t, "mlx5_0", connectX)
	// A pipe in place of the GID holds the reader while the device is removed.
	gid := string(class.in("mlx5_0", "ports/1/gids/0").Dir)
	if err := errors.Join(os.Remove(gid), unix.Mkfifo(gid, 0o644)); err != nil {
		t.Fatal(err)
	}
	removed := make(chan error, 1)
	go func() {
		pipe, err := os.OpenFile(gid, os.O_WRONLY, 0)
		removed <- errors.Join(err, os.RemoveAll(string(class.in("mlx5_0").Dir)), pipe.Close())
	}()

	if ports, err := class.ports(); err != nil || len(ports) > 0 {
		t.Errorf("got %#v, %v; want no port", ports, err)
	}
	if err := <-removed; err != nil {
		t.Fatal(err)
	}
}

func TestPorts(t *testing.T) {
	const guid = 0x0002c90300aa0011
	const pci = "0000:3b:00.0"
	plain := Port{Device: "mlx5_0", Number: 1, LinkLayer: InfiniBand, GUID: guid, PCI: pci, Driver: "mlx5_core"}
	like := func(change func(*Port)) Port {
		p := plain
		change(&p)
		return p
	}
	for name, test := range map[string]struct {
		devices map[string]files
		want    []Port
	}{
		"no adapter": {},
		"a device that is still registering": {
			map[string]files{"mlx5_0": {"ports/1/state": "1: DOWN"}}, nil,
		},
		"names in numerical order": {
			map[string]files{"mlx5_10": connectX, "mlx5_2": connectX},
			[]Port{like(func(p *Port) { p.Device = "mlx5_2" }), like(func(p *Port) { p.Device = "mlx5_10" })},
		},
		"a virtual function on its host": {
			map[string]files{"mlx5_0": connectX.with(files{"device/physfn": "-> 0000:3b:00.1"})},
			[]Port{like(func(p *Port) { p.Virtual = true })},
		},
		"a virtual function in a guest, with no GUID yet": {
			map[string]files{"mlx5_0": connectX.with(files{"device/device": "0x101c", "ports/1/gids/0": "fe80:0000:0000:0000:0000:0000:0000:0000"})},
			[]Port{like(func(p *Port) { p.Virtual, p.GUID = true, 0 })},
		},
		"a multi-plane adapter and its SMI sub-device": {
			map[string]files{
				"mlx5_0": connectX.with(files{"ports/1/cap_mask": "0xa751ec48"}),
				"smi0":   connectX.with(files{"ports/2/link_layer": "InfiniBand"}),
			},
			[]Port{plain},
		},
		"Ethernet on port 1 and InfiniBand on port 2": {
			map[string]files{"mlx5_0": roce.with(files{
				"ports/1/gid_attrs/ndevs/0": "ens1",
				"ports/2/link_layer":        "InfiniBand", "ports/2/gids/0": "fe80:0000:0000:0000:0002:c903:00aa:0012",
			})},
			[]Port{like(func(p *Port) { p.LinkLayer, p.Interface = Ethernet, "ens1" }), like(func(p *Port) { p.Number, p.GUID = 2, guid+1 })},
		},
		"RoCE while its interface is down": {
			map[string]files{"mlx5_0": roce.with(files{
				"ports/1/gids/0": "0000:0000:0000:0000:0000:0000:0000:0000", "ports/1/gid_attrs/ndevs/0": "unreadable",
				"device/net/eth0/dev_port": "1", "device/net/eth1/dev_port": "0",
			})},
			[]Port{like(func(p *Port) { p.LinkLayer, p.GUID, p.Interface = Ethernet, 0, "eth1" })},
		},
		"soft-RoCE": {
			map[string]files{"rxe0": {"parent": "eth0", "ports/1/link_layer": "Ethernet"}},
			[]Port{{Device: "rxe0", Number: 1, LinkLayer: Ethernet, Interface: "eth0"}},
		},
	} {
		class := newClass(t)
		for device, attributes := range test.devices {
			class.put(t, device, attributes)
		}
		if got, err := class.ports(); err != nil || !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: %v\n got %#v\nwant %#v", name, err, got, test.want)
		}
	}
	if got, err := (dir{sysfs.Dir(t.TempDir())}).in("missing").ports(); got != nil || err != nil {
		t.Errorf("without ib_core: got %v, %v", got, err)
	}
}

func TestOmniPathIsReadFromSysfs(t *testing.T) {
	c, a := newClient(t, omniPath, Config{})
	got := update(t, c)
	want := Info{
		Port: got.Port, Source: Sysfs, NoSMP: "an Omni-Path port does not answer InfiniBand SMPs",
		State: Active, Physical: LinkUp, NodeGUID: 0x0002c90300aa0010, SystemGUID: 0x0002c90300aa0013,
		GID: netip.MustParseAddr("fe80::2:c903:aa:11"), LID: 0x10002, SMLID: 1,
		PKeys: []PKey{0x8001, 0x7fff}, DefaultPKey: 0x8001, Rate: Rate{4, "EDR", 100},
	}
	if !reflect.DeepEqual(got, want) || a.count() != 0 {
		t.Errorf("after %d MADs\n got %+v\nwant %+v", a.count(), got, want)
	}
}

func TestADeadPortHasNoRate(t *testing.T) {
	for _, rate := range []string{"unreadable", "10 Gb/sec (4X SDR)"} {
		c, _ := newClient(t, connectX.with(noCable).with(files{"ports/1/rate": rate}), Config{Reach: ReachOff})
		if got := update(t, c); got.State != Down || got.Physical != Polling || got.Rate.String() != "unknown" {
			t.Errorf("%s: got %+v", rate, got)
		}
	}
}

func FuzzParseRate(f *testing.F) {
	for text, want := range map[string]Rate{
		"2.5 Gb/sec (1X SDR)":  {1, "SDR", 2.5},
		"10 Gb/sec (4X)":       {4, "SDR", 10},
		"40 Gb/sec (4X FDR10)": {4, "FDR10", 40},
		"100 Gb/sec (2X HDR)":  {2, "HDR", 100},
		"800 Gb/sec (4X XDR)":  {4, "XDR", 800},
		"NaN Gb/sec (4X QDR)":  {},
		"":                     {},
	} {
		if got := parseRate(text); got != want {
			f.Errorf("%q: got %v, want %v", text, got, want)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r := parseRate(text); r != (Rate{}) && !(r.Gbps > 0 && r.Gbps < 1e6) {
			t.Errorf("%q: got %v", text, r)
		}
	})
}
