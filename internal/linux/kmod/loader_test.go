package kmod

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
	"github.com/ibboot/ibboot/internal/report"
)

// Devices as sysfs describes them.
const (
	connectX6         = "pci:v000015B3d0000101Bsv000015B3sd00000007bc02sc07i00\n"
	connectX9         = "pci:v000015B3d00001025sv000015B3sd00000007bc02sc07i00\n"
	connectIB         = "pci:v000015B3d00001011sv000015B3sd00000007bc02sc07i00\n"
	connectX6Ethernet = "pci:v000015B3d0000101Bsv000015B3sd00000007bc02sc00i00\n"
	connectX3         = "pci:v000015B3d00001003sv000015B3sd00000050bc02sc80i00\n"
	omniPath          = "pci:v00008086d000024F0sv00008086sd00002628bc02sc08i00\n"
	otherHCA          = "pci:v00001234d00005678sv00000000sd00000000bc02sc07i00\n"
	ethernet          = "pci:v00008086d0000100Esv00001AF4sd00001100bc02sc00i00\n"
	bridge            = "pci:v000015B3d00001976sv00000000sd00000000bc06sc04i00\n"
)

// node is a root file system and a kernel that notes what is loaded into it.
type node struct {
	*Loader
	t       *testing.T
	loaded  []string
	refuses map[string]error
}

func newNode(t *testing.T, modules files, args ...string) *node {
	root := t.TempDir()
	named := files{}
	for file, content := range modules {
		if name, ok := nameOf(file); ok {
			content += "\nmodule " + name
		}
		named[file] = content
	}
	named.Write(t, filepath.Join(root, "lib/modules", kmodtest.Release))
	n := &node{Loader: newLoader(root, kmodtest.Release, args, report.Lines(nil)), t: t}
	n.insert = func(module []byte, parameters string) error {
		_, name, _ := strings.Cut(string(module), "\nmodule ")
		if err := n.refuses[name]; err != nil {
			return err
		}
		if parameters != "" {
			name += "(" + parameters + ")"
		}
		if n.loaded = append(n.loaded, name); name == "ib_core" {
			n.write("sys/class/infiniband/.keep", "")
		}
		return nil
	}
	return n
}

func (n *node) write(name, content string) { files{name: content}.Write(n.t, n.root) }

func slot(number int) string { return fmt.Sprintf("sys/bus/pci/devices/0000:%02x:00.0", number) }

func (n *node) plug(number int, modalias string) { n.write(slot(number)+"/modalias", modalias) }

// loads checks what one call of Load inserts.
func (n *node) loads(want string) {
	n.t.Helper()
	n.loaded = nil
	must(n.t, n.Load(n.t.Context()))
	if got := strings.Join(n.loaded, " "); got != want {
		n.t.Errorf("loaded %q, want %q", got, want)
	}
}

func TestLoadFollowsTheHardware(t *testing.T) {
	n := newNode(t, kmodtest.Kernel())
	n.plug(1, ethernet)
	n.plug(2, bridge)
	n.loads("")
	n.plug(3, connectX6)
	n.loads("pci_hyperv_intf mlx5_core ib_core mlx5_ib ib_umad ib_cm ib_ipoib")
	n.loads("")
	n.plug(4, connectX3)
	n.plug(5, connectX6)
	n.loads("mlx4_core mlx4_ib mlx4_en")
}

func TestDeviceSeenBeforeItsAttributes(t *testing.T) {
	n := newNode(t, kmodtest.Kernel())
	n.write(slot(1)+"/uevent", "")
	n.loads("")
	n.plug(1, omniPath)
	n.loads("ib_core hfi1 ib_umad ib_cm ib_ipoib")
}

func TestParameters(t *testing.T) {
	n := newNode(t, kmodtest.Kernel(), "quiet", "mlx4-core.port_type_array=1,1", "mlx4_core.debug", "mlx4.other=1",
		"ib_ipoib.recv_queue_size=1024", "ib_cm.note=two words", "--", "ib_umad.for_init=1")
	n.plug(1, connectX3)
	n.loads(`mlx4_core(port_type_array=1,1 debug) ib_core mlx4_ib mlx4_en ib_umad ib_cm(note="two words") ib_ipoib(recv_queue_size=1024)`)
}

func TestAlwaysLoadedList(t *testing.T) {
	for _, list := range []string{"e1000\nmlx4_en\n", "\ufeff# site\r\n\r\n\te1000 \r\n; off\r\nmlx4-en"} {
		n := newNode(t, kmodtest.Kernel())
		n.write(AlwaysDir+"/site.conf", list)
		n.loads("e1000 mlx4_core mlx4_en")
		n.loads("")
	}
}

func TestBuiltInAndLoadedDrivers(t *testing.T) {
	modules := kmodtest.Kernel().Without("mlx5_core")
	modules["modules.builtin"] = "kernel/mlx5_core.ko\n"
	n := newNode(t, modules)
	n.plug(1, connectX6)
	must(t, os.Symlink("../drivers/mlx5_core", n.path(slot(1), "driver")))
	n.write("sys/module/ib_cm/initstate", "live\n")
	n.loads("ib_core mlx5_ib ib_umad ib_ipoib")
}

func TestKernelWithoutModules(t *testing.T) {
	n := newNode(t, nil)
	n.plug(1, connectX6)
	n.write(slot(1)+"/infiniband/mlx5_0", "")
	n.write("sys/class/infiniband/mlx5_0", "")
	n.loads("")
	must(t, errors.Join(n.LoadSoftRoCE(t.Context()), n.Probe(t.Context(), "efivarfs")))
	if missing := n.Missing(); missing != nil {
		t.Errorf("missing: %v", missing)
	}
}

func TestSoftRoCE(t *testing.T) {
	n := newNode(t, kmodtest.Kernel())
	must(t, n.LoadSoftRoCE(t.Context()))
	if got, want := strings.Join(n.loaded, " "), "ib_core rdma_rxe crc32_generic"; got != want {
		t.Errorf("loaded %q, want %q", got, want)
	}
	wantError(t, newNode(t, kmodtest.Kernel().Without("rxe")).LoadSoftRoCE(t.Context()), "mkibboot -drivers rxe")
}

func TestOneFailureStopsNothingElse(t *testing.T) {
	n := newNode(t, kmodtest.Kernel())
	n.refuses = map[string]error{"mlx5_core": unix.EKEYREJECTED, "ib_umad": unix.EINVAL, "ib_cm": unix.EEXIST}
	n.plug(1, connectX6)
	n.plug(2, omniPath)
	err := n.Load(t.Context())
	wantError(t, err, "loading mlx5_core: this kernel does not trust its signature")
	wantError(t, err, "loading ib_umad: a parameter is bad")
	if got, want := strings.Join(n.loaded, " "), "pci_hyperv_intf ib_core hfi1 ib_ipoib"; got != want {
		t.Errorf("loaded %q, want %q", got, want)
	}
	n.loads("") // and is not told twice
}

func TestCancelledLoadIsTakenUpAgain(t *testing.T) {
	n := newNode(t, kmodtest.Kernel())
	n.write(AlwaysDir+"/site.conf", "e1000\n")
	n.plug(1, omniPath)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := n.Load(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	n.loads("e1000 ib_core hfi1 ib_umad ib_cm ib_ipoib")
}

func TestMissing(t *testing.T) {
	for _, c := range []struct {
		device, without, arg, want string
	}{
		{device: connectX6, without: "mlx5", want: "PCI adapter 0000:3b:00.0 (15b3:101b): the image lacks its driver, mlx5_core; build the image with mkibboot -drivers mlx5"},
		{device: connectX3, without: "mlx4_ib", want: "the image lacks its driver, mlx4_ib"},
		{device: omniPath, want: "the image lacks the firmware hfi1_sbus.fw for hfi1"},
		{device: connectX9, want: "this kernel's mlx5_core does not know it"},
		{device: connectX6, want: "mlx5_core offers no RDMA device for it"},
		{device: connectX6, arg: "modprobe.blacklist=nouveau,mlx5-core", want: "modprobe.blacklist names it"},
		{device: connectX6, without: "hyperv", want: "mlx5_core needs pci_hyperv_intf: no such module"},
		{device: otherHCA, want: "(1234:5678): ibboot knows no driver for it"},
	} {
		n := newNode(t, kmodtest.Kernel().Without(strings.Fields(c.without)...), c.arg)
		n.write("lib/firmware/hfi1_pcie.fw", "")
		n.plug(0x3b, c.device)
		n.plug(1, ethernet)
		n.plug(2, bridge)
		t.Log(n.Load(t.Context()))
		if got := n.Missing(); len(got) != 1 || !strings.Contains(got[0].String()+"; "+got[0].Next, c.want) {
			t.Errorf("missing: %q, want %q", got, c.want)
		}
	}
}

func TestImageForAnotherKernel(t *testing.T) {
	n := newNode(t, kmodtest.Kernel())
	n.plug(1, connectX6)
	l := newLoader(n.root, "6.12.0", nil, report.Lines(nil))
	const want = "the image's modules are for Linux 6.1.0-test, but this is 6.12.0"
	wantError(t, l.Load(t.Context()), want)
	if got := l.Missing(); len(got) != 1 || !strings.Contains(got[0].Cause, want) {
		t.Errorf("missing: %q, want %q", got, want)
	}
}

func FuzzSettings(f *testing.F) {
	f.Add("a.b=c d")
	f.Add("modprobe.blacklist=a,b")
	f.Fuzz(func(t *testing.T, arg string) {
		parameters, banned := settings("a", []string{arg})
		if parameters != "" && !strings.HasPrefix(arg, "a.") || banned && !strings.HasPrefix(arg, "modprobe.blacklist=") {
			t.Errorf("%q gives the module %q, banned: %v", arg, parameters, banned)
		}
	})
}
