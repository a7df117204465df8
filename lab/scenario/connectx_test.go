package scenario

import (
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/vm"
)

// largeMTUArgs boot a node in the partition of networkHead whose MTU is 4096.
const largeMTUArgs = "ibboot.pkey=0x8010 ibboot.url=http://198.18.16.1/boot.ipxe"

// networkHead serves vm.NetworkBoot in the default partition, whose MTU is 2048,
// and in partition 0x10.
func networkHead(t *testing.T, f *vm.Fabric) *vm.Head {
	head := f.Head(vm.Servers{
		Partitions: vm.DefaultPartition + "large=0x0010,ipoib,mtu=5:ALL=full;\n",
		DNSMasq:    vm.Pool + partitionPool(0x10) + vm.BootScript,
		Publish:    vm.NetworkBoot(t),
	})
	serveInPartition(head, 0x10)
	// Otherwise no packet would be too large for anyone.
	head.Until("grep -x 4092 /sys/class/net/ib0.8010/mtu")
	return head
}

// Each node runs the shipped image under mlx5. The system that it boots must then
// start the card again, and reach the head with the address that ibboot had.
func TestConnectXReachesHead(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	networkHead(t, f)
	for name, run := range map[string]func(*testing.T, *vm.Fabric){
		"default partition":           inDefaultPartition,
		"partition with a larger MTU": inPartitionWithLargerMTU,
		"virtual function":            asVirtualFunction,
		"second port":                 bySecondPort,
		"firmware reset":              acrossFirmwareReset,
		"activation that is missed":   activeWhileDriverStarts,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, f.For(t))
		})
	}
}

// leased waits for a node's lease, and returns the address.
func leased(node *vm.Guest) string { return node.Wait(`: lease ([\d.]+)/24`).Match[1] }

func inDefaultPartition(t *testing.T, f *vm.Fabric) {
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}})
	node.Wait(`mlx5_0/1: active: GUID ` + portGUID(node, 1) + `, .*rate 100 Gb/s \(4X EDR\) \(source smp\)`)
	address := leased(node)
	contains(t, node.ReachesHead(), "ib0 of mlx5_0, "+address+", MTU 2044")
	node.Never(`warning`)
}

// With enhanced IPoIB, a child receives into buffers that fit its parent's MTU.
func inPartitionWithLargerMTU(t *testing.T, f *vm.Fabric) {
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}, Args: largeMTUArgs})
	node.Wait(`ib0\.8010 has MTU 2044, not 4092`)
	contains(t, node.ReachesHead(), "ib0.8010 of mlx5_0, 198.18.16.100, MTU 2044")
	node.Never(`fetch-failed`)
}

// The node also asks for two things that enhanced IPoIB refuses.
func asVirtualFunction(t *testing.T, f *vm.Fabric) {
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{VF: true}, Args: "ibboot.mode=connected ibboot.mtu=9000"})
	smps := recordSMPs(f, node)
	node.Wait(`active: GUID ` + portGUID(node, 1) + `, LID [1-9]\d*, SM LID 1, PKey 0xffff, .*source sysfs; .*virtual function`)
	node.Wait(`ib0 stays in datagram mode`)
	address := leased(node)
	contains(t, node.ReachesHead(), "ib0 of mlx5_0, "+address+", MTU 2044")
	if warnings := node.Lines(`9000.*going on without it`); len(warnings) != 1 {
		t.Errorf("the refused MTU was warned of %d times", len(warnings))
	}
	if sent := smps(); len(sent) > 0 {
		t.Errorf("%d SMPs were sent after the refusal", len(sent))
	}
}

func bySecondPort(t *testing.T, f *vm.Fabric) {
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}, Ports: 2})
	node.Cable(1).Pull()
	smps := recordSMPs(f, node)
	node.Wait(`mlx5_1/1: active: GUID ` + portGUID(node, 2))
	address := leased(node)
	contains(t, node.ReachesHead(), "ib1 of mlx5_1, "+address)
	node.Never(`check the cable`)

	// Thousands boot at once, so a node may ask no further than its neighbour.
	sent := smps()
	if len(sent) == 0 {
		t.Error("the node did not ask for its neighbour")
	}
	for _, p := range sent {
		if p.MAD().Class() != ibswitch.ClassDirected || p.MAD().Hops() != 1 {
			t.Errorf("an SMP was not for the neighbour: % x", p.MAD()[:24])
		}
	}
}

// The driver removes its devices during a reset, and registers them anew.
func acrossFirmwareReset(t *testing.T, f *vm.Fabric) {
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}})
	release := slowDownload(f, node)
	address := leased(node)
	node.CrashFirmware()
	release()
	contains(t, node.Wait(`active: GUID `).Text, "(source smp)")
	contains(t, node.ReachesHead(), "ib0 of mlx5_0, "+address)
	node.Never(`SMPs are refused|build the image|check the cable`)
}

// whileRegistering is the command by which ib_cm sets its capability bit. The kernel
// has noted the subnet manager's LID by then, and mlx5_ib still drops the port's events.
const whileRegistering = "MODIFY_HCA_VPORT_CONTEXT"

// The kernel sends its joins to LID 0 until the driver is restarted.
func activeWhileDriverStarts(t *testing.T, f *vm.Fabric) {
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{ActiveDuring: whileRegistering}})
	node.Wait(`no-carrier: waiting for ib0 to join`)
	node.Wait(`restarting mlx5_ib`)
	contains(t, node.Wait(`active: GUID `).Text, "(source smp)")
	node.Wait(`no-carrier cleared`)
	address := leased(node)
	contains(t, node.ReachesHead(), "ib0 of mlx5_0, "+address)
	node.Never(`warning|trying again`)
}

// Half of a split HDR port is slow to train, and the card's other port is unused.
func TestHealthyLinksGetNoAdviceAboutCables(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := f.Node(vm.Machine{Ports: 2, ConnectX: &vm.ConnectX{Width: ibswitch.Width2x, Speed: ibswitch.HDR, Training: 20 * time.Second}})
	node.Cable(2).Pull()
	release := f.Cut(ibswitch.DHCP)
	f.Head(vm.Servers{})

	contains(t, node.Fault("no-link"), "Polling", "to train")
	node.Wait(`next: nothing if this port is unused, as mlx5_0/1 has a link`)
	release()
	node.Boots(vm.Cmdline)
	contains(t, node.Console(), "rate 100 Gb/s (2X HDR)")
	node.Never(`check the cable|warning|the port supports`)
}

// The kernel reports the end of its wait for firmware, even when it is quiet.
const driverGaveUp = `Firmware over \d+ MS`

// The driver gives firmware two minutes to start, in a call that nothing interrupts.
func TestFirmwareThatDoesNotStart(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	f.Head(vm.Servers{})

	t.Run("timeout", func(t *testing.T) {
		t.Parallel()
		node := f.For(t).Node(vm.Machine{ConnectX: &vm.ConnectX{Hangs: 1}, Args: "ibboot.timeout=20"})
		node.Wait(`still starting PCI adapter 0000:00:10\.0 with mlx5_core`)
		node.Wait(`the kernel is still starting PCI adapter`)
		contains(t, node.Fault("no-adapter"), "15b3:1017", "mlx5_core is still starting it", "power-cycle")
		node.Never(driverGaveUp + `|build the image`)
	})
	t.Run("beside a ready adapter", func(t *testing.T) {
		t.Parallel()
		node := f.For(t).Node(vm.Machine{ConnectX: &vm.ConnectX{Stuck: 1}, Ports: 2})
		node.Wait(`mlx5_1/1: active: GUID ` + portGUID(node, 2))
		node.Boots(vm.Cmdline)
		node.Never(driverGaveUp)
	})
	t.Run("failed probe", func(t *testing.T) {
		t.Parallel()
		node := f.For(t).Node(vm.Machine{ConnectX: &vm.ConnectX{Refuse: "INIT_HCA"}})
		contains(t, node.Fault("no-adapter"), "mlx5_core could not start it", "the kernel says", "init hca failed", "power-cycle")
		node.Never(`build the image`)
	})
}
