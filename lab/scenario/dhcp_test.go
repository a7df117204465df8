package scenario

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/vm"
)

// TestAddressing covers what depends on IPoIB. The rest is in lab/hosted/network.
func TestAddressing(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	head := f.Head(vm.Servers{})
	peer := f.Shell(vm.Machine{GUID: 0x0002c90300aa0010})
	t.Run("reservations", func(t *testing.T) { addressingReservations(t, head.For(t), peer.For(t)) })
	t.Run("malformed reply, then ProxyDHCP", func(t *testing.T) { addressingProxy(t, f.For(t), head.For(t), peer.For(t)) })
	t.Run("DHCPv6", func(t *testing.T) { addressingDHCPv6(f.For(t), head.For(t)) })
	t.Run("static", func(t *testing.T) { addressingStatic(t, f.For(t), head.For(t)) })
}

func addressingReservations(t *testing.T, head *vm.Head, peer *vm.Shell) {
	const guid = "00:02:c9:03:00:aa:00:11"
	reserve := func(line string) {
		head.Stop(vm.DNSMasq)
		head.Run("rm -f /run/dnsmasq.leases")
		head.Restart(vm.DNSMasq, "dhcp-range=192.0.2.0,static\n"+vm.BootScript+line)
	}
	gets := func(identity, addr string) {
		contains(t, peer.Run("ibboot boot -dry-run -client-id "+identity), "lease "+addr+"/24 from "+vm.HeadIP)
	}
	for i, c := range []struct{ key, identities string }{
		{"00:02:c9:aa:00:11", "mellanox guid mac"},
		{"id:ff:00:00:00:00:00:02:00:00:02:c9:00:" + guid, "mellanox rfc4390"},
		{"id:20:" + guid, "guid"},
	} {
		addr := fmt.Sprint("192.0.2.1", i)
		reserve("dhcp-host=" + c.key + "," + addr)
		for identity := range strings.FieldsSeq(c.identities) {
			gets(identity, addr)
		}
	}

	// Distributions turn this filter on, and replies then come by another socket.
	peer.Run("echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter")
	defer peer.Run("echo 0 >/proc/sys/net/ipv4/conf/all/rp_filter")

	// The last reservation is not for the default identity.
	peer.CatchUp()
	peer.Spawn("ibboot boot -dry-run")
	contains(t, peer.Fault("no-dhcp"), "MAC 00:02:c9:aa:00:11", guid)
	line := peer.Wait(`to reserve it in dnsmasq: (\S+)`).Match[1]
	reserve(strings.Replace(line, "ADDRESS", "192.0.2.17", 1))
	peer.Wait(regexp.QuoteMeta("lease 192.0.2.17/24"))
	peer.Wait("exit status 0")
}

func addressingProxy(t *testing.T, f *vm.Fabric, head *vm.Head, peer *vm.Shell) {
	head.Restart(vm.DNSMasq, vm.Pool)
	peer.Write(vm.Files{"srv/boot.ipxe": fmt.Sprintf("#!ipxe\nkernel %s/kernel by=proxy %s\ninitrd %[1]s/initrd\nboot\n", vm.HeadURL, vm.Cmdline)})
	peer.Run("ip address add 192.0.2.2/24 dev ib0 && ip link set ib0 up")
	peer.Run("dnsmasq --user=root --pid-file=/run/proxy.pid --leasefile-ro --port=0 --dhcp-range=192.0.2.0,proxy " +
		"--enable-tftp --tftp-root=/srv --pxe-service=x86PC,Boot,boot.ipxe")
	defer peer.Run("kill $(cat /run/proxy.pid); ip address flush dev ib0; ip link set ib0 down")
	peer.WaitCarrier("ib0")

	node := f.Node(vm.Machine{})
	mend := f.Rewrite(ibswitch.And(ibswitch.DHCP, ibswitch.To(node.Adapter)), func(p ibswitch.Packet) {
		const checksum, options = 20 + 6, 20 + 8 + 240
		ip := p.IP()
		copy(ip[checksum:], "\x00\x00")
		for i := options; i < len(ip); i++ {
			ip[i] = 0xfe // an option longer than what is left
		}
	})
	contains(t, node.Fault("no-dhcp"), "malformed DHCP reply from 192.0.2.", "an option is cut off")
	mend()
	node.Wait(`lease 192\.0\.2\.1\d\d/24 from ` + vm.HeadIP)
	node.Boots("by=proxy " + vm.Cmdline)
	node.Never("panic")
}

func addressingDHCPv6(f *vm.Fabric, head *vm.Head) {
	node := f.Node(vm.Machine{GUID: 0x0002c90300aa0060, Args: "ibboot.ip=dhcp6"})
	head.Run("ip address add 2001:db8::1/64 dev ib0 nodad")
	head.Restart(vm.DNSMasq, `enable-ra
		dhcp-range=2001:db8::100,2001:db8::199,64,1h
		dhcp-host=id:00:02:00:00:02:c9:00:00:02:c9:03:00:aa:00:61,[2001:db8::61]
		dhcp-option=option6:bootfile-url,http://[2001:db8::1]/boot.ipxe`)
	node.Wait(`lease 2001:db8::61/64`)
	node.Boots(vm.Cmdline)
	head.Wait(`2001:db8::61 .*GET /initrd`)
}

func addressingStatic(t *testing.T, f *vm.Fabric, head *vm.Head) {
	node := f.Node(vm.Machine{Args: "ibboot.ip=192.0.2.9/24,,192.0.2.1 ibboot.url=http://head.lab/boot.ipxe"})
	asked := f.Record(ibswitch.And(ibswitch.DHCP, ibswitch.From(node.Adapter)))
	head.Restart(vm.DNSMasq, "")
	node.Boots(vm.Cmdline)
	head.Wait(`192\.0\.2\.9 .*GET /initrd`)
	if n := len(asked()); n > 0 {
		t.Errorf("the node sent %d DHCP packets", n)
	}
}
