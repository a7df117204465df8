//go:build slow

package scenario

import (
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// The node has no Ethernet and no disk. iPXE fetches ibboot in the default
// partition, and ibboot is sent to the same script in another.
func TestBootROMLoadsIbbootOverInfiniBand(t *testing.T) {
	t.Parallel()
	machine := vm.Machine{ConnectX: &vm.ConnectX{}, GUID: 0x0002c90300cc0010}
	files := vm.NetworkBoot(t)
	files["system.ipxe"] = files["boot.ipxe"]
	files["boot.ipxe"] = chainRecipe(t, vm.FastBoot+" nokaslr ibboot.pkey=0x8010")
	files["ibboot/vmlinuz"] = files["kernel"]
	files["ibboot/initramfs.img"] = fixture.ReadFile(t, vm.Image(t, machine))
	f := vm.New(t)
	head := f.Head(vm.Servers{
		Partitions: vm.DefaultPartition + "compute=0x0010,ipoib:ALL=full;\n",
		DNSMasq:    fixture.Example(t, "docs/deployment.md", "set:compute"),
		Publish:    files,
	})
	serveInPartition(head, 0x10)
	head.WaitCarrier("ib0")

	node := f.IPXE(machine)
	head.Wait(`192\.0\.2\.11 .*GET /ibboot/initramfs.img .*iPXE`)
	contains(t, node.ReachesHead(), "ib0.8010 of mlx5_0, 198.18.16.11,")
	head.Never(`198\.18\.16\.11 .*GET /ibboot/`)
}
