package vm

import (
	"path/filepath"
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
// turns a kernel command line into profiles. It runs on the host's libraries,
// all of which QEMU needs too.
func NMInitrdGenerator(t T) string {
	t.Helper()
	return filepath.Join(fixture.Must(t, distroInitrds), "nm-initrd-generator")
}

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
	script := filepath.Join(dir, "lab/setup/distro-initrds")
	return cachedFrom("initrds", []string{script, filepath.Join(dir, "lab/setup/unpack-root"), module, k.Image}, func(output string) error {
		_, err := fixture.Exec("", script, k.Modules, module, output)
		return err
	})
})
