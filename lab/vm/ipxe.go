package vm

import (
	"cmp"

	"github.com/ibboot/ibboot/lab/fixture"
)

// IPXE powers on a machine with a ConnectX that starts in Debian's iPXE, which
// has a driver of its own for the card and stands in for the card's boot ROM.
// Like a ROM, it runs the boot file that DHCP names, unless m.Args holds iPXE
// commands such as "dhcp && chain URL". iPXE does not wait long for the fabric,
// so call the head's WaitCarrier("ib0") first.
func (f *Fabric) IPXE(m Machine) *Guest {
	f.t.Helper()
	m.ConnectX = cmp.Or(m.ConnectX, &ConnectX{})
	// Without graphics, the BIOS copies iPXE's screen to the serial console.
	m.QEMU = append([]string{"-machine", "graphics=off", "-kernel", fixture.Tool(f.t, "/boot/ipxe.lkrn"), "-append", m.Args}, m.QEMU...)
	return f.Start(f.complete(m, "ipxe"))
}
