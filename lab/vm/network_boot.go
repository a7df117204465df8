package vm

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/lab/fixture"
)

// networkInit does for the boot port what udev and initramfs-tools would, and
// knows only what the hand-over tells it.
const networkInit = `#!/bin/busybox sh
set -e
export PATH=/sbin:/bin
/bin/busybox mkdir -p /sbin /proc /sys /run /marks /payload
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev

# This loads the drivers and sets DEVICE.
for file in /conf/conf.d/*ibboot; do . $file; done

guid=$(echo ${BOOTIF#20-} | tr - :)
until found=$(grep -l ":$guid$" /sys/class/net/*/address); do usleep 100000; done
port=$(basename ${found%/address})
/ibboot/link claim $port
[ $port = ${DEVICE%.*} ] || ip link set $port name ${DEVICE%.*}
/ibboot/link prepare

/sbin/ipconfig $ip
. /run/net-$DEVICE.conf
[ $ROOTSERVER != 0.0.0.0 ] || ROOTSERVER=$IPV4GATEWAY # a static address names no server
wget -q -O /payload/data http://$ROOTSERVER/data
printf %s "$DEVICE of $(ls /sys/class/net/${DEVICE%.*}/device/infiniband), $IPV4ADDR, MTU $(cat /sys/class/net/$DEVICE/mtu)" >/marks/link
umount /proc
exec /report
`

// NetworkBoot returns the files with which a head boots a node with a ConnectX
// into a system that needs its network: Debian's kernel and a small initrd. That
// brings the port up as the hand-over says, and downloads its payload of 64 KiB
// from the head. Check it with [Guest.ReachesHead].
func NetworkBoot(t T) Files {
	t.Helper()
	initrd := Debian(t).moduleFiles(t, "mlx5_ib", "ib_ipoib")
	initrd["init"] = networkInit
	initrd["report"] = fixture.ReadFile(t, fixture.Program(t, "./lab/cmd/report"))
	initrd["bin/busybox"] = hostPrograms(t, []string{"busybox"})["usr/bin/busybox"]
	initrd["conf/conf.d/empty"] = "" // the hand-over adds its file only if the directory is there
	return Files{
		"boot.ipxe": strings.Replace(Script, Cmdline, networkCmdline+" BOOTIF=01-${mac:hexhyp}", 1),
		"kernel":    fixture.ReadFile(t, Debian(t).Image),
		"initrd":    fixture.Archive(t, initrd),
		"data":      stockPayload,
	}
}

// Relocating the kernel takes an emulated processor seconds.
const networkCmdline = FastBoot + " nokaslr lab=booted"

// ReachesHead waits for the system of NetworkBoot to download its payload. It
// returns the link that was used, as in "ib0 of mlx5_0, 192.0.2.100, MTU 2044".
func (g *Guest) ReachesHead() string {
	g.t.Helper()
	return g.Boots(networkCmdline).Marks["link"]
}

// moduleFiles returns a lib/modules in which modprobe finds the named modules.
func (k Kernel) moduleFiles(t T, names ...string) Files {
	t.Helper()
	dir := "lib/modules/" + k.Release + "/"
	files := Files{}
	modules, err := k.withDependencies(names...)
	fixture.Check(t, err)
	for _, module := range modules {
		name := filepath.Base(module)
		files[dir+name] = fixture.ReadFile(t, module)
		needs, err := k.withDependencies(name)
		fixture.Check(t, err)
		line := name + ":"
		for _, need := range slices.Backward(needs[:len(needs)-1]) {
			line += " " + filepath.Base(need)
		}
		files[dir+"modules.dep"] += fmt.Sprintln(line)
	}
	return files
}
