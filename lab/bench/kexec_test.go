package bench

import (
	"flag"
	"fmt"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

var kexecRounds = flag.Int("kexec-rounds", 3, "how often BenchmarkKexec runs each path at each size")

// BenchmarkKexec times each path from the last byte of the download to the second
// kernel's first line, at two sizes. The difference is the cost of the size alone.
//
// The guest has memory to spare, and no SSSE3, so that kexec_file_load hashes in
// plain C. kexec-tools reads its files from memory, as ibboot does. The host gives
// the guest all of its memory at the start, or that would be timed too.
func BenchmarkKexec(b *testing.B) {
	const (
		smallMiB, largeMiB = 16, 208
		args               = vm.Cmdline + " earlyprintk=serial"
		lastByte           = "loading the kernel"
		tools              = "kexec-tools"
	)
	server := vm.NewHostServer(b, vm.Files{"kernel": vm.Target(b), "boot.ipxe": "#!ipxe\nkernel kernel " + args + "\ninitrd large\nboot\n"})
	start := func(path string) *vm.Guest {
		m := vm.Machine{Memory: 1536, Args: "loglevel=6 ibboot.kexec=" + path, QEMU: []string{"-cpu", "qemu64,+rdrand", "-mem-prealloc"}}
		if path != tools {
			return server.Node(m, "boot.ipxe")
		}
		m.Programs = []string{fixture.Tool(b, "/sbin/kexec")}
		system := vm.New(b).System(server.Attach(m))
		system.Spawn(fmt.Sprintf(`set -e; ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up
			wget -q %[1]s/kernel %[1]s/large; echo %s
			kexec -c --no-checks -l kernel --initrd=large --command-line=%q; kexec -e --no-ifdown`, server.URL, lastByte, args))
		return system.Guest
	}

	paths := []string{"file", "direct", tools}
	name := func(path, part string, size int) string { return fmt.Sprintf("%s, %d MiB, %s", path, size, part) }
	times := benchTimes{}
	for range *kexecRounds {
		for _, size := range []int{smallMiB, largeMiB} {
			server.PublishLarge("large", int64(size)<<20)
			for _, path := range paths {
				node := start(path)
				began, jump, first := node.Wait(lastByte).Time, node.Wait(benchJump).Time, node.Wait(`Linux version`).Time
				node.PowerOff()
				times.add(name(path, "to the jump", size), jump.Sub(began))
				times.add(name(path, "in all", size), first.Sub(began))
			}
		}
	}

	fmt.Printf("From the last byte to the second kernel's first line; medians of %d:\n", *kexecRounds)
	perGiB := map[string]float64{}
	for _, path := range paths {
		slope := func(part string) float64 {
			small := times.print(name(path, part, smallMiB))
			return (times.print(name(path, part, largeMiB)) - small) * 1024 / (largeMiB - smallMiB)
		}
		load := slope("to the jump")
		perGiB[path] = slope("in all")
		fmt.Printf("  %s: each further GiB costs %.2f s, of which %.2f s come before the jump\n", path, perGiB[path], load)
	}
	benchGoal(b, perGiB["direct"]/perGiB["file"], "direct/file", 0.45)
	benchGoal(b, perGiB["direct"]/perGiB[tools], "direct/kexec-tools", 1)
	b.ReportMetric(0, "ns/op")
}
