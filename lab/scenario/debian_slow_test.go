//go:build slow

package scenario

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// dracut 059 cannot download a live root under systemd-networkd, so the script brings it.
func networkdScript(args string) string {
	script := debianScript(vm.LiveNetworkd, "root=live:/root.img rd.neednet=1 "+args)
	return strings.Replace(script, "\nboot\n", "\ninitrd "+vm.NodeImage+" /root.img\nboot\n", 1)
}

func TestDebianWithNetworkd(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	script := networkdScript("ifname=fabric0:${mac} ip=fabric0:dhcp")
	debianHead(t, f, vm.Servers{DNSMasq: reservedByMAC + vm.BootScript, Publish: vm.Files{"boot.ipxe": script}}, vm.LiveNetworkd)
	run := logIn(debianNode(f, vm.Machine{}))
	wantAddress(t, run, "fabric0", "192.0.2.17")
	contains(t, run(`/lib/systemd/systemd-networkd-wait-online -i fabric0; networkctl --no-legend list fabric0`), "routable configured")
}

func TestDebianInAPartition(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	head := debianHead(t, f, vm.Servers{
		Partitions: vm.DefaultPartition + "compute=0x0010,ipoib:ALL=full;\n",
		DNSMasq:    reservedByMAC + "dhcp-boot=http://198.51.100.1/boot.ipxe\n",
		Publish:    vm.Files{"boot.ipxe": debianScript(vm.Live, "root=live:http://198.51.100.1/"+vm.NodeImage)},
	}, vm.Live)
	head.Run(`echo 0x8010 >/sys/class/net/ib0/create_child
		ip address add 198.51.100.1/24 broadcast + dev ib0.8010 && ip link set ib0.8010 up`)
	wantAddress(t, logIn(debianNode(f, vm.Machine{Args: "ibboot.pkey=0x8010"})), "ib0.8010", "198.51.100.17")
}

// Nothing on this command line points at the network, so the port keeps the name
// that the system gives it.
func TestDebianThatAsksForNoNetworkGetsItsPartition(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	script := strings.Replace(networkdScript(""), "rd.neednet=1", "", 1)
	head := debianHead(t, f, vm.Servers{
		Partitions: vm.DefaultPartition + "compute=0x0010,ipoib:ALL=full;\n",
		DNSMasq:    reservedByMAC + "dhcp-boot=http://198.51.100.1/boot.ipxe\n", Publish: vm.Files{"boot.ipxe": script},
	}, vm.LiveNetworkd)
	head.Run(`echo 0x8010 >/sys/class/net/ib0/create_child
		ip address add 198.51.100.1/24 broadcast + dev ib0.8010 && ip link set ib0.8010 up`)
	run := logIn(debianNode(f, vm.Machine{Args: "ibboot.pkey=0x8010 ibboot.mtu=1800"}))
	if got := run(`cd /sys/class/net; ls; cat *.8010/mtu; ip -brief -4 address show scope global`); got != "ibp0s16 ibp0s16.8010 lo 1800" {
		t.Errorf("the interfaces, the MTU and the addresses are %q", got)
	}
}

// A pool that goes by the client id gives NetworkManager the same lease. One that
// goes by the MAC does not, and the lease must be renewed in ibboot's name.
func TestDebianHoldsAShortLease(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ dnsmasq, added string }{
		"by client id": {"", `ip=:::::ib0:dhcp`},
		"by MAC":       {"dhcp-ignore-clid\n", `ip=192\.0\.2\.\d+:`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := vm.New(t)
			head := debianHead(t, f, vm.Servers{
				DNSMasq: "dhcp-range=192.0.2.100,192.0.2.199,255.255.255.0,2m\n" + test.dnsmasq + vm.BootScript,
				Publish: vm.Files{"boot.ipxe": debianScript(vm.Live, liveRoot)},
			}, vm.Live)
			node := debianNode(f, vm.Machine{})
			address := node.Wait(`lease (\S+)/24`).Match[1]
			node.Wait(`hand-over: added .*` + test.added)
			run := logIn(node)
			time.Sleep(5 * time.Minute) // the time is what is under test
			wantAddress(t, run, "ib0", address)
			left := head.Run(fmt.Sprintf(`set -- $(grep ' %s ' /run/dnsmasq.leases); echo $(($1 - $(date +%%s)))`, address))
			if seconds, err := strconv.Atoi(strings.TrimSpace(left)); err != nil || seconds <= 0 {
				t.Errorf("the lease on %s has %q seconds left", address, left)
			}
		})
	}
}

func TestDebianWithItsRootOnNVMeOverTCP(t *testing.T) {
	t.Parallel()
	const uuid = "00000000-0000-4000-8000-000000000002"
	f := vm.New(t)
	head := debianHead(t, f, vm.Servers{
		Machine: vm.Machine{Modules: []string{"nvmet-tcp", "crc32c_generic"}},
		DNSMasq: reservedByMAC + vm.BootScript,
		Publish: vm.Files{"boot.ipxe": debianScript(vm.Live, "root=live:/dev/disk/by-id/nvme-uuid."+uuid+" rd.nvmf.discover=tcp,"+vm.HeadIP+",192.0.2.17,4420")},
	}, vm.Live)
	head.Run(`set -e; mount -t configfs none /sys/kernel/config; cd /sys/kernel/config/nvmet
		disk=$PWD/subsystems/nqn.2026-01.lab:root; mkdir $disk $disk/namespaces/1 ports/1
		echo 1 >$disk/attr_allow_any_host; cd $disk/namespaces/1
		echo 1 >buffered_io; echo ` + uuid + ` >device_uuid; printf /srv/` + vm.NodeImage + ` >device_path; echo 1 >enable
		cd /sys/kernel/config/nvmet/ports/1
		echo ipv4 >addr_adrfam; echo tcp >addr_trtype; echo ` + vm.HeadIP + ` >addr_traddr; echo 4420 >addr_trsvcid; ln -s $disk subsystems`)
	run := logIn(debianNode(f, vm.Machine{}))
	wantAddress(t, run, "ib0", "192.0.2.17")
	contains(t, run(`cat /sys/class/nvme/nvme*/transport /sys/class/nvme/nvme*/state`), "tcp live")
}

func TestDebianTakesItsRootImageFromTheSwarm(t *testing.T) {
	t.Parallel()
	const (
		// ibboot's download is slow, so that the swarm takes over. The initrd's own is not.
		nginx      = `location /node.squashfs { if ($http_user_agent !~ curl) { limit_rate 32k; } }`
		initrdAsks = `GET /node.squashfs .*curl`
	)
	start := func(t *testing.T, pin string, memory int) (*vm.Head, *vm.Guest) {
		t.Parallel()
		f := vm.New(t)
		head := debianHead(t, f, vm.Servers{
			Machine: vm.Machine{Memory: 1024, Programs: []string{fixture.Program(t, "./cmd/ibboot-swarm")}},
			Without: []vm.Service{vm.DNSMasq}, DNSMasq: reservedByMAC + vm.BootScript, Nginx: nginx,
			Publish: vm.Files{"boot.ipxe": debianScript(vm.Live, liveRoot+pin)},
		}, vm.Live)
		head.Run("touch -t 202601010000 /srv/*")
		head.Spawn("ibboot-swarm serve /srv")
		return head, debianNode(f, vm.Machine{Memory: memory, Image: []string{"-swarm"}, Args: "ibboot.swarm=" + vm.HeadIP})
	}
	// A squashfs has no proof, and so needs a pin to be shared.
	pin := "#sha256=" + fixture.Hash(vm.DistroInitrd(t, vm.NodeImage))

	t.Run("whole", func(t *testing.T) {
		head, node := start(t, pin, 0)
		head.Wait(`/srv/node.squashfs: offering`)
		head.Start(vm.DNSMasq)
		node.Wait(`node.squashfs: .*, with the swarm`)
		node.Wait(`the root image of root=live: goes into the initrd`)
		wantAddress(t, logIn(node), "ib0", "192.0.2.17")
		head.Never(initrdAsks)
	})
	t.Run("replaced midway", func(t *testing.T) {
		head, node := start(t, "", 0)
		head.Start(vm.DNSMasq)
		node.Wait(`node.squashfs: `)
		head.Run("cd /srv; { cat node.squashfs; head -c 4096 /dev/zero; } >new; touch -t 202602020000 new; mv new node.squashfs")
		head.Restart(vm.Nginx, "")
		node.Wait(`starting again from the boot file`)
		node.Wait(`the root image of root=live: goes into the initrd`)
		run := logIn(node)
		if got, want := run(`blockdev --getsize64 /dev/loop0`), fmt.Sprint(len(vm.DistroInitrd(t, vm.NodeImage))+4096); got != want {
			t.Errorf("the root image has %s bytes, and the new one %s", got, want)
		}
		head.Never(initrdAsks)
	})
	t.Run("missing", func(t *testing.T) {
		head, node := start(t, pin, 0)
		head.Run("mv /srv/node.squashfs /tmp")
		head.Start(vm.DNSMasq)
		node.Wait(`the initrd will download the root image itself, since .*404`)
		head.Run("mv /tmp/node.squashfs /srv")
		wantAddress(t, logIn(node), "ib0", "192.0.2.17")
		head.Wait(initrdAsks)
	})
	t.Run("too large", func(t *testing.T) {
		head, node := start(t, "", 768)
		head.Run("truncate -s 300M /srv/node.squashfs")
		head.Start(vm.DNSMasq)
		node.Wait(`the initrd will download the root image itself, since .* of memory`)
		wantAddress(t, logIn(node), "ib0", "192.0.2.17")
		head.Wait(initrdAsks)
	})
}
