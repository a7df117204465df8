package scenario

import (
	"testing"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/vm"
)

func TestPortChoice(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	head := f.Head(vm.Servers{Publish: vm.Files{"boot.ipxe": addressScript, "inspect.ipxe": inspectionScript}})
	// start powers on a node whose ports have 192.0.2.11 and 192.0.2.12, and
	// the tags "one" and "two". The subtests therefore take turns.
	start := func(t *testing.T, m vm.Machine, config string) *vm.Guest {
		m.ConnectX, m.Ports = &vm.ConnectX{}, 2
		node := f.For(t).Node(m)
		head.For(t).Run("rm /run/dnsmasq.leases")
		head.For(t).Restart(vm.DNSMasq, vm.Pool+config+
			portReservation(node, 1, "set:one,192.0.2.11")+portReservation(node, 2, "set:two,192.0.2.12"))
		return node
	}

	t.Run("the preferred port is slower", func(t *testing.T) {
		node := start(t, vm.Machine{Args: "ibboot.port=mlx5_1,ib0"}, vm.BootScript)
		release := f.Cut(dhcpFor(node, 2))
		node.Wait(`mlx5_0/1: lease 192\.0\.2\.11`)
		release()
		bootsFrom(node, "192.0.2.12")
	})

	t.Run("the first lease leads nowhere", func(t *testing.T) {
		node := start(t, vm.Machine{Files: inspection(t, `echo found: $(ip -4 -o address; ip route)`)},
			"dhcp-boot=tag:one,"+vm.HeadURL+"/missing\ndhcp-boot=tag:two,"+inspectionURL+"\n"+
				"dhcp-option=tag:one,option:classless-static-route,203.0.113.0/24,192.0.2.254\n")
		release := f.Cut(dhcpFor(node, 2))
		contains(t, node.Fault("fetch-failed"), "mlx5_0/1", "/missing")
		release()
		// ib0 may be up again for its next turn, but without its address and routes.
		contains(t, inspect(node), "192.0.2.12/24")
		node.Never(`found: .*(192\.0\.2\.11|203\.0\.113)`)
		bootsFrom(node, "192.0.2.12")
	})

	t.Run("the cable is pulled for good", func(t *testing.T) {
		node := start(t, vm.Machine{Args: "ibboot.port=ib0,ib1"}, vm.BootScript)
		fromPort1 := ibswitch.And(isTCP, func(p ibswitch.Packet) bool { return sourceIP(p) == "192.0.2.11" })
		defer f.Cut(ibswitch.After(2000, fromPort1))()
		node.Await("the download", f.Next(ibswitch.After(2000, fromPort1)))
		node.Cable(1).Pull()
		bootsFrom(node, "192.0.2.12")
	})
}

func TestAdapters(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	head := f.Head(vm.Servers{Publish: vm.Files{"inspect.ipxe": inspectionScript}})
	head.Run("echo connected >/sys/class/net/ib0/mode")

	t.Run("connected mode and queue sizes", func(t *testing.T) {
		t.Parallel()
		node := f.For(t).Node(vm.Machine{
			Args: "ibboot.mode=connected ib_ipoib.recv_queue_size=512 ib_ipoib.send_queue_size=256 ibboot.url=" + inspectionURL,
			Files: inspection(t, `cd /sys/module/ib_ipoib/parameters
				echo found: $(cat recv_queue_size send_queue_size /sys/class/net/ib0/mode /sys/class/net/ib0/mtu)`),
		})
		large := f.Next(ibswitch.And(ibswitch.To(node.Adapter), ibswitch.Packet.Connected,
			func(p ibswitch.Packet) bool { return len(p.IP()) > 4096 }))
		node.Wait(`ib0 is up in connected mode`)
		contains(t, inspect(node), "512 256 connected 65520")
		node.Boots(vm.Cmdline)
		if len(large) == 0 {
			t.Error("no packet was larger than a datagram can be")
		}
	})

	t.Run("a virtual function of another family", func(t *testing.T) {
		t.Parallel()
		node := f.For(t).Node(vm.Machine{Adapter: "refuse=local"})
		smps := recordSMPs(f, node)
		node.Wait(`active: GUID ` + portGUID(node, 1) + `, LID [1-9]\d*, SM LID 1, PKey 0xffff, .*source sysfs; SMPs are refused`)
		node.Boots(vm.Cmdline)
		if sent := smps(); len(sent) > 0 {
			t.Errorf("%d SMPs were sent after the refusal", len(sent))
		}
	})

	t.Run("no QP0, and an MTU above the group's", func(t *testing.T) {
		t.Parallel()
		node := f.For(t).Node(vm.Machine{Adapter: "refuse=qp0", Args: "ibboot.mtu=4092"})
		node.Wait(`active: .*source sysfs; .*multi-plane`)
		node.Wait(`ib0 has MTU 2044, not 4092`)
		node.Boots(vm.Cmdline)
	})
}
