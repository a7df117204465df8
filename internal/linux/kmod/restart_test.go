package kmod

import (
	"os"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
)

// withRDMADevice gives the adapter in a slot an auxiliary device, under mlx5_ib.
func (n *node) withRDMADevice(number int, device string) {
	n.write(slot(number)+"/"+device+"/uevent", "")
	n.write(slot(number)+"/infiniband/mlx5_0/ports/1/state", "")
	for _, name := range []string{device + "/uevent", "bind", "unbind"} {
		n.write(mlx5RDMA+"/"+name, "")
	}
}

func TestOnlyAnMLX5DeviceWithOnePortCanBeRestarted(t *testing.T) {
	n := newNode(t, kmodtest.Kernel())
	n.withRDMADevice(1, "mlx5_core.rdma.0")
	n.withRDMADevice(2, "mlx5_core.rdma.1")
	n.write(slot(2)+"/infiniband/mlx5_0/ports/2/state", "")
	n.write(slot(3)+"/mlx5_core.rdma.2/uevent", "") // with no driver
	n.write(slot(4)+"/infiniband/mlx4_0/ports/1/state", "")
	for address, want := range map[string]bool{
		"0000:01:00.0": true, "0000:02:00.0": false, "0000:03:00.0": false, "0000:04:00.0": false, "": false,
	} {
		if got := n.CanRestart(address); got != want {
			t.Errorf("CanRestart(%q) = %v", address, got)
		}
	}
}

func TestRestartRebindsOnlyItsOwnDevice(t *testing.T) {
	n := newNode(t, kmodtest.Kernel())
	n.withRDMADevice(1, "mlx5_core.rdma.0")
	n.withRDMADevice(2, "mlx5_core.rdma.1")
	must(t, n.Restart(t.Context(), "0000:02:00.0"))
	for _, name := range []string{"unbind", "bind"} {
		if got, err := os.ReadFile(n.path(mlx5RDMA, name)); err != nil || string(got) != "mlx5_core.rdma.1" {
			t.Errorf("%s got %q, %v", name, got, err)
		}
	}

	wantError(t, n.Restart(t.Context(), "0000:03:00.0"), "0000:03:00.0: it does not drive that adapter")
	must(t, os.Remove(n.path(mlx5RDMA, "bind")))
	must(t, os.Mkdir(n.path(mlx5RDMA, "bind"), 0o755))
	wantError(t, n.Restart(t.Context(), "0000:01:00.0"), "restarting mlx5_ib on PCI adapter 0000:01:00.0: open")
}
