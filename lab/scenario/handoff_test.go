package scenario

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// The probes run where their initramfs would mount a network root. Each downloads
// many packets' worth from the head, and says how it came by them.
const (
	probeSize = 100_000

	reportLink = `report() {
	bytes=$(busybox wget -q -O - "http://${2%.*}.1/download" | busybox wc -c)
	read -r mtu </sys/class/net/$1/mtu
	[ ! -e /sys/class/net/$1/mode ] || read -r mode </sys/class/net/$1/mode
	echo "probe: $bytes bytes on $1 at $2, $mode, MTU $mtu" >/dev/console
}
`
	initramfsToolsProbe = reportLink + `mountroot() {
	configure_networking
	report $DEVICE $IPV4ADDR
	sleep 600
}
`
	// dracut polls this hook. After the download it does what switch_root does to
	// udev: the initrd's rules go, and every device is announced again. The links
	// go down first, so that this kernel would allow a rename as those from 6.2 do.
	dracutProbe = reportLink + `set -- $(ip -brief -4 address show scope global)
[ $# != 0 ] || return 1
report ${1%@*} ${3%/*}
rm /etc/udev/rules.d/60-ibboot.rules
for link in /sys/class/net/*; do ip link set ${link##*/} down; done
udevadm control --reload
udevadm trigger --action=add --subsystem-match=net --settle
echo "names:" $(ls /sys/class/net) >/dev/console
sleep 600
`
)

// A handOver is a boot into one of Debian's own initrds.
type handOver struct {
	name string
	// initrd is one of vm.DistroInitrd's, and args are the script's for the kernel.
	initrd, args string
	node         vm.Machine
	// partition boots in 0x8010, whose MTU is twice the default partition's.
	partition bool
	// reservation is what the DHCP server knows the node by, if not its client id.
	reservation string
	// link is the probe's report, and names are the interfaces after switch_root.
	link, names string
}

// The scripts name the interface as provisioning servers do.
func TestHandOver(t *testing.T) {
	testHandOvers(t, handOver{
		name:   "initramfs-tools on the second port",
		initrd: vm.InitramfsTools, args: "boot=probe ip=dhcp BOOTIF=01-${mac:hexhyp}",
		node: vm.Machine{ConnectX: &vm.ConnectX{}, Ports: 2, Args: "ibboot.port=mlx5_1/1 ibboot.mtu=1800"},
		link: "ib1 at 192.0.2.10, datagram, MTU 1800",
	})
}

// testHandOvers boots the nodes from one head. The Nth has address 10+N reserved
// and there is no pool, so getting it again shows that the identity was handed
// over. The leases offer an MTU of 2044, which must not displace a smaller one.
func testHandOvers(t *testing.T, boots ...handOver) {
	t.Parallel()
	files := handOverFiles(t)
	dnsmasq := "dhcp-range=192.0.2.0,static,255.255.255.0\ndhcp-range=198.51.100.0,static,255.255.255.0\n" +
		"dhcp-option=tag:default,option:mtu,2044\n"
	for i := range boots {
		b := &boots[i]
		b.node.GUID = 0x0002c90300ab0000 + uint64(i+1)<<4
		network, tag := "192.0.2", "set:default,"
		if b.partition {
			network, tag = "198.51.100", ""
			b.node.Args += " ibboot.pkey=0x8010"
		}
		b.node.Args += fmt.Sprintf(" ibboot.url=http://%s.1/%d.ipxe", network, i)
		lastByte := byte(b.node.PortGUID(max(b.node.Ports, 1)))
		known := cmp.Or(b.reservation, "id:ff:00:00:00:00:00:02:00:00:02:c9:00:00:02:c9:03:00:ab:00:")
		dnsmasq += fmt.Sprintf("dhcp-host=%s%02x,%s%s.%d\n", known, lastByte, tag, network, 10+i)
		files[b.initrd] = vm.DistroInitrd(t, b.initrd)
		files[fmt.Sprint(i, ".ipxe")] = b.script()
	}
	f := vm.New(t)
	head := f.Head(vm.Servers{
		Machine:    vm.Machine{Memory: 512},
		Partitions: vm.DefaultPartition + "compute=0x0010,ipoib,mtu=5:ALL=full;\n",
		DNSMasq:    dnsmasq,
		Publish:    files,
	})
	head.Run(`echo 0x8010 >/sys/class/net/ib0/create_child
		ip address add 198.51.100.1/24 broadcast + dev ib0.8010 && ip link set ib0.8010 up`)
	// Only a head that sends large packets can overrun a node's buffers.
	head.Until("grep 4092 /sys/class/net/ib0.8010/mtu")

	for _, b := range boots {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			node := f.For(t).Node(b.node)
			node.Wait(`hand-over: added files`)
			contains(t, node.Wait(`probe: `).Text, fmt.Sprintf("probe: %d bytes on %s", probeSize, b.link))
			if b.names != "" {
				if _, got, _ := strings.Cut(node.Wait(`names: `).Text, "names: "); got != b.names {
					t.Errorf("after switch_root the interfaces are %q, want %q", got, b.names)
				}
			}
		})
	}
}

// handOverFiles returns what a handOver's script and probe ask for, but for the initrd.
func handOverFiles(t *testing.T) vm.Files {
	return vm.Files{
		"download": fixture.Noise(probeSize),
		"vmlinuz":  fixture.ReadFile(t, vm.Debian(t).Image),
		"busybox":  fixture.ReadFile(t, "/bin/busybox"),
		"probe": fixture.Archive(t, vm.Files{
			"scripts/probe": initramfsToolsProbe,
			"usr/lib/dracut/hooks/initqueue/finished/0-probe.sh": dracutProbe,
		}),
	}
}

// script boots Debian's kernel. A software adapter has to be told what a real
// one would know, its GUID.
func (b handOver) script() string {
	args := vm.FastBoot + " nokaslr " + b.args
	if b.node.ConnectX == nil && b.node.GUID != 0 {
		args += fmt.Sprintf(" ibsoft.guid=%#x", b.node.GUID)
	}
	return fmt.Sprintf("#!ipxe\nkernel vmlinuz %s\ninitrd %s\ninitrd busybox /usr/bin/busybox mode=755\ninitrd probe\nboot\n", args, b.initrd)
}
