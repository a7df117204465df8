package scenario

import (
	"maps"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/internal/ballast"
	"github.com/ibboot/ibboot/lab/vm"
)

// The node has room for two copies of its initrds, and not for three.
func TestShortOfMemoryGoesDirect(t *testing.T) {
	t.Parallel()
	const script = "#!ipxe\nshell\nkernel kernel " + vm.Cmdline + "\ninitrd small\ninitrd large\ninitrd wrapped /payload/wrapped\nboot\n"
	wrapped := fixture.Noise(1<<20 + 1)
	server := vm.NewHostServer(t, vm.Files{
		"boot.ipxe": script, "kernel": vm.Target(t), "small": fixture.Archive(t, vm.Files{"marks/small": "first"}), "wrapped": wrapped,
	})
	const size = 64 << 20
	server.PublishLarge("large", size)
	node := server.Node(vm.Machine{
		Memory: 290, QEMU: []string{"-cpu", "qemu64,+ssse3"},
		Files: inspection(t, `until busybox grep -q sha256-ssse3 /proc/crypto; do busybox usleep 50000; done; echo "found: the fast hash"`),
	}, "boot.ipxe")
	inspect(node)

	node.Wait(`using kexec=direct.* needs .* of memory`)
	want := ballast.Hashes(t, size)
	r := node.Boots(vm.Cmdline)
	if !maps.Equal(r.Ballast, want) || r.Payload["wrapped"] != fixture.Hash(wrapped) || r.Marks["small"] != "first" {
		t.Errorf("the second kernel has %v, want the ballast %v", r.Report, want)
	}
}
