package vm

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/ibboot/ibboot/lab/fixture"
)

// The programs and modules in every head and shell, beside busybox.
var (
	systemPrograms = strings.Fields(`dash ip rdma opensm dnsmasq nginx
		ibstat ibaddr ibnetdiscover iblinkinfo ibportstate ibroute perfquery saquery sminfo smpdump smpquery`)
	systemModules = []string{"virtio_pci", "virtio_console", "ib_umad", "ib_ipoib"}
)

// The shell is dash, because busybox's prefers its own ip to the one on PATH.
const systemInit = `#!/usr/bin/busybox sh
export PATH=/usr/bin:/bin
busybox mkdir -p /bin /proc /sys /run /tmp /srv /var/log /var/cache/opensm /var/lib/nginx /etc/opensm
/usr/bin/busybox --install -s /bin
ln -sf /usr/bin/dash /bin/sh
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
echo root:x:0:0::/:/bin/sh >/etc/passwd
echo root:x:0: >/etc/group
ip link set lo up
for module in /modules/*; do insmod $module; done
until [ -e /dev/vport*p1 ]; do usleep 10000; done
agent /dev/vport*p1
`

var system struct {
	sync.Mutex
	path string
}

// systemImage returns the path of the initramfs of heads and shells, which is
// made of the host's own programs.
func systemImage(t T) string {
	t.Helper()
	system.Lock()
	defer system.Unlock()
	if system.path != "" {
		return system.path
	}
	files := hostPrograms(t, append([]string{"busybox"}, systemPrograms...))
	files["init"] = systemInit
	files["usr/bin/agent"] = fixture.ReadFile(t, fixture.Program(t, "./lab/cmd/agent"))
	modules, err := Debian(t).withDependencies(systemModules...)
	fixture.Check(t, err)
	for i, module := range modules {
		files[fmt.Sprintf("modules/%02d-%s", i, filepath.Base(module))] = fixture.ReadFile(t, module)
	}
	archive := fixture.Archive(t, files)
	path, err := cached("system", []string{fixture.Hash(archive)}, func(output string) error {
		return os.WriteFile(output, []byte(archive), 0o644)
	})
	fixture.Check(t, err)
	system.path = path
	return path
}

const libraryDir = "/lib/x86_64-linux-gnu"

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// hostPrograms returns the programs, under usr/bin, and their libraries.
func hostPrograms(t T, names []string) Files {
	t.Helper()
	files, libraries := Files{}, Files{}
	unpacked := fixture.Root(t, "build/tools/loaders") // has the libraries of programs that are not installed
	for _, name := range names {
		path, err := fixture.LookPath(name)
		fixture.Check(t, err)
		files["usr/bin/"+filepath.Base(name)] = fixture.ReadFile(t, path)
		needs, err := fixture.Exec("", "env", "LD_LIBRARY_PATH="+libraryDir+":"+unpacked+libraryDir, "ldd", path)
		if err != nil && strings.Contains(err.Error(), "not a dynamic executable") {
			continue
		}
		fixture.Check(t, err)
		found := libraryPath.FindAllStringSubmatch(needs, -1)
		if strings.Contains(needs, "libibumad") {
			// glibc loads this one by itself when a thread is cancelled.
			found = append(found, []string{"", libraryDir + "/libgcc_s.so.1"})
		}
		for _, match := range found {
			if name := strings.TrimPrefix(match[1], unpacked); libraries[name] == "" {
				libraries[name] = fixture.ReadFile(t, match[1])
			}
		}
	}
	maps.Copy(files, libraries)
	return files
}
