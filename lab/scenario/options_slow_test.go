//go:build slow

package scenario

import (
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// Each guest's rescue shell shows the line that its kernel got. The firmware passes
// QEMU's -append on as load options. TestUEFIConsolesAndPanic has the default line.
func TestLoadOptionsAddToTheBuiltInLine(t *testing.T) {
	const others = "panic=10 quiet no_timer_check cryptomgr.notests ibboot.on-fail=shell ibboot.timeout=1"
	for _, c := range []struct{ name, arch, console, given, want string }{
		{"no options", "amd64", "ttyS0", "", others + " console=ttyS0"},
		{"a console", "amd64", "ttyS1", "panic=5 console=ttyS0", others + " panic=5 console=ttyS0"},
		{"a name on arm64", "arm64", "ttyAMA0", "ibboot.efi", "console=ttyAMA0 " + others + " ibboot.efi"},
		{"a console on arm64", "arm64", "ttyS1", "console=ttyAMA0", others + " console=ttyAMA0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			executable, m := t.TempDir()+"/ibboot.efi", uefiMachine(t)
			command := []string{"build/mkibboot", "-drivers", "none", "-cmdline", others + " console=" + c.console, "-o", executable}
			if c.arch == "arm64" {
				command = append(command, "-ibboot", "build/arm64/ibboot", "-stub", "build/arm64/stub/usr/lib/systemd/boot/efi/linuxaa64.efi.stub")
				m.Arch, m.QEMU = c.arch, vm.Flash(t, "/usr/share/AAVMF/AAVMF_CODE.fd", "/usr/share/AAVMF/AAVMF_VARS.fd")
			}
			runIn(t, fixture.Root(t, ""), command...)
			m.Ports, m.QEMU = vm.NoAdapter, append(m.QEMU, "-kernel", executable, "-append", c.given)
			guest := vm.New(t).Start(m)
			guest.Prompt(`\$ `)
			guest.Type("cat /proc/cmdline\n")
			if got := strings.TrimSpace(guest.Wait(`panic=10 quiet`).Text); got != c.want {
				t.Errorf("the command line is %q, want %q", got, c.want)
			}
		})
	}
}
