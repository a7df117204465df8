package network

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/lab/netns"
)

const (
	stateless = "dhcp-range=2001:db8::,ra-stateless"
	raOnly    = "dhcp-range=2001:db8::,ra-only"
	dns6      = "port=53\nhost-record=boot.example," + netns.HeadAddr6
	byName    = "http://boot.example/boot.ipxe"
	bootFile6 = "dhcp-option=option6:bootfile-url," + byName
	// ownAddress is the one that a node of freshPair makes.
	ownAddress = "2001:db8::ff:fe00:17"
)

// freshPair is a pair whose node has its link down, and checks each IPv6 address
// before it uses it, as after power-on.
func freshPair(t *testing.T) (head, node *netns.Namespace) {
	head, node = netns.Pair(t)
	node.Run("ip", "link", "set", eth0, "down", "address", "02:00:00:00:00:17")
	node.Sysctl("ipv6/conf/eth0/accept_dad", "1")
	return head, node
}

func TestAddressesFromRouterAdvertisements(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		dnsmasq, options []string
		address          string
	}{
		"stateless DHCPv6":     {[]string{stateless, bootFile6}, nil, ownAddress},
		"a router and no more": {[]string{raOnly}, []string{"-url", byName}, ownAddress},
		"a lease as well":      {[]string{"dhcp-range=2001:db8::77,2001:db8::77,slaac", bootFile6}, nil, "2001:db8::77"},
		"a boot file only for UEFI": {
			[]string{stateless, "dhcp-vendorclass=set:efi,enterprise:343,PXEClient:Arch:00007", "dhcp-option=tag:efi,option6:bootfile-url," + byName}, nil, ownAddress,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			head, node := freshPair(t)
			head.Nginx(publish(t, stock))
			head.Dnsmasq(append(c.dnsmasq, dns6)...)
			_, log := boots(t, node, dryRun(t, append(c.options, "-ip", "dhcp6")...))
			contains(t, log, "lease "+c.address+"/64 ")
		})
	}
}

func TestAnAddressFromARouterIsHandedOver(t *testing.T) {
	t.Parallel()
	head, node := freshPair(t)
	head.Nginx(publish(t, stock))
	head.Dnsmasq(stateless, dns6, bootFile6)
	cmdline, _ := boots(t, node, dryRun(t, "-ip", "dhcp6", "-handoff", "static"))
	contains(t, cmdline, "ip=["+ownAddress+"]::[fe80::", "]:64:::none:["+netns.HeadAddr6+"]")
}

func TestSettingsComeFromTheServerAndTheRouter(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]string{"by DHCPv6": stateless, "by the router alone": raOnly} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			head, node := freshPair(t)
			node.Up(eth0)
			head.Dnsmasq(mode, "ra-param=eth0,mtu:1400,600", "dhcp-option=option6:dns-server,[2001:db8::53]", "dhcp-option=option6:domain-search,a.example,b.example")
			cfg := port(guid, "")
			cfg.IPv6 = true
			l := acquire(t, node, cfg)
			contains(t, fmt.Sprint(l.Settings, l.Duration), "{"+ownAddress+"/64 [{::/0 fe80::", "] 1400 [2001:db8::53] [a.example b.example]} 0s")
		})
	}
}

// complaint returns the first status that has a problem.
func complaint(t *testing.T, node *netns.Namespace, cfg dhcp.Config) string {
	ctx, cancel := context.WithCancel(patiently(t))
	defer cancel()
	cfg.Unanswered = func(s dhcp.Status) {
		if s.Problem != "" {
			cancel()
		}
	}
	return fmt.Sprint(node.Do(func() error {
		_, err := dhcp.Acquire(ctx, cfg)
		return err
	}))
}

func TestAnAddressThatAnotherNodeHasIsNotUsed(t *testing.T) {
	t.Parallel()
	head, node := freshPair(t)
	head.AddAddr(eth0, ownAddress+"/64")
	head.Dnsmasq(stateless, bootFile6)
	node.Run("ip", "link", "set", eth0, "up")
	cfg := port(guid, "")
	cfg.IPv6 = true
	contains(t, complaint(t, node, cfg), "eth0 has made none: another node has that address")
}

// On IPoIB, IPv6 stays off unless it is asked for.
func TestAnIPv6RouterIsHeardWhileIPv6IsOff(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	node.Sysctl("ipv6/conf/eth0/disable_ipv6", "1")
	server := head.Dnsmasq(stateless)
	contains(t, complaint(t, node, port(guid, "")), "the IPv6 router fe80::")
	server.Await("RTR-SOLICIT(eth0)")
	if left := node.Run("ip", "-6", "address", "show", "dev", eth0); strings.TrimSpace(left) != "" {
		t.Errorf("IPv6 was turned on:\n%s", left)
	}
}
