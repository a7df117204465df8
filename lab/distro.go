package lab

import (
	"path/filepath"
	"sync"
)

// The initramfs builders that DistroInitrd knows.
const (
	InitramfsTools = "initramfs-tools"
	Dracut         = "dracut" // with systemd and NetworkManager
)

// DistroInitrd returns the content of an initrd that one of Debian's builders
// made for Debian's kernel. It has the adapter's driver and IPoIB.
func DistroInitrd(t T, builder string) string {
	t.Helper()
	return ReadFile(t, filepath.Join(must(t, distroInitrds), builder))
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
	dir, err := root()
	if err != nil {
		return "", err
	}
	script := filepath.Join(dir, "lab/distro-initrds")
	return cachedFrom("initrds", []string{script, module, k.Image}, func(output string) error {
		_, err := host("", script, k.Modules, module, output)
		return err
	})
})
