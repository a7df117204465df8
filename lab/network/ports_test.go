package network

import (
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab"
	"github.com/ibboot/ibboot/lab/netns"
)

// twoHeads gives a node eth0 and eth1, each to a head of its own with the same
// addresses, so that anything left behind on one port spoils the other.
func twoHeads(t *testing.T) (first, second, node *netns.Namespace) {
	first, node = netns.Pair(t)
	second = netns.New(t)
	second.Cable(eth0, node, "eth1")
	second.AddAddr(eth0, netns.HeadAddr+"/24")
	return first, second, node
}

func TestALeaseThatLeadsNowhereGivesWayToTheNextPort(t *testing.T) {
	t.Parallel()
	first, second, node := twoHeads(t)
	first.Nginx(publish(t))
	second.Nginx(publish(t, stock))
	first.Dnsmasq(pool, bootFile)
	second.Dnsmasq(pool, bootFile)
	_, log := boots(t, node, dryRun(t, "-port", "eth0,eth1"))
	contains(t, log, "eth0: fetch-failed: ", "eth1: times: ")
	if left := node.Run("ip", "-4", "addr", "show", "eth1"); left != "" {
		t.Errorf("left behind:\n%s", left)
	}
}

func TestThePreferredPortIsWaitedFor(t *testing.T) {
	t.Parallel()
	first, second, node := twoHeads(t)
	first.Nginx(publish(t, stock))
	second.Nginx(publish(t, stock))
	first.Dnsmasq(pool, bootFile)
	second.Dnsmasq(pool, bootFile, "dhcp-reply-delay=1")
	_, log := boots(t, node, dryRun(t, "-port", "eth1,eth0"))
	contains(t, log, "eth0: lease ", "eth1: times: ")
}

func TestGivingUpPutsTheFurthestPortFirst(t *testing.T) {
	t.Parallel()
	first, second, node := twoHeads(t)
	first.Run("ip", "link", "set", eth0, "down")
	second.Dnsmasq("dhcp-range=192.0.2.0,static")
	_, last, _ := strings.Cut(fails(t, node, dryRun(t, "-port", "eth0,eth1", "-timeout", "4")), "giving up: timed out after 4s\n")
	if dhcp, link := strings.Index(last, "eth1: no-dhcp: "), strings.Index(last, "eth0: no-link: "); dhcp < 0 || link < dhcp {
		t.Errorf("after giving up:\n%s", last)
	}
}

func TestAScriptsNetworkCommands(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	server := head.Nginx(publish(t, stock, lab.Files{"boot.ipxe": `#!ipxe
dhcp
ping --count 1 head.example
ping --count 1 192.0.2.2 && exit ||
nslookup found head.example
set net0/ip 192.0.2.9
kernel kernel found=${found}
initrd initrd
boot
`}))
	head.Dnsmasq(pool, bootFile, "port=53", "host-record=head.example,"+netns.HeadAddr)
	cmdline, log := boots(t, node, dryRun(t))
	contains(t, cmdline, "found="+netns.HeadAddr)
	contains(t, log, "head.example answered", "no answer from")
	contains(t, head.Run("grep", "/initrd", server.Path("access.log")), " 192.0.2.9 ")
}
