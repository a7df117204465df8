package kmod

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/report"
)

// A gpuNode has mlx5 functions, and a kernel that numbers devices as they arrive.
type gpuNode struct {
	*node
	began           time.Time
	takes, firmware map[string]time.Duration // by PCI address

	kernel  sync.Mutex
	boundAt map[string]time.Duration
}

func address(number int) string { return fmt.Sprintf("0000:%02x:00.0", number) }

// newGPUNode has a function for each letter, from slot 0: i for InfiniBand, e for Ethernet,
// and v for one that runs InfiniBand under Ethernet's class.
func newGPUNode(t *testing.T, kinds string) *gpuNode {
	n := &gpuNode{
		node: newNode(t, kmodtest.Kernel()), began: time.Now(),
		takes: map[string]time.Duration{}, firmware: map[string]time.Duration{}, boundAt: map[string]time.Duration{},
	}
	n.write("sys/bus/pci/drivers/mlx5_core/bind", "")
	stems := map[string]string{}
	for i, kind := range kinds {
		n.plug(i, map[rune]string{'i': connectX6, 'e': connectX6Ethernet, 'v': connectX6Ethernet}[kind])
		stems[address(i)] = map[rune]string{'i': stemIPoIB, 'e': stemEthernet, 'v': stemIPoIB}[kind]
	}
	n.initializing = func(function sysfs.Dir) (bool, error) {
		return time.Since(n.began) < n.firmware[pciDevice{dir: function}.address()], nil
	}
	n.bind = func(_, address string) error {
		n.kernel.Lock()
		n.boundAt[address] = time.Since(n.began)
		n.kernel.Unlock()
		time.Sleep(n.takes[address])
		n.register(address, stemDevice)
		n.register(address, stems[address])
		return os.Symlink("../../drivers/mlx5_core", n.path("sys/bus/pci/devices", address, "driver"))
	}
	n.setName = func(from, to string) error {
		n.kernel.Lock()
		defer n.kernel.Unlock()
		if exists(n.entry(to)) {
			return unix.EEXIST
		}
		n.add(n.remove(from), to)
		return nil
	}
	return n
}

func (n *gpuNode) entry(name string) string { return n.path("sys/class", classOf[stemOf(name)], name) }

func (n *gpuNode) owner(name string) string { return sysfs.Dir(n.entry(name)).Link("device") }

func (n *gpuNode) add(address, name string) {
	must(n.t, os.MkdirAll(n.path("sys/bus/pci/devices", address, classOf[stemOf(name)], name), 0o755))
	kmodtest.Links{"device": "../" + address}.Write(n.t, n.entry(name))
}

func (n *gpuNode) remove(name string) (address string) {
	address = n.owner(name)
	must(n.t, os.Remove(n.path("sys/bus/pci/devices", address, classOf[stemOf(name)], name)))
	must(n.t, os.RemoveAll(n.entry(name)))
	return address
}

func (n *gpuNode) register(address, stem string) {
	n.kernel.Lock()
	defer n.kernel.Unlock()
	number := 0
	for exists(n.entry(fmt.Sprint(stem, number))) {
		number++
	}
	n.add(address, fmt.Sprint(stem, number))
}

// start does as a boot does, for so long, and calls check after each Load.
func (n *gpuNode) start(d time.Duration, check func(), addresses ...string) {
	ctx, cancel := context.WithTimeout(n.t.Context(), d)
	defer synctest.Wait()
	defer cancel()
	for ctx.Err() == nil {
		must(n.t, n.Load(ctx))
		check()
		n.Start(ctx, addresses)
		select {
		case <-n.Changed():
		case <-ctx.Done():
		}
	}
}

func (n *gpuNode) wantBound(want map[string]time.Duration) {
	n.t.Helper()
	if fmt.Sprint(n.boundAt) != fmt.Sprint(want) {
		n.t.Errorf("bound at %v, want %v", n.boundAt, want)
	}
}

func TestOnlyTheWantedFunctionsStartAndSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newGPUNode(t, "eiiii")
		for i := range 5 {
			n.takes[address(i)] = 4 * time.Second
		}
		n.start(time.Minute, func() {}, address(3), address(1), address(2))
		n.wantBound(map[string]time.Duration{address(3): 0, address(1): headStart, address(2): headStart})
		if missing := n.Missing(); missing != nil {
			t.Errorf("missing: %v", missing)
		}
		must(t, n.StartAll(t.Context()))
		if slices.ContainsFunc(n.Functions(), func(f Function) bool { return !f.Done }) {
			t.Errorf("StartAll left %+v", n.Functions())
		}
	})
}

// Whichever functions start, in whatever order, no name is ever usable on another port
// than the one that would have it if all had started in turn.
func TestNamesFollowThePCIOrder(t *testing.T) {
	const kinds = "eiieiii"
	// Another driver has eth0.
	want := []string{"mlx5_0 eth1", "mlx5_1 ib0", "mlx5_2 ib1", "mlx5_3 eth2", "mlx5_4 ib2", "mlx5_5 ib3", "mlx5_6 ib4"}
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			n, dice := newGPUNode(t, kinds), rand.New(rand.NewPCG(seed, 0))
			n.add(address(99), "eth0")
			started := dice.Perm(len(kinds))[:1+dice.IntN(len(kinds))]
			var addresses []string
			for _, i := range started {
				addresses = append(addresses, address(i))
				n.takes[address(i)] = time.Duration(dice.IntN(4)) * time.Second
			}
			n.start(time.Minute, func() {
				for i, names := range want {
					for name := range strings.FieldsSeq(names) {
						if owner := n.owner(name); owner != "" && owner != address(i) && n.Usable(owner, name) {
							t.Errorf("seed %d: %s is usable on %s", seed, name, owner)
						}
					}
				}
			}, addresses...)
			for i, f := range n.Functions() {
				there := n.owner(f.Device) == f.Address && n.owner(f.Interface) == f.Address && n.Usable(f.Address, f.Device)
				if f.Device+" "+f.Interface != want[i] || f.Done != slices.Contains(started, i) || there != f.Done {
					t.Errorf("seed %d: %+v is there: %v; started %v", seed, f, there, started)
				}
			}
		})
	}
}

func TestNamesComeBackAfterAFirmwareReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newGPUNode(t, "iii")
		n.start(time.Second, func() {}, address(2))
		n.register(n.remove("mlx5_2"), stemDevice)
		if n.Usable(address(2), "mlx5_0") {
			t.Error("the third function is usable as mlx5_0")
		}
		must(t, n.Load(t.Context()))
		if n.owner("mlx5_2") != address(2) || !n.Usable(address(2), "mlx5_2") {
			t.Errorf("mlx5_2 is on %q", n.owner("mlx5_2"))
		}
	})
}

// A USB adapter, say, may appear while a function's name is still free.
func TestALateDeviceGivesUpAFunctionsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newGPUNode(t, "e")
		must(t, n.Load(t.Context()))
		n.add(address(99), "eth0")
		if n.Usable(address(99), "eth0") {
			t.Error("the late device is usable as eth0")
		}
		n.start(time.Second, func() {}, address(0))
		if n.owner("eth0") != address(0) || n.owner("eth1") != address(99) || !n.Usable(address(0), "eth0") || !n.Usable(address(99), "eth1") {
			t.Errorf("eth0 is on %q, and eth1 on %q", n.owner("eth0"), n.owner("eth1"))
		}
	})
}

func TestANameThatCannotBeFreedIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newGPUNode(t, "e")
		must(t, n.Load(t.Context()))
		n.add(address(99), "eth0")
		n.setName = func(string, string) error { return unix.EBUSY }
		n.start(time.Second, func() {}, address(0))
		n.misses("it cannot be given its name", "busy")
	})
}

func TestNamesHoldWhenThePCIClassMisleads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newGPUNode(t, "vv")
		n.takes[address(0)] = 5 * time.Second
		n.start(time.Minute, func() {}, address(0), address(1))
		if n.owner("ib0") != address(0) || n.owner("ib1") != address(1) {
			t.Errorf("ib0 is on %q, and ib1 on %q", n.owner("ib0"), n.owner("ib1"))
		}
	})
}

// A boot puts Start off while another port follows its config. That time is not the function's.
func TestAFunctionThatWaitsForStartIsNotLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newGPUNode(t, "i")
		n.firmware[address(0)] = 10 * time.Second
		must(t, n.Load(t.Context()))
		n.Start(t.Context(), []string{address(0)})
		time.Sleep(time.Minute)
		if f := n.Functions()[0]; !f.Since.IsZero() {
			t.Errorf("it has been starting for %v", time.Since(f.Since))
		}
		n.Start(t.Context(), []string{address(0)})
		if f := n.Functions()[0]; !f.Bound || time.Since(f.Since) != 0 {
			t.Errorf("it is %+v", f)
		}
		synctest.Wait()
	})
}

func TestAConnectIBsVirtualFunctionMayHaveTwoPorts(t *testing.T) {
	n := newGPUNode(t, "")
	n.plug(0, connectX6)
	n.write(slot(1)+"/modalias", strings.Replace(sysfs.Dir(n.path(slot(0))).Text("modalias"), "101B", "1012", 1))
	must(t, os.Symlink("../../drivers/mlx5_core", n.path(slot(1), "driver")))
	n.bind = func(string, string) error { return nil }
	must(t, n.Load(t.Context()))
	if n.function(address(1)) != nil {
		t.Error("its ports were counted beforehand")
	}
}

func TestTheDriverWaitsForNoFirmware(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newGPUNode(t, "ii")
		n.firmware[address(0)] = time.Hour
		n.start(firmwarePatience/2, func() {}, address(0), address(1))
		n.wantBound(map[string]time.Duration{address(1): headStart})
		if n.misses("its firmware is still starting"); n.Busy() != nil {
			t.Errorf("a jump would wait for %q", n.Busy())
		}

		n.takes[address(0)] = stuckFor
		n.start(firmwarePatience, func() {}, address(0))
		if n.misses("mlx5_core is still starting it"); n.boundAt[address(0)] < firmwarePatience || len(n.Busy()) != 1 {
			t.Errorf("bound at %v, busy with %q", n.boundAt, n.Busy())
		}
		time.Sleep(stuckFor)
	})
}

func TestFunctionsStartWhenTheFirmwareCannotBeSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newGPUNode(t, "ii")
		var logged []string
		n.log, n.initializing = report.Lines(func(line string) { logged = append(logged, line) }), firmwareInitializing
		n.start(time.Minute, func() {}, address(0), address(1))
		n.wantBound(map[string]time.Duration{address(0): 0, address(1): headStart})
		if len(logged) != 1 || !strings.Contains(logged[0], "resource0") {
			t.Errorf("logged %q", logged)
		}
	})
}

func TestFirmwareInitializing(t *testing.T) {
	for word, want := range map[string]bool{"\xc0\x00\x00\x00": true, "\x40\x00\x00\x80": false, "\xff\xff\xff\xff": true} {
		function := sysfs.Dir(files{"resource0": strings.Repeat("\x00", 0x1fc) + word, "enable": ""}.Write(t, t.TempDir()))
		if busy, err := firmwareInitializing(function); busy != want || err != nil || function.Text("enable") != "0" {
			t.Errorf("% x gives %v, %v, and leaves enable at %q", word, busy, err, function.Text("enable"))
		}
	}
}

func TestABuiltInDriversFunctionsAreTakenFromTheStub(t *testing.T) {
	n := newNode(t, files{"modules.builtin": "mlx5_core.ko\nmlx5_ib.ko\n"})
	n.write("sys/bus/pci/drivers/mlx5_core/bind", "")
	n.write("sys/bus/pci/drivers/pci-stub/unbind", "")
	n.plug(0, connectX6)
	n.plug(1, connectX6)
	must(t, os.Symlink("../../drivers/pci-stub", n.path(slot(0), "driver")))
	n.loads("")
	if freed, err := os.ReadFile(n.path("sys/bus/pci/drivers/pci-stub/unbind")); err != nil || string(freed) != address(0) {
		t.Errorf("the stub was told to free %q (%v)", freed, err)
	}
	// This kernel has not obeyed, so only the other function is free.
	if all := n.Functions(); len(all) != 1 || all[0].Address != address(1) || all[0].Bound {
		t.Errorf("the functions are %+v", all)
	}
}

// Otherwise a boot would wait for ever if the function could not be renamed.
func TestAFunctionThatWasBoundAlreadyHasItsTimeToo(t *testing.T) {
	n := newGPUNode(t, "ii")
	must(t, n.bind(mlx5Core, address(1)))
	n.setName = func(string, string) error { return unix.EBUSY }
	must(t, n.Load(t.Context()))
	n.Start(t.Context(), []string{address(1)})
	if f := n.Functions()[1]; f.Done || f.Since.IsZero() {
		t.Errorf("it is %+v", f)
	}
}
