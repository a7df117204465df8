package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// deployArgs are for a kernel that firmware starts, out of the lab's reach.
const deployArgs = vm.FastBoot + " ibsoft.guid=0x0002c90300de0010"

// overSoftRoCE are mkibboot's flags for a node that boots through its Ethernet card.
var overSoftRoCE = []string{"-drivers", "rxe", "-set", "rxe=eth0"}

// buildImage runs mkibboot for m and returns the path of its output, which
// has the given name in a new folder.
func buildImage(t *testing.T, name string, m vm.Machine, flags ...string) string {
	t.Helper()
	output := filepath.Join(t.TempDir(), name)
	check(t, os.MkdirAll(filepath.Dir(output), 0o755))
	mkibboot := []string{fixture.Program(t, "./cmd/mkibboot"), "-ibboot", fixture.Program(t, "./cmd/ibboot"), "-o", output}
	runIn(t, "", slices.Concat(mkibboot, vm.ImageFlags(t, m), flags)...)
	return output
}

// uefiMachine starts from the media under OVMF.
func uefiMachine(t *testing.T, media ...[]string) vm.Machine {
	return vm.Machine{Memory: 512, Reboots: true, QEMU: append(vm.OVMF(t), slices.Concat(media...)...)}
}

// uefiDisk is the first boot entry: a disk whose ESP holds ibboot as one executable.
func uefiDisk(t *testing.T, flags ...string) []string {
	return vm.FirstBootEntry(t, buildImage(t, "ibboot.efi", vm.Machine{}, append(flags, "-cmdline", deployArgs)...))
}

// uefiDisc is the last boot entry: a drive with the ISO in it.
func uefiDisc(iso string) []string {
	return []string{
		"-drive", "if=none,id=disc,format=raw,readonly=on,file=" + iso,
		"-device", "virtio-scsi-pci", "-device", "scsi-cd,drive=disc,bootindex=2",
	}
}

func TestUEFI(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	f.Head(vm.Servers{Publish: vm.Files{"local.ipxe": "#!ipxe\nexit\n"}})

	t.Run("executable with built-in defaults", func(t *testing.T) {
		node := f.For(t).Start(uefiMachine(t, uefiDisk(t, "-set", "append=site=built-in")))
		contains(t, node.Boots(vm.Cmdline).Cmdline, "site=built-in")
	})
	t.Run("local-boot goes past the network to the ISO", func(t *testing.T) {
		disk := uefiDisk(t, "-set", "url="+vm.HeadURL+"/local.ipxe")
		iso := buildImage(t, "ibboot.iso", vm.Machine{}, "-compress", "gzip", "-cmdline", deployArgs)
		// The firmware makes PXE and HTTP entries for the adapter's virtio card.
		network := []string{"-global", vm.Virtio + ".bootindex=1"}
		node := f.For(t).Start(uefiMachine(t, disk, network, uefiDisc(iso)))
		node.Wait(`BdsDxe: starting Boot.*Misc Device`)
		node.Wait(`local-boot`)
		contains(t, node.Wait(`going on to UEFI boot entry`).Text, "network entries passed over")
		contains(t, node.Wait(`BdsDxe: starting`).Text, "CD-ROM")
		node.Boots(vm.Cmdline)
	})
}

// OVMF drives only a virtio card, which rules out the software adapter, so this
// node goes on by soft-RoCE.
func TestUEFIHTTPBoot(t *testing.T) {
	t.Parallel()
	const offerToFirmware = "dhcp-vendorclass=set:firmware,HTTPClient\n" +
		"dhcp-option-force=tag:firmware,60,HTTPClient\n" +
		"dhcp-boot=tag:firmware," + vm.HeadURL + "/ibboot.efi\n"
	executable := buildImage(t, "ibboot.efi", vm.Machine{NIC: vm.Virtio, Image: overSoftRoCE}, "-cmdline", vm.FastBoot)
	f := vm.New(t)
	f.Head(vm.Servers{
		Machine: vm.Machine{NIC: vm.E1000},
		DNSMasq: vm.Pool + vm.BootScript + offerToFirmware,
		Publish: vm.Files{"ibboot.efi": fixture.ReadFile(t, executable)},
	})
	// The firmware would try PXE first.
	machine := uefiMachine(t, []string{
		"-fw_cfg", "name=opt/org.tianocore/IPv4PXESupport,string=n",
		"-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=n",
	})
	machine.NIC = vm.Virtio + ",bootindex=0"
	node := f.Start(machine)
	node.Wait(`BdsDxe: starting Boot.*HTTPv4`)
	node.Boots(vm.Cmdline)
}

// chainRecipe returns the script that docs/deployment.md gives for a chain from
// iPXE, with args added for ibboot's kernel.
func chainRecipe(t *testing.T, args string) string {
	recipe := fixture.Example(t, "docs/deployment.md", "goto system")
	contains(t, recipe, " panic=")
	return regexp.MustCompile(`(?m)^kernel .*`).ReplaceAllString(recipe, "$0 "+args)
}

// Both Debian's iPXE and ibboot are sent to the same script.
func TestChainFromEthernetPXE(t *testing.T) {
	t.Parallel()
	recipe := chainRecipe(t, deployArgs)
	f := vm.New(t)
	head := f.Head(vm.Servers{Machine: vm.Machine{NIC: vm.E1000, Ports: 1}, Publish: vm.Files{
		"ibboot/vmlinuz":       fixture.ReadFile(t, vm.Debian(t).Image),
		"ibboot/initramfs.img": fixture.ReadFile(t, buildImage(t, "image", vm.Machine{}, "-compress", "xz")),
		"system.ipxe":          vm.Script,
		"boot.ipxe":            recipe,
	}})
	bootsOverInfiniBand := func(t *testing.T, node *vm.Guest) {
		node.Boots(vm.Cmdline)
		if leases := node.Lines(`lease 192\.0\.2\.`); len(leases) == 0 {
			t.Error("the node did not boot over InfiniBand")
		}
	}

	t.Run("UEFI", func(t *testing.T) {
		machine := uefiMachine(t, []string{"-kernel", fixture.Tool(t, "/boot/ipxe.efi")})
		machine.NIC, machine.Ports = vm.E1000, 1
		node := f.For(t).Start(machine)
		node.Wait(`Features: .*EFI`)
		bootsOverInfiniBand(t, node)
	})
	t.Run("BIOS, at first without the line that tells them apart", func(t *testing.T) {
		head := head.For(t)
		head.Publish(vm.Files{"boot.ipxe": strings.Replace(recipe, "iseq ", "# iseq ", 1)})
		node := f.For(t).Start(vm.Machine{NIC: vm.E1000 + ",romfile=pxe-e1000.rom,bootindex=0", Ports: 1, Memory: 512})
		node.Wait(`no-bootfile: .*the server handed ibboot its own image`)
		node.Never(`starting the kernel`)

		head.Publish(vm.Files{"boot.ipxe": recipe})
		bootsOverInfiniBand(t, node)
	})
}

func TestStockURoot(t *testing.T) {
	t.Parallel()
	image, always := filepath.Join(t.TempDir(), "u-root.cpio"), fixture.TempFile(t, "ibsoft\n")
	command := []string{
		"go", "tool", "u-root", "-o", image, "-uinitcmd", "ibboot boot -init", "-defaultsh", "",
		"-go-enable-inlining", "-go-extra-args=-a=false", // to use Go's build cache
		"-files", always + ":" + kmod.AlwaysDir + "/lab.conf",
	}
	// A LinuxBoot kernel would have these built in.
	kernel := vm.Debian(t)
	index, err := kmod.Open(kernel.Modules)
	check(t, err)
	_, err = index.Add(vm.Adapter(t))
	check(t, err)
	modules := kmod.Walker{Index: index, Warn: func(err error) { t.Error(err) }, Visit: func(m *kmod.Module) error {
		if !m.Builtin() {
			command = append(command, "-files", fmt.Sprintf("%s:lib/modules/%s/%s", index.File(m), kernel.Release, filepath.Base(m.Path)))
		}
		return nil
	}}
	for _, name := range append([]string{"ibsoft"}, kmod.Common...) {
		check(t, modules.Walk(name))
	}
	runIn(t, fixture.Root(t, ""), append(command, "github.com/u-root/u-root/cmds/core/init", "./cmd/ibboot")...)

	f := vm.New(t)
	node := f.Node(vm.Machine{Initrd: image, Args: "ibboot.append=from=uinit"})
	f.Head(vm.Servers{})
	node.Wait(`Welcome to u-root`)
	contains(t, node.Boots(vm.Cmdline).Cmdline, "from=uinit")
}

func TestSmallestImage(t *testing.T) {
	t.Parallel()
	const limit = 4.5 * (1 << 20)
	var images [2]string
	for i := range images {
		dir := t.TempDir()
		t.Log(runIn(t, dir, fixture.Program(t, "./cmd/mkibboot"), "-ibboot", fixture.Program(t, "./cmd/ibboot"),
			"-modules", vm.Debian(t).Modules, "-drivers", "mlx5", "-shell=false", "-compress", "xz", "-o", "image"))
		images[i] = fixture.ReadFile(t, filepath.Join(dir, "image"))
	}
	if size := len(images[0]); size > limit {
		t.Errorf("the image has %d bytes, %d too many", size, size-limit)
	}
	if images[0] != images[1] {
		t.Error("two builds differ")
	}
}
