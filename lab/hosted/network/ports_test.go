package network

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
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

func TestAPortThatTheServerTurnsAwayGivesWayAndItsLeaseBack(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"exit": "exit", "Warewulf": "sleep 60\nreboot", "an endless retry": ":retry chain missing || goto retry",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first, second, node := twoHeads(t)
			first.Nginx(publish(t, fixture.Files{"boot.ipxe": "#!ipxe\n" + script}))
			second.Nginx(publish(t, stock))
			stranger, home := first.Dnsmasq(pool, bootFile), second.Dnsmasq(pool, bootFile)
			_, log := boots(t, node, dryRun(t, "-port", "eth0,eth1"))
			contains(t, log, "eth0: "+headURL+"/boot.ipxe: ", "eth1: times: ")
			stranger.Await("DHCPRELEASE")
			if strings.Contains(home.Log(), "DHCPRELEASE") {
				t.Error("the lease that was used is released")
			}
		})
	}
}

func TestAWaitingPortsLeaseIsRenewedAndThenReleased(t *testing.T) {
	t.Parallel()
	first, second, node := twoHeads(t)
	second.Dhcpd(eth0, "min-lease-time 4; default-lease-time 4; max-lease-time 4; ping-check false;",
		`subnet 192.0.2.0 netmask 255.255.255.0 { range 192.0.2.100; filename "none"; }`)
	first.Dnsmasq(pool, bootFile)
	first.Nginx(publish(t, stock), "location /initrd { limit_rate 100k; }")
	_, log := boots(t, node, dryRun(t, "-port", "eth0,eth1"))
	if leases := strings.Count(log, "eth1: lease 192.0.2.100/24"); leases < 2 {
		t.Errorf("the waiting port had %d leases:\n%s", leases, log)
	}
}

func TestAnInterfaceIsFollowedThroughARename(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	head.Nginx(publish(t, stock))
	silent := head.Dnsmasq("dhcp-range=192.0.2.0,static")
	done := make(chan string)
	go func() {
		command := dryRun(t)
		stdout, log, err := node.Exec(command[0], command[1:]...)
		done <- fmt.Sprint(stdout, log, err)
	}()
	silent.Await("DHCPDISCOVER")
	node.Run("sh", "-ec", "ip link set eth0 down; ip link set eth0 name enp59s0; ip link set enp59s0 up")
	silent.Stop()
	head.Dnsmasq(pool, bootFile)
	if output := <-done; !strings.Contains(output, fixture.Hash(stock["initrd"])) || strings.Contains(output, "no-adapter") {
		t.Error(output)
	}
	if left := node.Run("sh", "-c", "ip -4 addr show enp59s0; cat /proc/sys/net/ipv4/conf/enp59s0/arp_ignore"); left != "0\n" {
		t.Errorf("left behind:\n%s", left)
	}
}

func TestAnOptionForInfiniBandSaysSoOnEthernet(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	head.Nginx(publish(t, stock))
	head.Dnsmasq(pool, bootFile)
	_, log := boots(t, node, dryRun(t, "-pkey", "8010", "-mode", "connected", "-create-group", "-client-id", "guid"))
	for _, option := range []string{"pkey", "mode=connected", "create-group", "client-id=guid"} {
		contains(t, log, "warning: "+option+" is for InfiniBand")
	}
}

// The node is in service on eth1, whose route to the head's address wins.
func TestPingTimeAndSyslogLeaveByTheBootInterface(t *testing.T) {
	t.Parallel()
	head, other, node := twoHeads(t)
	node.AddAddr("eth1", "192.0.2.50/24")
	for _, n := range []*netns.Namespace{head, other} {
		n.Run("nft", `table ip t { chain c { type filter hook input priority 0;
			icmp type echo-request counter; udp dport 123 counter; udp dport 514 counter; }; }`)
	}
	head.Nginx(publish(t, fixture.Files{"boot.ipxe": "#!ipxe\nping --count 1 ${next-server}\nntp ${next-server} ||\npoweroff"}))
	head.Dnsmasq(pool, bootFile)
	command := dryRun(t, "-syslog", netns.HeadAddr)
	node.Run(command[0], command[1:]...)
	for n, unseen := range map[*netns.Namespace]int{head: 0, other: 3} {
		if counters := n.Run("nft", "list", "ruleset"); strings.Count(counters, "packets 0 ") != unseen {
			t.Errorf("want %d kinds of packet unseen:\n%s", unseen, counters)
		}
	}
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
	server := head.Nginx(publish(t, stock, fixture.Files{"boot.ipxe": `#!ipxe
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
