package kmod

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
	"github.com/ibboot/ibboot/internal/report"
)

const (
	autoprobe = "sys/bus/pci/drivers_autoprobe"
	stuckFor  = 2 * time.Minute
	stuckLog  = "6,1,100,-;mlx5_core 0000:01:00.0: firmware version: 20.39.1002\n" +
		" DEVICE=+pci:0000:01:00.0\n" +
		"3,2,200,-;mlx5_core 0000:01:00.0: Firmware over 120000 MS in pre-initializing state, aborting\n" +
		"3,3,300,-;mlx5_core 0000:7f:00.0: another adapter's trouble\n"
)

// stuckNode has two adapters, of which the first has firmware that never starts. The
// second is a Connect-IB, so they start in turn.
// It returns the order in which they were bound, and what was logged.
func stuckNode(t *testing.T) (n *node, bound, logged func() []string) {
	var mu sync.Mutex
	var order, lines []string
	n = newNode(t, withConnectIB())
	n.log = report.Lines(func(line string) {
		mu.Lock()
		defer mu.Unlock()
		lines = append(lines, line)
	})
	n.plug(1, connectX6)
	n.plug(2, connectIB)
	n.write(autoprobe, "1\n")
	n.write("dev/kmsg", stuckLog)
	insert := n.insert
	n.insert = func(module []byte, parameters string) error {
		if strings.HasSuffix(string(module), "module mlx5_core") {
			n.write("sys/bus/pci/drivers/mlx5_core/bind", "")
			if probing, err := os.ReadFile(n.path(autoprobe)); err != nil || string(probing) != "0" {
				t.Errorf("the driver was loaded with drivers_autoprobe %q, %v", probing, err)
			}
		}
		return insert(module, parameters)
	}
	n.bind = func(_, address string) error {
		mu.Lock()
		order = append(order, address)
		mu.Unlock()
		if address == "0000:01:00.0" {
			time.Sleep(stuckFor)
			return unix.EBUSY
		}
		n.write(slot(2)+"/infiniband/mlx5_0", "")
		return nil
	}
	read := func(list *[]string) func() []string {
		return func() []string {
			mu.Lock()
			defer mu.Unlock()
			return slices.Clone(*list)
		}
	}
	return n, read(&order), read(&lines)
}

func withConnectIB() files {
	modules := kmodtest.Kernel()
	modules["kernel/net/mlx5_core.ko.xz"] = kmodtest.Module("alias="+kmodtest.ConnectX6, "alias=pci:v000015B3d00001011sv*")
	return modules
}

func (n *node) misses(want ...string) {
	n.t.Helper()
	missing := n.Missing()
	if len(missing) != 1 || strings.Contains(missing[0].Next, "build") || strings.Contains(missing[0].Cause, "another adapter") {
		n.t.Fatalf("missing: %#v", missing)
	}
	for _, part := range want {
		if !strings.Contains(missing[0].String(), part) {
			n.t.Errorf("%q lacks %q", missing[0], part)
		}
	}
}

func TestAStuckAdapterHidesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, bound, logged := stuckNode(t)
		began := time.Now()
		must(t, n.Load(t.Context()))
		if want := []string{"0000:01:00.0", "0000:02:00.0"}; !slices.Equal(bound(), want) || time.Since(began) != abandonAfter {
			t.Errorf("bound %v in %v", bound(), time.Since(began))
		}
		if len(logged()) != 2 || logged()[0] != "still starting PCI adapter 0000:01:00.0 with mlx5_core" {
			t.Errorf("logged %q", logged())
		}
		if probing, err := os.ReadFile(n.path(autoprobe)); err != nil || string(probing) != "1\n" {
			t.Errorf("drivers_autoprobe is left as %q, %v", probing, err)
		}
		n.misses("mlx5_core is still starting it")
		if len(n.Busy()) != 1 {
			t.Errorf("busy with %q", n.Busy())
		}

		time.Sleep(stuckFor)
		wantError(t, n.Load(t.Context()), "0000:01:00.0 with mlx5_core: device or resource busy")
		n.misses("could not start it (device or resource busy)", `the kernel says "mlx5_core 0000:01:00.0: Firmware over 120000 MS`)
		must(t, n.Load(t.Context()))
		if len(bound()) != 2 || n.Busy() != nil {
			t.Errorf("bound %v, busy with %q", bound(), n.Busy())
		}
	})
}

func TestAStuckDriverDoesNotOutlastTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, bound, _ := stuckNode(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		must(t, n.Load(ctx))
		if time.Since(began) != time.Second {
			t.Errorf("it took %v", time.Since(began))
		}
		must(t, n.Load(t.Context()))
		if len(bound()) != 2 {
			t.Errorf("the next call left it at %v", bound())
		}
		time.Sleep(stuckFor)
	})
}

func FuzzComplaints(f *testing.F) {
	f.Add(stuckLog)
	f.Fuzz(func(t *testing.T, log string) {
		found := complaints(log, "mlx5")
		if len(found) > 3 || slices.ContainsFunc(found, func(line string) bool { return !strings.Contains(line, "mlx5") || !strings.Contains(log, line) }) {
			t.Errorf("found %q", found)
		}
	})
}
