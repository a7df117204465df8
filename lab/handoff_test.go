package lab_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab"
)

// Each probe runs where its initramfs would mount a network root. It fetches a
// file from the head, and says which interface and address it came by.
const (
	initramfsToolsProbe = `mountroot() {
	configure_networking
	echo "probe: $(wget -q -O - http://$ROOTSERVER/greeting) on $DEVICE at $IPV4ADDR, $(cat /sys/class/net/$DEVICE/mode)"
	sleep 600
}
`
	dracutProbe = `set -- $(ip -brief -4 address show scope global)
[ $# = 0 ] || echo "probe: $(busybox wget -q -O - http://${3%.*}.1/greeting) on ${1%@*} at ${3%/*}" >/dev/console
`
)

// The initrds are as Debian's tools build them, and the scripts name the
// interface as provisioning servers do. The addresses are reserved by client id,
// so getting them again shows that the identity was handed over too.
func TestHandOver(t *testing.T) {
	t.Parallel()
	const (
		firstGUID, secondGUID = 0x0002c90300ab0010, 0x0002c90300ab0020
		reserve               = "dhcp-host=id:ff:00:00:00:00:00:02:00:00:02:c9:00:00:02:c9:03:00:ab:00:"
	)
	files := lab.Files{
		"greeting": "hello",
		"vmlinuz":  lab.ReadFile(t, lab.Debian(t).Image),
		"probe": lab.Archive(t, lab.Files{
			"scripts/probe": initramfsToolsProbe,
			"usr/lib/dracut/hooks/initqueue/online/probe.sh": dracutProbe,
		}),
		"busybox":          lab.ReadFile(t, "/bin/busybox"),
		lab.InitramfsTools: lab.DistroInitrd(t, lab.InitramfsTools),
		lab.Dracut:         lab.DistroInitrd(t, lab.Dracut),
		"first.ipxe":       handOverScript(firstGUID, 2, "boot=probe", lab.InitramfsTools),
		"second.ipxe":      handOverScript(secondGUID, 1, "root=/dev/absent rd.neednet=1", lab.Dracut, "busybox /usr/bin/busybox mode=755"),
	}
	f := lab.New(t)
	head := f.Head(lab.Servers{
		Machine:    lab.Machine{Memory: 384},
		Partitions: lab.DefaultPartition + "compute=0x0010,ipoib:ALL=full;\n",
		DNSMasq:    lab.Pool + reserve + "12,192.0.2.12\n" + reserve + "21,198.51.100.21\n",
		Publish:    files,
	})
	head.Run(`echo 0x8010 >/sys/class/net/ib0/create_child
		ip address add 198.51.100.1/24 broadcast + dev ib0.8010 && ip link set ib0.8010 up`)

	t.Run("initramfs-tools on the second port", func(t *testing.T) {
		t.Parallel()
		node := f.For(t).Node(lab.Machine{GUID: firstGUID, Ports: 2, Memory: 384,
			Args: "ibboot.port=ibsoft0/2 ibboot.mode=connected ibboot.url=" + lab.HeadURL + "/first.ipxe"})
		node.Wait(`changed BOOTIF=01-00-02-c9-ab-00-12`)
		contains(t, node.Wait(`probe: `).Text, "hello on ib1 at 192.0.2.12, connected")
	})
	t.Run("dracut in a partition", func(t *testing.T) {
		t.Parallel()
		node := f.For(t).Node(lab.Machine{GUID: secondGUID, Memory: 512,
			Args: "ibboot.pkey=0x8010 ibboot.url=http://198.51.100.1/second.ipxe"})
		node.Wait(`changed BOOTIF=01-00-02-c9-ab-00-21`)
		contains(t, node.Wait(`probe: `).Text, "hello on ib0.8010 at 198.51.100.21")
	})
}

// handOverScript boots Debian's kernel. A software adapter has to be told what a
// real one would know, its GUID and its ports.
func handOverScript(guid uint64, ports int, args string, initrds ...string) string {
	return fmt.Sprintf("#!ipxe\nkernel vmlinuz %s nokaslr ibsoft.guid=%#x ibsoft.ports=%d %s BOOTIF=01-${mac:hexhyp}\ninitrd %s\ninitrd probe\nboot\n",
		lab.FastBoot, guid, ports, args, strings.Join(initrds, "\ninitrd "))
}
