package network

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/lab/netns"
)

const (
	guid  = 0x0002c90300aa0011
	pool6 = "dhcp-range=2001:db8::100,2001:db8::199,64,1h"
)

// port is an InfiniBand port's configuration. Servers broadcast their replies,
// so it works on an Ethernet link too.
func port(guid uint64, scheme dhcp.Scheme) dhcp.Config {
	return dhcp.Config{Interface: netif.Interface{Name: eth0}, Identity: dhcp.InfiniBand(guid, scheme, nil), AnyOffer: true}
}

func acquire(t *testing.T, node *netns.Namespace, cfg dhcp.Config) (lease *dhcp.Lease) {
	t.Helper()
	check(t, node.Do(func() (err error) {
		lease, err = dhcp.Acquire(patiently(t), cfg)
		return err
	}))
	return lease
}

// The lines are those that the no-dhcp fault prints.
func TestReservationsToPaste(t *testing.T) {
	t.Parallel()
	for _, server := range []string{"dnsmasq", "dnsmasq6", "dhcpd", "dhcpd6"} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			ipv6 := strings.HasSuffix(server, "6")
			var lines []string
			ports := map[string]dhcp.Config{}
			for i, scheme := range append([]dhcp.Scheme{"00:6e:31"}, dhcp.Schemes...) {
				cfg, addr := port(guid+uint64(i), scheme), fmt.Sprint("192.0.2.1", i)
				if cfg.IPv6 = ipv6; ipv6 {
					addr = fmt.Sprint("2001:db8::1", i)
				}
				line, dhcpd := cfg.Identity.Reservations(ipv6)
				if strings.HasPrefix(server, "dhcpd") {
					line = dhcpd
				}
				ports[addr], lines = cfg, append(lines, strings.Replace(line, "ADDRESS", addr, 1))
			}
			head, node := netns.Pair(t)
			switch server {
			case "dhcpd":
				head.Dhcpd(eth0, append(lines, "subnet 192.0.2.0 netmask 255.255.255.0 {}")...)
			case "dhcpd6":
				head.Dhcpd6(eth0, append(lines, "subnet6 2001:db8::/64 {}")...)
				head.Dnsmasq("dhcp-range=2001:db8::,ra-only")
			default:
				head.Dnsmasq(append(lines, pool, pool6, "enable-ra")...)
			}
			for want, cfg := range ports {
				if got := acquire(t, node, cfg).Addr.Addr().String(); got != want {
					t.Errorf("%s got %s, want %s", cfg.Identity.Describe(ipv6), got, want)
				}
			}
		})
	}
}

func TestDnsmasqSeesAPXEClient(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	// Options too long for one message overflow into the name fields.
	var ballast []string
	for code := 128; code < 133; code++ {
		ballast = append(ballast, fmt.Sprintf("dhcp-option=%d,%s", code, strings.Repeat("x", 224)))
	}
	head.Dnsmasq(append(ballast, pool,
		"dhcp-vendorclass=set:a,PXEClient:Arch:00000", "dhcp-userclass=set:b,iPXE", "dhcp-match=set:c,option:client-arch,0",
		"dhcp-match=set:d,94", "dhcp-match=set:e,97", "dhcp-match=set:f,175",
		"dhcp-option=tag:a,tag:b,tag:c,tag:d,tag:e,tag:f,67,ipxe/${mac:hexhyp}", `dhcp-option=66,"boot.example"`,
		"dhcp-option=121,10.0.0.0/8,192.0.2.2", "dhcp-option=26,1400", "dhcp-option=42,192.0.2.123",
		"dhcp-option=6,192.0.2.53", "dhcp-option=119,a.example,b.example")...)
	l := acquire(t, node, port(guid, ""))
	contains(t, fmt.Sprintf("%s %s %v %v", l.File, l.Options[66], l.Settings, l.NTP), "ipxe/${mac:hexhyp} boot.example",
		"[{10.0.0.0/8 192.0.2.2} {0.0.0.0/0 192.0.2.1}] 1400 [192.0.2.53] [a.example b.example]} [192.0.2.123]")
	if l.Options[52] == nil {
		t.Errorf("dnsmasq had no need of option 52: %v", l.Options)
	}
}

// dhcpd spells each name as a label and a pointer to the name before it.
func TestDhcpdCompressesTheSearchList(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	head.Dhcpd(eth0, `ping-check false; option domain-search "a.example", "b.a.example", "c.b.a.example";
		subnet 192.0.2.0 netmask 255.255.255.0 { range 192.0.2.17; filename "script"; }`)
	contains(t, fmt.Sprint(acquire(t, node, port(guid, "")).Search), "[a.example b.a.example c.b.a.example]")
}

func TestDhcpdRenewsAndThenRefuses(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	config := func(first int) string {
		return fmt.Sprintf(`authoritative; ping-check false; min-lease-time 20; max-lease-time 20; option dhcp-renewal-time 1;
			subnet 192.0.2.0 netmask 255.255.255.0 { next-server 192.0.2.2;
				if exists user-class and option user-class = "xNBA" { filename "script"; } else { filename "loader"; } }
			host node { hardware ethernet 00:02:c9:aa:00:11; fixed-address 192.0.2.%d; }`, first)
	}
	server := head.Dhcpd(eth0, config(17))
	cfg := port(guid, "")
	cfg.UserClass = "xNBA"
	lease := acquire(t, node, cfg)
	contains(t, fmt.Sprintln(lease.Boot()), "script 192.0.2.2")
	apply(t, node, lease.Settings, netif.Options{})

	kept := make(chan error)
	go func() {
		kept <- node.Do(func() error {
			_, err := dhcp.Keep(patiently(t), cfg, lease)
			return err
		})
	}()
	server.Await("DHCPREQUEST for 192.0.2.17 from")
	server.Stop()
	head.Dhcpd(eth0, config(18))
	if err := <-kept; !errors.Is(err, dhcp.ErrLost) || !strings.Contains(err.Error(), "192.0.2.1 refused to renew it") {
		t.Errorf("got %v", err)
	}
}

func TestPassedOverIsToldFromSilence(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	head.Dnsmasq("dhcp-range=192.0.2.0,static", "dhcp-host=00:02:c9:aa:00:12,192.0.2.18")
	ctx, cancel := context.WithCancel(patiently(t))
	defer cancel()
	cfg := port(guid, "")
	cfg.Unanswered = func(s dhcp.Status) {
		if s.Others > 0 {
			cancel()
		} else if neighbour := acquire(t, node, port(guid+1, "")); neighbour.Addr.Addr() != netip.MustParseAddr("192.0.2.18") {
			t.Errorf("the neighbour got %v", neighbour)
		}
	}
	contains(t, fmt.Sprint(node.Do(func() error {
		_, err := dhcp.Acquire(ctx, cfg)
		return err
	})), "replies to other nodes were heard")
}

// Most running systems have the filter on, and a dry run must work there.
func TestReversePathFilter(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	head.Nginx(publish(t, stock))
	head.Dnsmasq(pool, bootFile)
	node.Sysctl("ipv4/conf/all/rp_filter", "1")
	boots(t, node, dryRun(t))
}
