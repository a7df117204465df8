package bench

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// BenchmarkDiskBoot times an installed node whose server says exit, from power-on
// under OVMF to the init on its disk. Each loader is the first boot entry, on an ESP.
func BenchmarkDiskBoot(b *testing.B) {
	// After a program that succeeds, OVMF would show its menu.
	server := vm.NewHostServer(b, vm.Files{"exit": "#!ipxe\nexit 1\n"})
	ibboot := func(option string) string {
		flags := []string{"-format", "uki", "-cmdline", powerOnArgs + " " + server.BootArgs("exit") + " " + option}
		return vm.Image(b, vm.Machine{ConnectX: &vm.ConnectX{}, NIC: vm.Virtio, Image: flags})
	}
	names := []string{"ibboot", "ibboot with disk=firmware", "iPXE"}
	loaders := []string{ibboot(""), ibboot("ibboot.disk=firmware"), fixture.Tool(b, "/boot/ipxe.efi")}

	times, rounds := benchTimes{}, cmp.Or(*powerOnRounds, 3)
	for range rounds {
		for i, loader := range loaders {
			node := vm.New(b).Start(vm.Machine{Memory: 1024, Ports: vm.NoAdapter, Reboots: true, QEMU: slices.Concat(
				vm.OVMF(b),
				[]string{"-cpu", "qemu64,+rdrand", "-netdev", "user,id=host,ipv6=off,bootfile=" + server.URL + "/exit"},
				[]string{"-device", vm.Virtio + ",netdev=host,romfile="},
				vm.FirstBootEntry(b, loader),
				vm.Drive(vm.Disk(b, vm.DebianUEFI), vm.NVMe, 8, ",bootindex=1"),
			)})
			sent := server.Sent()
			times.add(names[i], node.Boots("ro console=ttyS0 quiet").At.Uptime)
			if node.PowerOff(); server.Sent() == sent {
				b.Fatalf("%s did not ask the server", names[i])
			}
		}
	}
	fmt.Printf("Power-on to the disk's init, under OVMF; medians of %d:\n", rounds)
	ours := times.print(names[0])
	benchGoal(b, ours/times.print(names[1]), "time/firmware", 1)
	b.ReportMetric(ours/times.print(names[2]), "time/iPXE")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkDisklessBoot shows what the disk drivers cost a node that does not use them.
// It times what make ships, from power-on to the second kernel's init.
func BenchmarkDisklessBoot(b *testing.B) {
	server := vm.NewHostServer(b, vm.Files{"boot": vm.Script, "kernel": vm.Target(b), "initrd": vm.Initrd(b, nil)})
	image := func(flags ...string) string {
		return vm.Image(b, vm.Machine{ConnectX: &vm.ConnectX{}, NIC: vm.Virtio, Image: flags})
	}
	names, images := []string{"with the disk drivers", "without them"}, []string{image(), image("-drivers", "mlx5,mlx4,mthca,qib,hfi1,rxe")}
	disk := vm.Drive(vm.BlankDisk(b, 8), vm.NVMe, 8, "")
	times := benchTimes{}
	for range *benchRounds {
		for i, image := range images {
			m := benchMachine("", "")
			m.QEMU = slices.Concat(m.QEMU, disk, []string{"-kernel", vm.Debian(b).Image, "-initrd", image, "-append", powerOnArgs + " " + server.BootArgs("boot")})
			node := vm.New(b).Start(server.Attach(m))
			times.add(names[i], node.Boots(vm.Cmdline).At.Uptime)
			node.PowerOff()
		}
	}
	fmt.Printf("Power-on to a diskless node's init; medians of %d:\n", *benchRounds)
	benchGoal(b, times.print(names[0])/times.print(names[1]), "with/without", 1.05)
	b.ReportMetric(0, "ns/op")
}
