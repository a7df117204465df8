package scenario

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/vm"
)

// slowDownload makes a node's download last for minutes, until stop, and waits
// for it to be under way.
func slowDownload(f *vm.Fabric, node *vm.Guest) (stop func()) {
	unthrottle := f.Throttle(ibswitch.And(ibswitch.To(node.Adapter), isTCP), 16<<10)
	awaitData(f, node, ibswitch.All)
	return func() {
		node.Never("loading the kernel")
		unthrottle()
	}
}

// awaitData waits for several packets of a node's download that also match m.
func awaitData(f *vm.Fabric, node *vm.Guest, m ibswitch.Match) {
	node.Await("the download", f.Next(ibswitch.After(10<<10, ibswitch.And(ibswitch.To(node.Adapter), isTCP, m))))
}

// One failover finds three nodes at three stages.
func TestSubnetManagerFailover(t *testing.T) {
	t.Parallel()
	const polling = "sminfo_polling_timeout 1000\npolling_retry_number 2\n"
	f := vm.New(t)
	master := f.Head(vm.Servers{OpenSM: polling + "sm_priority 10\n"})
	master.WaitCarrier("ib0")
	standby := f.Head(vm.Servers{OpenSM: polling + "sm_priority 5\n", Without: []vm.Service{vm.DNSMasq, vm.Nginx}})
	standby.Wait(`Entering STANDBY state`)
	standby.WaitCarrier("ib0")
	standbyLID, err := strconv.ParseUint(standby.Run("printf %d $(cat /sys/class/infiniband/*/ports/1/lid)"), 10, 16)
	check(t, err)

	joining, leasing := f.Node(vm.Machine{Name: "joining"}), f.Node(vm.Machine{Name: "leasing"})
	downloading := f.Node(vm.Machine{Name: "downloading", ConnectX: &vm.ConnectX{}})
	f.Cut(ibswitch.And(ibswitch.From(joining.Adapter), ibswitch.To(master.Adapter), isSAQuery))
	releaseDHCP := f.Cut(ibswitch.And(ibswitch.From(leasing.Adapter), ibswitch.DHCP))
	releaseDownload := slowDownload(f, downloading)
	leasing.Wait(`ib0 is up`)
	joining.Wait(`no-sm: .*the port is Active, but the one at LID 1 does not answer`)

	rejoined := f.Next(ibswitch.And(ibswitch.From(downloading.Adapter), isSAQuery,
		func(p ibswitch.Packet) bool { return p.DLID() == uint16(standbyLID) }))
	master.Stop(vm.OpenSM)
	standby.Wait(`Entering MASTER state`)
	standby.Wait(`SUBNET UP`)
	awaitData(f, downloading, ibswitch.All)
	releaseDHCP()
	releaseDownload()
	for _, node := range []*vm.Guest{joining, leasing, downloading} {
		node.Boots(vm.Cmdline)
		node.Never("fetch-failed")
	}
	if len(rejoined) == 0 {
		t.Error("the downloading node never turned to the new subnet manager")
	}
}

func TestDownloadOutlivesItsLink(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	head := f.Head(vm.Servers{})
	node := f.Node(vm.Machine{ConnectX: &vm.ConnectX{}})
	release := slowDownload(f, node)

	node.Cable(1).Pull()
	node.Wait(`ib0 lost its carrier`)
	contains(t, node.Fault("no-link"), "check the cable")
	node.Cable(1).Plug()
	node.Wait(`ib0 has carrier again`)
	awaitData(f, node, ibswitch.All)

	node.Cable(1).Train(ibswitch.Width4x, ibswitch.QDR) // a bounce
	awaitData(f, node, ibswitch.All)

	const newLID = 0x77
	head.Stop(vm.OpenSM)
	head.Write(vm.Files{"/var/cache/opensm/guid2lid": fmt.Sprintf("%s %#04x %#04[2]x\n\n", portGUID(node, 1), newLID)})
	head.Start(vm.OpenSM)
	awaitData(f, node, func(p ibswitch.Packet) bool { return p.DLID() == newLID })

	release()
	node.Boots(vm.Cmdline)
	node.Never("fetch-failed")
}

func TestLossyFabric(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	f.Head(vm.Servers{}).WaitCarrier("ib0")

	f.Drop(ibswitch.MADs, 0.1, 1)
	// A lease takes so few packets that chance might spare them all.
	seen := 0
	f.Cut(ibswitch.And(ibswitch.DHCP, func(ibswitch.Packet) bool { seen++; return seen%10 == 2 }))
	f.Node(vm.Machine{}).Boots(vm.Cmdline)
}
