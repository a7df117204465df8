package bench

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

var powerOnRounds = flag.Int("power-on-rounds", 0, "how often PowerOn runs each loader (default: 3, or 1 with 1 GiB)")

// powerOnArgs hold none of the lab's shortcuts. The kernel's check of its timer
// fails at random under emulation.
const powerOnArgs = "console=ttyS0 quiet panic=-1 no_timer_check"

// The spans of a boot, which add up to the last.
var powerOnSpans = []string{"to the script", "download", "to the second init", "in all"}

// A powerOn is one comparison of ibboot with Debian's iPXE.
type powerOn struct {
	name        string
	nic         string // or "" for a ConnectX
	mib, rounds int
	// The goals for each set-up's time over iPXE's. The default may have none.
	fastest, byDefault float64
}

// BenchmarkPowerOn times a whole boot, from power-on to the second kernel's
// init. The default set-up is what make ships. The fastest is what make firmware
// ships, with kexec=direct. SeaBIOS starts each loader as a bzImage.
func BenchmarkPowerOn(b *testing.B) {
	for _, c := range []powerOn{
		{name: "ConnectX", mib: 128, rounds: 3, fastest: 0.4, byDefault: 0.8},
		{name: "Ethernet", nic: vm.Virtio, mib: 128, rounds: 3, fastest: 1},
		{name: "Ethernet1GiB", nic: vm.Virtio, mib: 1024, rounds: 1, fastest: 0.8},
	} {
		b.Run(c.name, c.run)
	}
}

// loaders returns the machines to compare, which differ only in what they start.
func (c powerOn) loaders(b *testing.B) []vm.Machine {
	machine := benchMachine(c.nic, "")
	// kexec_file_load holds an initrd three times, and crawls with little more room than that.
	machine.Memory = 8 * c.mib
	args := powerOnArgs
	if c.nic == "" {
		machine.ConnectX = &vm.ConnectX{}
	} else {
		args += " ibboot.port=eth0"
	}
	loader := func(name string, qemu ...string) vm.Machine {
		m := machine
		m.Name, m.QEMU = name, slices.Concat(machine.QEMU, qemu)
		return m
	}
	shipped := vm.Image(b, vm.Machine{ConnectX: &vm.ConnectX{}, NIC: c.nic})
	return []vm.Machine{
		loader("fastest", "-kernel", vm.Firmware(b, "vmlinuz"), "-initrd", vm.Firmware(b, "initramfs.img"), "-append", args+" ibboot.kexec=direct"),
		// iPXE is at its quickest: no banner to sit through, and no wait for IPv6.
		loader("iPXE", "-kernel", fixture.Tool(b, "/boot/ipxe.lkrn"), "-append", "ifconf -c dhcp && chain ${filename}"),
		loader("default", "-kernel", vm.Debian(b).Image, "-initrd", shipped, "-append", args),
	}
}

func (c powerOn) run(b *testing.B) {
	loaders, rounds := c.loaders(b), cmp.Or(*powerOnRounds, c.rounds)
	// A node with a ConnectX boots Debian's kernel, as a real one would. On
	// Ethernet, the lab's small kernel leaves the loaders less to hide behind.
	kernel, cmdline := vm.Target(b), benchCmdline
	if c.nic == "" {
		kernel, cmdline = fixture.ReadFile(b, vm.Debian(b).Image), vm.FastBoot
	}
	times := benchTimes{}
	f := vm.New(b)
	head := benchHead(b, f, c.nic, c.mib, kernel, cmdline)
	for range rounds {
		for _, m := range loaders {
			node := f.Start(m)
			node.Timeout *= time.Duration(1 + c.mib/512)
			head.CatchUp()
			script := head.Wait(`GET /boot.ipxe`).Time
			booted := node.Boots(cmdline).At
			node.PowerOff()
			served := head.Lines("GET /large")
			on, last := booted.Time.Add(-booted.Uptime), served[len(served)-1].Time
			for i, took := range []time.Duration{script.Sub(on), last.Sub(script), booted.Time.Sub(last), booted.Uptime} {
				times.add(powerOnSpans[i]+", "+m.Name, took)
			}
		}
	}

	fmt.Printf("Power-on, %s, %d MiB initrd; medians of %d:\n", c.name, c.mib, rounds)
	medians := map[string]float64{}
	for _, span := range powerOnSpans {
		for _, m := range loaders {
			medians[span+", "+m.Name] = times.print(span + ", " + m.Name)
		}
	}
	benchGoal(b, medians["in all, default"]/medians["in all, iPXE"], "default/iPXE", cmp.Or(c.byDefault, math.Inf(1)))
	benchGoal(b, medians["in all, fastest"]/medians["in all, iPXE"], "fastest/iPXE", c.fastest)
	b.ReportMetric(0, "ns/op")
}
