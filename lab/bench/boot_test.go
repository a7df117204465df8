package bench

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

var (
	benchRounds = flag.Int("rounds", 7, "how often EthernetBoot and InfiniBandBoot run each loader")
	benchMiB    = flag.Int("initrd-mib", 128, "the size of their initrd")
)

const (
	benchCmdline = vm.Cmdline + " quiet"
	// benchJump is the first kernel's last line, whichever loader it ran.
	benchJump = `kexec_core: Starting new kernel`
	benchMAC  = "52:54:00:be:00:01"
)

// benchHead serves a kernel and an initrd of about this many MiB. The ballast comes
// first in the archive, so a second kernel that reports has had all of it.
func benchHead(b *testing.B, f *vm.Fabric, nic string, mib int, kernel, cmdline string) *vm.Head {
	const parts = 8 // the head copies one part much faster than it is sent them all
	part := fixture.Noise((mib<<20 - len(vm.Initrd(b, nil))) / parts)
	head := f.Head(vm.Servers{
		Machine: vm.Machine{NIC: nic, Memory: 512 + 2*mib, Files: vm.Files{"tmp/ballast": part}},
		Publish: vm.Files{"kernel": kernel, "boot.ipxe": "#!ipxe\nkernel kernel " + cmdline + "\ninitrd large\nboot\n"},
	})
	head.Run(fmt.Sprintf(`set -e; cd /tmp
		for n in $(seq %d); do mv ballast* ballast$n; echo ballast$n | cpio -o -H newc; done >/srv/large
		cat /srv/initrd >>/srv/large; rm ballast*`, parts))
	if nic == "" {
		head.WaitCarrier("ib0")
	}
	return head
}

// benchMachine is the same for every loader. It has RDRAND, without which the
// peers would wait for entropy.
func benchMachine(nic, args string) vm.Machine {
	return vm.Machine{NIC: nic, MAC: benchMAC, Memory: 1024, Args: "loglevel=6 " + args, QEMU: []string{"-cpu", "qemu64,+rdrand"}}
}

// benchTimes holds each round's seconds, by what was timed.
type benchTimes map[string][]float64

func (t benchTimes) add(name string, d time.Duration) { t[name] = append(t[name], d.Seconds()) }

// print shows a median and its range, and returns the median.
func (t benchTimes) print(name string) float64 {
	s := slices.Sorted(slices.Values(t[name]))
	median := (s[(len(s)-1)/2] + s[len(s)/2]) / 2
	fmt.Printf("  %-52s %6.2f s (%.2f to %.2f)\n", name, median, s[0], s[len(s)-1])
	return median
}

func benchGoal(b *testing.B, ratio float64, unit string, most float64) {
	if b.ReportMetric(ratio, unit); ratio > most {
		b.Errorf("%s is %.2f; the goal is at most %v", unit, ratio, most)
	}
}

// BenchmarkEthernetBoot sets ibboot beside u-root's pxeboot, on the same kernel and
// on Ethernet, where that works. The loaders take turns, and the times are the host's.
func BenchmarkEthernetBoot(b *testing.B) {
	const uroot = "github.com/u-root/u-root/cmds/"
	f := vm.New(b)
	head := benchHead(b, f, vm.Virtio, *benchMiB, vm.Target(b), benchCmdline)
	ibboot := benchMachine(vm.Virtio, "ibboot.port=eth0")
	// Without -v, u-root's init would hide the kernel's last line.
	pxeboot := benchMachine(vm.Virtio, "uroot.uinitargs=-ipv6=false -- -v")
	pxeboot.Files = vm.Files{
		"init":      fixture.ReadFile(b, fixture.Program(b, uroot+"core/init")),
		"bin/uinit": fixture.ReadFile(b, fixture.Program(b, uroot+"boot/pxeboot")),
	}

	times := benchTimes{}
	run := func(loader string, node *vm.Guest) {
		head.CatchUp()
		asked := head.Wait(`DHCPDISCOVER`).Time
		var menu time.Duration
		if loader == "pxeboot" {
			shown := node.Wait(`Enter a number to boot`).Time
			menu = node.Wait(`Attempting to boot`).Time.Sub(shown)
		}
		took := node.Wait(benchJump).Time.Sub(asked)
		times.add("first DHCP packet to the jump, "+loader, took)
		times.add("the same without a menu, "+loader, took-menu)
		node.Boots(benchCmdline)
		node.PowerOff()
	}
	for range *benchRounds {
		run("ibboot", f.Node(ibboot))
		run("pxeboot", f.Peer(pxeboot))
	}

	fmt.Printf("Ethernet, %d MiB initrd; medians of %d:\n", *benchMiB, *benchRounds)
	ours := times.print("first DHCP packet to the jump, ibboot")
	benchGoal(b, ours/times.print("first DHCP packet to the jump, pxeboot"), "time/pxeboot", 0.6)
	b.ReportMetric(ours/times.print("the same without a menu, pxeboot"), "time/pxeboot-without-menu")
	b.ReportMetric(0, "ns/op")
}

// benchActivates matches the subnet manager's order that makes a port Active.
func benchActivates(p ibswitch.Packet) bool {
	const set, portInfo, stateAt, active = 2, 0x15, 64 + 32, 4
	m := p.MAD()
	return ibswitch.SMPs(p) && m.Method() == set && m.Attribute() == portInfo && m[stateAt]&0xf == active
}

// BenchmarkInfiniBandBoot sets ibboot beside lab/cmd/bare. Each is cabled only
// once it is waiting, so that neither is timed while it loads its drivers.
func BenchmarkInfiniBandBoot(b *testing.B) {
	bare := benchMachine("", fmt.Sprintf("-- %[1]s/kernel %[1]s/large %s", vm.HeadURL, benchCmdline))
	bare.Files = vm.Files{"init": fixture.ReadFile(b, fixture.Program(b, "./lab/cmd/bare"))}

	times := benchTimes{}
	run := func(f *vm.Fabric, loader, waiting string, node *vm.Guest) {
		node.Cable(1).Pull()
		node.Wait(waiting)
		active := f.Next(ibswitch.And(ibswitch.To(node.Adapter), benchActivates))
		node.Cable(1).Plug()
		jump := node.Wait(benchJump).Time
		times.add("port Active to the jump, "+loader, jump.Sub((<-active).Time))
		node.Boots(benchCmdline)
		node.PowerOff()
	}
	for range *benchRounds {
		f := vm.New(b) // a switch has too few ports for every round's guests
		head := benchHead(b, f, "", *benchMiB, vm.Target(b), benchCmdline)
		run(f, "ibboot", `no-link: `, f.Node(benchMachine("", "")))
		run(f, "bare", `bare: waiting`, f.Peer(bare))
		head.PowerOff()
	}

	fmt.Printf("InfiniBand, %d MiB initrd; medians of %d:\n", *benchMiB, *benchRounds)
	benchGoal(b, times.print("port Active to the jump, ibboot")/times.print("port Active to the jump, bare"), "time/bare", 1.1)
	b.ReportMetric(0, "ns/op")
}
