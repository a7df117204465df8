package vm

import (
	"path/filepath"
	"strings"
	"sync"

	"github.com/ibboot/ibboot/lab/fixture"
)

// The initramfs builders that DistroInitrd knows.
const (
	InitramfsTools = "initramfs-tools"
	Dracut         = "dracut" // with systemd and NetworkManager
	DracutNetworkd = "dracut-networkd"
	DracutLegacy   = "dracut-legacy" // with network-legacy, and no systemd
)

// The parts of a whole Debian node, which DistroInitrd knows too. The initrds are
// dracut's, and mount NodeImage as a live root.
const (
	Live         = "live" // with NetworkManager, and NVMe over TCP
	LiveNetworkd = "live-networkd"
	NodeImage    = "node.squashfs"
)

// DistroInitrd returns the content of an initrd that one of Debian's builders
// made for Debian's kernel. It has both adapters' drivers and IPoIB.
func DistroInitrd(t T, builder string) string {
	t.Helper()
	return fixture.ReadFile(t, filepath.Join(fixture.Must(t, distroInitrds), builder))
}

// NMInitrdGenerator returns the path of the program with which NetworkManager
// turns a kernel command line into profiles.
func NMInitrdGenerator(t T) string {
	t.Helper()
	path, err := fixture.LookPath("nm-initrd-generator")
	fixture.Check(t, err)
	return path
}

// distroModules are those that the lab's machines need in a distribution's system.
var distroModules = strings.Fields(`virtio_pci ib_ipoib ib_umad rdma_ucm mlx5_ib e1000 8021q
	overlay squashfs autofs4 loop dm_mod nvme nvme_tcp crc32c_generic crct10dif_generic crc64_rocksoft_generic`)

var distroInitrds = sync.OnceValues(func() (string, error) {
	k, err := debian()
	if err != nil {
		return "", err
	}
	module, err := adapter()
	if err != nil {
		return "", err
	}
	dir, err := fixture.Checkout()
	if err != nil {
		return "", err
	}
	modules, err := k.withDependencies(distroModules...)
	if err != nil {
		return "", err
	}
	script := filepath.Join(dir, "lab/setup/distro-initrds")
	return cachedFrom("initrds", append(modules, script, module), func(output string) error {
		_, err := fixture.Exec("", script, append([]string{k.Modules, k.Config, module, output}, modules...)...)
		return err
	})
})
