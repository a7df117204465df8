package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// BenchmarkRestage moves a Debian node under mlx5 to a root image of 512 MiB: by
// ibboot stage and ibboot reboot, and then through OVMF. kexec-tools loads the same
// bytes as one initrd, from memory, by each of its two system calls.
func BenchmarkRestage(b *testing.B) {
	f := vm.New(b)
	head := f.Head(vm.Servers{Machine: vm.Machine{Memory: 1024}, Publish: vm.Files{
		"boot.ipxe": fmt.Sprintf("#!ipxe\nkernel vmlinuz %s root=live:%s/root\ninitrd initrd\nboot\n", vm.RunningArgs, vm.HeadURL),
		"vmlinuz":   fixture.ReadFile(b, vm.Debian(b).Image), "initrd": vm.DistroInitrd(b, vm.Live), "up": "",
		"root": vm.RunningNode{Name: "bench", Programs: []string{fixture.Tool(b, "/sbin/kexec")}}.Image(b),
	}})
	node := f.Node(vm.Machine{
		ConnectX: &vm.ConnectX{}, Memory: 6144, Reboots: true, Kernel: vm.Debian(b).Image,
		QEMU: []string{
			"-drive", "if=pflash,format=raw,readonly=on,file=" + fixture.Tool(b, "/usr/share/OVMF/OVMF_CODE_4M.fd"),
			"-drive", "if=pflash,format=raw,snapshot=on,file=" + fixture.Tool(b, "/usr/share/OVMF/OVMF_VARS_4M.fd"), "-mem-prealloc",
		},
	})
	node.Timeout *= 3
	logIn := func() time.Time {
		up := node.Wait(vm.Up).Time
		node.Type("\n")
		node.Prompt(`login: `)
		node.Type("root\n")
		node.Prompt(`# `)
		return up
	}
	timed := func(command string) time.Duration {
		began := time.Now()
		node.Type(command + " && echo o''k\n")
		return node.Wait(`ok$`).Time.Sub(began)
	}
	sent := func() int {
		n, err := strconv.Atoi(strings.TrimSpace(head.Run("cat /sys/class/net/ib0/statistics/tx_bytes")))
		fixture.Check(b, err)
		return n
	}
	logIn()
	head.Run("cd /srv; cp root new; truncate -s 512M new; touch -t 202601010000 new; mv new root")

	times := benchTimes{}
	times.add("ibboot stage", timed("ibboot stage"))
	timed(`cd /run/ibboot/stage; set -- $(ls -S); cp $3 /dev/shm/kernel; cat $2 $1 >/dev/shm/initrd; cd /dev/shm`)
	for _, call := range []string{"-s", "-c"} {
		times.add("kexec "+call+" -l", timed("kexec "+call+" -l kernel --initrd=initrd --reuse-cmdline"))
		timed("kexec " + call + " -u")
	}
	timed("rm kernel initrd")

	head.CatchUp()
	before, began := sent(), time.Now()
	node.Type("ibboot reboot\n")
	times.add("ibboot reboot, to the shutdown", node.Wait(`rebooting into Linux`).Time.Sub(began))
	head.Wait(`GID out of service`) // the driver has shut the port down, which is its last act
	fromHead := sent() - before
	times.add("ibboot reboot, to a usable node", logIn().Sub(began))
	began = time.Now()
	node.Type("systemctl reboot\n")
	times.add("through OVMF, to a usable node", logIn().Sub(began))

	fmt.Printf("A running node, with a 512 MiB root image; one run. Up to the jump, the head sent %d bytes.\n", fromHead)
	times.print("ibboot stage")
	tools := min(times.print("kexec -s -l"), times.print("kexec -c -l"))
	benchGoal(b, times.print("ibboot reboot, to the shutdown")/tools, "reboot/kexec-tools", 1.25)
	b.ReportMetric(times.print("ibboot reboot, to a usable node")/times.print("through OVMF, to a usable node"), "downtime/OVMF")
	benchGoal(b, float64(fromHead)/1024, "KiB-from-head", 64)
	b.ReportMetric(0, "ns/op")
}
