package kmod

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// mlx5RDMA is mlx5_ib's directory. Since Linux 5.11 it drives an auxiliary device
// of each PCI function, and can be restarted while mlx5_core keeps the link up.
const mlx5RDMA = "sys/bus/auxiliary/drivers/mlx5_ib.rdma"

// rdmaDevice returns the auxiliary device that mlx5_ib drives for a PCI function, or "".
func (l *Loader) rdmaDevice(address string) string {
	found, err := filepath.Glob(l.path("sys/bus/pci/devices", address, "mlx5_core.rdma.*"))
	if err != nil || len(found) != 1 || !exists(l.path(mlx5RDMA, filepath.Base(found[0]))) {
		return ""
	}
	return filepath.Base(found[0])
}

// CanRestart reports whether Restart suits the adapter at a PCI address. One with
// a second port, such as Connect-IB, is left alone, as that port may be booting.
func (l *Loader) CanRestart(address string) bool {
	second, err := filepath.Glob(l.path("sys/bus/pci/devices", address, "infiniband/*/ports/2"))
	return err == nil && len(second) == 0 && l.rdmaDevice(address) != ""
}

// Restart has mlx5_ib remove an adapter's RDMA device and register it again. Like
// Load, it does not wait long for a driver that is stuck, nor once ctx has ended.
func (l *Loader) Restart(ctx context.Context, address string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	what := fmt.Sprintf("restarting mlx5_ib on PCI adapter %s", address)
	device := l.rdmaDevice(address)
	if device == "" {
		return fmt.Errorf("%s: it does not drive that adapter", what)
	}
	_, err := l.run(ctx, what, func() error {
		if err := os.WriteFile(l.path(mlx5RDMA, "unbind"), []byte(device), 0); err != nil {
			return err
		}
		return os.WriteFile(l.path(mlx5RDMA, "bind"), []byte(device), 0)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	l.rename()
	return nil
}
