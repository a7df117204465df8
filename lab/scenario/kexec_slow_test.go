//go:build slow

package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/internal/ballast"
	"github.com/ibboot/ibboot/lab/vm"
)

func bootScript(kernel, args string, initrds ...string) string {
	return "#!ipxe\nkernel " + kernel + " " + args + "\ninitrd " + strings.Join(initrds, "\ninitrd ") + "\nboot\n"
}

// firmwareInit is a second kernel's init. It prints what the kernel has learnt of
// the machine, and then becomes ibboot. The kernel's own loader splits the memory
// map around its setup data, so neighbours of one kind are merged.
const firmwareInit = `#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys
mount -t proc proc /proc
mount -t sysfs sysfs /sys
dmesg -n 1
show() { sed "s/^/state: $1 /"; }
cd /sys/firmware
for e in memmap/*; do read start <$e/start; read end <$e/end; read type <$e/type; echo $((start)) $((end + 1)) $type; done | sort -n |
	awk '{ kind = $3 $4 } kind != last || $1 != end { if (NR > 1) print start, end, last; start = $1 } { end = $2; last = kind } END { print start, end, last }' |
	show memory
dmesg | grep -o 'SRAT: Node .*' | show numa
md5sum acpi/tables/[A-Z]* | show acpi
md5sum dmi/tables/* | show dmi
cat /sys/class/dmi/id/product_serial | show serial
{ od -An -tx1 -N64 /sys/kernel/boot_params/data; cat /proc/fb; dmesg | grep -o -e 'Console: .*' -e 'efifb: .*'; } | show screen
dmesg | sed -n 's/.*random: crng init done/seeded/p; /Kernel command line/q' | show random
if [ -d efi ]; then
	{ grep . efi/systab efi/fw_vendor efi/config_table; grep . efi/runtime-map/*/*; } | show efi
	insmod /efivarfs.ko
	mount -t efivarfs efivarfs efi/efivars
	md5sum efi/efivars/* | show variable
	printf '\7\0\0\0written' >efi/efivars/Lab-01234567-89ab-cdef-0123-456789abcdef && tail -c 7 efi/efivars/Lab-* | awk 1 | show write
	umount efi/efivars
fi
echo "state ends"
cd /
umount /sys /proc
exec /init
`

// twoNUMANodes has a screen, and 6 GiB, of which half lies above 4 GiB.
var twoNUMANodes = []string{
	"-smp", "2,sockets=2", "-device", "VGA", "-smbios", "type=1,serial=lab-serial",
	"-object", "memory-backend-ram,id=m0,size=3G", "-numa", "node,memdev=m0,cpus=0",
	"-object", "memory-backend-ram,id=m1,size=3G", "-numa", "node,memdev=m1,cpus=1",
}

// Debian's 6.12 is started by each path. After the direct one, it starts 6.1.
func TestBothPathsPassTheSameState(t *testing.T) {
	server := vm.NewHostServer(t, vm.Files{
		"6.12": fixture.ReadFile(t, vm.Debian(t).Image), "6.1": fixture.ReadFile(t, vm.OldDebian(t).Image), "initrd": vm.Initrd(t, nil),
		"ibboot": fixture.ReadFile(t, vm.Image(t, vm.Machine{NIC: vm.Virtio})),
		"inspect": fixture.Archive(t, vm.Files{
			"inspect": firmwareInit, "bin/busybox": fixture.ReadFile(t, "/bin/busybox"),
			"efivarfs.ko": vm.Debian(t).Module(t, "efivarfs"),
		}),
		"third.ipxe": bootScript("6.1", vm.FastBoot+" lab=third", "initrd"),
	})
	// The second kernel cannot use RDRAND, so only a seed makes it ready so early.
	second := vm.FastBoot + " random.trust_cpu=off rdinit=/inspect ibboot.kexec=direct " + server.BootArgs("third.ipxe")
	server.Publish(vm.Files{"second.ipxe": bootScript("6.12", second, "ibboot", "inspect")})

	for firmware, wanted := range map[string][]string{
		"SeaBIOS": {"screen Console: colour VGA+"},
		"OVMF":    {"screen 0 EFI VGA", "efi efi/runtime-map/0/virt_addr", "efivars/BootOrder-", "write written"},
	} {
		t.Run(firmware, func(t *testing.T) {
			start := func(mode string) (node *vm.Guest, state []string) {
				m := vm.Machine{Name: mode, Memory: 6 << 10, Kernel: vm.Debian(t).Image, Args: "ibboot.kexec=" + mode}
				m.QEMU = append([]string{"-cpu", "qemu64,+rdrand"}, twoNUMANodes...)
				if firmware == "OVMF" {
					m.QEMU = append(m.QEMU, uefiMachine(t).QEMU...)
				}
				node = server.For(t).Node(m, "second.ipxe")
				node.Wait(`^state ends`)
				for _, line := range node.Lines(`^state: (.*)`) {
					state = append(state, line.Match[1])
				}
				return node, state
			}
			node, byFile := start("file")
			node.PowerOff()
			node, direct := start("direct")

			all := strings.Join(direct, "\n")
			t.Logf("%d facts:\n%s", len(direct), all)
			contains(t, all, append(wanted, "memory 4294967296 ", "SRAT: Node 1", "tables/DSDT", "tables/DMI", "serial lab-serial", "random ", "seeded")...)
			if !slices.Equal(byFile, direct) {
				t.Errorf("by kexec_file_load, the second kernel sees instead:\n%s", strings.Join(byFile, "\n"))
			}
			node.Boots("lab=third")
		})
	}
}

// No emulated firmware has a long memory map, so the scenario mounts one over
// sysfs. It is the true one, with 150 pages of RAM marked as reserved. The
// second kernel is Debian's, since one without NUMA has room for only 131 entries.
func TestLongMemoryMapArrivesWhole(t *testing.T) {
	const pages, from = 150, 32 << 20
	const args = vm.FastBoot + " loglevel=7"
	server := vm.NewHostServer(t, vm.Files{
		"boot.ipxe": strings.Replace(bootScript("kernel", args, "initrd"), "\n", "\nshell\n", 1),
		"kernel":    fixture.ReadFile(t, vm.Debian(t).Image), "initrd": vm.Initrd(t, nil),
	})
	node := server.Node(vm.Machine{Memory: 512, Files: inspection(t, fmt.Sprintf(`set -e
		busybox cp -r /sys/firmware/memmap /map
		cd /map
		names=$(busybox seq 100 %d)
		busybox mkdir $names
		for i in $names; do
			echo $((%d + i * 8192)) >$i/start; echo $((%[2]d + i * 8192 + 4095)) >$i/end; echo Reserved >$i/type
		done
		busybox mount -o bind /map /sys/firmware/memmap
		echo "found: a long map"`, 99+pages, from))}, "boot.ipxe")
	inspect(node)
	node.Wait(`using kexec=direct, since .* would lose memory`)
	node.Boots(args)
	if found := node.Lines(`extended: \[mem 0x0000000002[0-9a-f]{3}000-0x0000000002[0-9a-f]{3}fff\] reserved`); len(found) != pages {
		t.Errorf("the second kernel knows %d of the %d reserved pages", len(found), pages)
	}
}

// The node has little more than twice the initrd, so the download lies
// in the initrd's destination.
func TestFiveGiBBoots(t *testing.T) {
	const size = 5 << 30
	server := vm.NewHostServer(t, vm.Files{"boot.ipxe": bootScript("kernel", vm.Cmdline+" rootfstype=ramfs", "large"), "kernel": vm.Target(t)})
	server.PublishLarge("large", size)
	node := server.Node(vm.Machine{Memory: 11 << 10}, "boot.ipxe")
	node.Timeout = 15 * time.Minute
	want := ballast.Hashes(t, size)
	contains(t, node.Wait(`using kexec=| next: `).Text, "using kexec=direct", "is 5.00 GiB")
	if got := node.Boots(vm.Cmdline).Ballast; !maps.Equal(got, want) {
		t.Errorf("the second kernel has %v, want %v", got, want)
	}
}

func TestFiveGiBIsRefusedEarly(t *testing.T) {
	server := vm.NewHostServer(t, vm.Files{"boot.ipxe": bootScript("kernel", vm.Cmdline, "large"), "kernel": vm.Target(t)})
	server.PublishLarge("large", 5<<30)
	node := server.Node(vm.Machine{Memory: 8 << 10}, "boot.ipxe")
	contains(t, node.Fault("too-large"), "/large", "is 5.00 GiB, over the 3.", "half of the memory", "two stages")
	// The server has sent a kernel, and what fits in the sockets.
	if sent := server.Sent(); sent > 64<<20 {
		t.Errorf("the server sent %d bytes before the refusal", sent)
	}
}
