package scenario

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// These scenarios end at the login prompt of a real Debian, under mlx5.

const (
	liveRoot = "root=live:" + vm.HeadURL + "/" + vm.NodeImage

	// reservedByMAC has no pool, and knows the first node of a fabric by its MAC alone.
	reservedByMAC = "dhcp-range=192.0.2.0,static,255.255.255.0,2m\ndhcp-range=198.51.100.0,static,255.255.255.0,2m\n" +
		"dhcp-host=00:02:c9:ad:00:11,192.0.2.17\ndhcp-host=00:02:c9:ad:00:11,198.51.100.17\n"
	debianGUID = 0x0002c90300ad0010
)

// debianScript boots the node with an initrd, and the network manager that goes with it.
func debianScript(initrd, args string) string {
	manager := "systemd.wants=NetworkManager.service"
	if initrd == vm.LiveNetworkd {
		manager = "systemd.wants=systemd-networkd.service"
	}
	return fmt.Sprintf("#!ipxe\nkernel vmlinuz %s nokaslr rd.live.overlay.overlayfs=1 %s %s\ninitrd %s\nboot\n", vm.FastBoot, manager, args, initrd)
}

// debianHead adds the node's files to what s publishes.
func debianHead(t *testing.T, f *vm.Fabric, s vm.Servers, initrd string) *vm.Head {
	s.Memory = cmp.Or(s.Memory, 768)
	s.Publish["vmlinuz"] = fixture.ReadFile(t, vm.Debian(t).Image)
	s.Publish[initrd], s.Publish[vm.NodeImage] = vm.DistroInitrd(t, initrd), vm.DistroInitrd(t, vm.NodeImage)
	return f.Head(s)
}

func debianNode(f *vm.Fabric, m vm.Machine) *vm.Guest {
	m.ConnectX, m.GUID, m.Memory = &vm.ConnectX{}, debianGUID, cmp.Or(m.Memory, 1024)
	node := f.Node(m)
	node.Timeout *= 4 // for a whole system on an emulated processor
	return node
}

// logIn returns a function that runs a command on the node, and gives its one line of output.
func logIn(node *vm.Guest) func(command string) string {
	node.Prompt(`login: `)
	node.Type("root\n")
	node.Prompt(`# `)
	return func(command string) string {
		node.Type(`echo "<<"$(` + command + `)">>"` + "\n")
		return node.Wait(`<<([^"].*|)>>`).Match[1]
	}
}

// wantAddress checks that the system has just this address, and reaches the head from it.
func wantAddress(t *testing.T, run func(string) string, link, address string) {
	t.Helper()
	head := address[:strings.LastIndex(address, ".")] + ".1"
	got := run(`systemctl is-system-running --wait >/dev/null; curl -sS --retry 30 --retry-all-errors --retry-delay 1 -o /dev/null -w '%{local_ip} ' http://` + head + `/boot.ipxe 2>/dev/null;` +
		`ip -brief -4 address show scope global | awk '{ sub("@.*", "", $1); $2 = ""; print }'`)
	if want := fmt.Sprintf("%s %s %[1]s/24", address, link); got != want {
		t.Errorf("the system has %q, want %q", got, want)
	}
}

// The server cannot know dracut's request, which has no MAC.
func TestDebianKeepsAnAddressThatIsReservedByMAC(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	debianHead(t, f, vm.Servers{DNSMasq: reservedByMAC + vm.BootScript, Publish: vm.Files{"boot.ipxe": debianScript(vm.Live, liveRoot)}}, vm.Live)
	node := debianNode(f, vm.Machine{})
	node.Wait(`hand-over: passed the address on: DHCP does not answer a request with no MAC`)
	run := logIn(node)
	wantAddress(t, run, "ib0", "192.0.2.17")
	// The address works before NetworkManager has finished with the device.
	run(`for i in $(seq 30); do nmcli -g GENERAL.STATE device show ib0 | grep -q '^100 ' && break; sleep 1; done`)
	if got := run(`nmcli -g GENERAL.STATE device show ib0; systemctl is-active ibboot-renew`); got != "100 (connected) active" {
		t.Errorf("NetworkManager and the renewal are %q", got)
	}
	contains(t, run(`for i in $(seq 100); do dmesg | grep 'ibboot-renew: keeping' && break; sleep 1; done`), "keeping the lease 192.0.2.17/24 from 192.0.2.1 for 2m0s")
}
