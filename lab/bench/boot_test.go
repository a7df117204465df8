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
	benchRounds = flag.Int("rounds", 7, "how often the boot benchmarks run each loader")
	benchMiB    = flag.Int("initrd-mib", 128, "the size of the boot benchmarks' initrd")
)

const (
	benchCmdline = vm.Cmdline + " quiet"
	// benchJump is the first kernel's last line, whichever loader it ran.
	benchJump = `kexec_core: Starting new kernel`
	benchMAC  = "52:54:00:be:00:01"
)

// benchHead serves the small second kernel and a large initrd. The ballast comes
// first in the archive, so a second kernel that reports has had all of it.
func benchHead(b *testing.B, f *vm.Fabric, nic string) *vm.Head {
	ballast := fixture.Noise(*benchMiB<<20 - len(vm.Initrd(b, nil)))
	return f.Head(vm.Servers{
		Machine: vm.Machine{NIC: nic, Memory: 768, Files: vm.Files{"srv/large": vm.Initrd(b, vm.Files{"ballast": ballast})}},
		Publish: vm.Files{"boot.ipxe": "#!ipxe\nkernel kernel " + benchCmdline + "\ninitrd large\nboot\n"},
	})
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

// BenchmarkEthernetBoot sets ibboot beside u-root's pxeboot and iPXE, on
// Ethernet, where they work. The loaders take turns, and the times are the host's.
func BenchmarkEthernetBoot(b *testing.B) {
	const uroot = "github.com/u-root/u-root/cmds/"
	f := vm.New(b)
	head := benchHead(b, f, vm.Virtio)
	ibboot := benchMachine(vm.Virtio, "ibboot.port=eth0")
	// Without -v, u-root's init would hide the kernel's last line.
	pxeboot := benchMachine(vm.Virtio, "uroot.uinitargs=-ipv6=false -- -v")
	pxeboot.Files = vm.Files{
		"init":      fixture.ReadFile(b, fixture.Program(b, uroot+"core/init")),
		"bin/uinit": fixture.ReadFile(b, fixture.Program(b, uroot+"boot/pxeboot")),
	}
	// iPXE is at its quickest: no banner to sit through, and no wait for IPv6.
	ipxe := benchMachine(vm.Virtio, "")
	ipxe.QEMU = append(ipxe.QEMU, "-kernel", "/boot/ipxe.lkrn", "-append", "ifconf -c dhcp && chain ${filename}")

	times := benchTimes{}
	run := func(loader string, node *vm.Guest) {
		head.CatchUp()
		asked := head.Wait(`DHCPDISCOVER`).Time
		script := head.Wait(`GET /boot.ipxe`).Time
		var menu time.Duration
		if loader == "pxeboot" {
			shown := node.Wait(`Enter a number to boot`).Time
			menu = node.Wait(`Attempting to boot`).Time.Sub(shown)
		}
		if loader != "iPXE" {
			took := node.Wait(benchJump).Time.Sub(asked)
			times.add("first DHCP packet to the jump, "+loader, took)
			times.add("the same without a menu, "+loader, took-menu)
		}
		times.add("power-on to the second kernel's init, "+loader, node.Boots(benchCmdline).At.Uptime)
		node.PowerOff()
		served := head.Lines("GET /large")
		times.add("download, "+loader, served[len(served)-1].Time.Sub(script)-menu)
	}
	for range *benchRounds {
		run("ibboot", f.Node(ibboot))
		run("pxeboot", f.Peer(pxeboot))
		run("iPXE", f.Start(ipxe))
	}

	fmt.Printf("Ethernet, %d MiB initrd; medians of %d:\n", *benchMiB, *benchRounds)
	ours := times.print("first DHCP packet to the jump, ibboot")
	benchGoal(b, ours/times.print("first DHCP packet to the jump, pxeboot"), "time/pxeboot", 0.6)
	b.ReportMetric(ours/times.print("the same without a menu, pxeboot"), "time/pxeboot-without-menu")
	for _, span := range [][2]string{{"download", "download/iPXE"}, {"power-on to the second kernel's init", "power-on/iPXE"}} {
		ours := times.print(span[0] + ", ibboot")
		times.print(span[0] + ", pxeboot")
		b.ReportMetric(ours/times.print(span[0]+", iPXE"), span[1])
	}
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
		head := benchHead(b, f, "")
		head.WaitCarrier("ib0")
		run(f, "ibboot", `no-link: `, f.Node(benchMachine("", "")))
		run(f, "bare", `bare: waiting`, f.Peer(bare))
		head.PowerOff()
	}

	fmt.Printf("InfiniBand, %d MiB initrd; medians of %d:\n", *benchMiB, *benchRounds)
	benchGoal(b, times.print("port Active to the jump, ibboot")/times.print("port Active to the jump, bare"), "time/bare", 1.1)
	b.ReportMetric(0, "ns/op")
}
