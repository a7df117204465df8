package lease

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/port"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/reporttest"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/smc"
)

func (n *network) method(ip, clientID string) Config {
	m, err := ParseMethod(ip, clientID)
	n.must(err)
	return Config{Method: m}
}

func (n *network) expectBootFile(h *Held, want string) {
	n.t.Helper()
	file, err := h.BootFile()
	n.expect("the boot file", fmt.Sprint(file, " ", err), want+" <nil>")
}

func (n *network) waitCode() string {
	code, _ := n.status.Holdup()
	return code
}

func TestASilentServerIsReportedAndWaitedFor(t *testing.T) {
	inNetwork(t, func(n *network) {
		n.silent = true
		go func() {
			n.sleep(3500 * time.Millisecond)
			n.expect("while a server may still be checking the address", n.waitCode(), "")
			n.sleep(time.Hour)
			n.expect("after an hour", n.waitCode(), report.NoDHCP)
			n.set(func() { n.silent = false })
		}()
		n.expect("the lease", n.held(Config{}).Lease().Addr, first)
		n.expect("the wait", n.waitCode(), "")
	})
}

func TestGivingUpSaysWhatTheServerShouldKnow(t *testing.T) {
	inNetwork(t, func(n *network) {
		n.silent = true
		ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
		defer cancel()
		_, err := n.acquire(ctx, Config{})
		reporttest.Expect(n.t, report.Explain(err), report.NoDHCP, "00:02:c9:aa:00:11", "partition 0xffff")
	})
}

func TestAPortThatWaitsForItsTurnKeepsItsLeaseOffTheInterface(t *testing.T) {
	inNetwork(t, func(n *network) {
		h := n.held(Config{})
		n.sleep(leaseTime + time.Minute)
		n.expect("requests", len(n.asked), 3)
		n.expect("the address asked for", n.asked[2].Prefer, "192.0.2.17")
		n.expect("changes", n.changes, 0)

		n.must(h.Apply(n.t.Context()))
		n.expect("in its turn", fmt.Sprint(n.onInterface(), " ", n.settings.MTU), first+" 2044")
	})
}

func TestARenewalLeavesTheInterfaceAndTheBootFileAlone(t *testing.T) {
	inNetwork(t, func(n *network) {
		h := n.applied(Config{})
		n.sleep(3 * leaseTime)
		n.expect("renewals", n.renewals, 6)
		n.expect("changes", n.changes, 1)
		n.expectBootFile(h, "iPXE.pcbios")
	})
}

func TestANewAddressReplacesTheOld(t *testing.T) {
	for _, refuses := range []bool{false, true} {
		inNetwork(t, func(n *network) {
			h := n.applied(Config{})
			n.set(func() { n.address, n.refuses = second, refuses })
			n.sleep(leaseTime / 2)
			n.expect("the interface", n.onInterface(), second)
			link, err := h.Handoff()
			n.must(err)
			n.expect("what downloads and the next kernel are told", fmt.Sprint(h.Route().Address, link.Address), "192.0.2.18 "+second)
			n.sleep(leaseTime)
			n.expect("it is renewed in turn", n.renewals, 2)
		})
	}
}

func TestALeaseThatRunsOutIsNotUsedUntilTheServerIsBack(t *testing.T) {
	inNetwork(t, func(n *network) {
		n.applied(Config{})
		n.set(func() { n.silent = true })
		n.sleep(leaseTime - time.Second)
		n.expect("while it is valid", n.onInterface(), first)
		n.sleep(time.Minute)
		n.expect("once it has run out", n.onInterface(), "")
		n.expect("the wait", n.waitCode(), report.NoDHCP)
		n.expect("the warning", strings.Contains(strings.Join(n.log, "\n"), "lost the lease"), true)

		n.set(func() { n.silent = false })
		n.sleep(2 * time.Second)
		n.expect("with the server back", n.onInterface()+n.waitCode(), first)
		n.expect("it takes an offer with no boot file", n.asked[1].AnyOffer, true)
	})
}

func TestAScriptsDHCPAsksOnlyIfTheAnswerMayDiffer(t *testing.T) {
	for _, c := range []struct {
		name     string
		after    time.Duration
		request  env.DHCPRequest
		requests int
		bootFile string
	}{
		{"a fresh lease", time.Second, env.DHCPRequest{}, 1, "iPXE.pcbios"},
		{"an old lease", time.Minute, env.DHCPRequest{}, 2, "iPXE.pcbios"},
		{"another user class", 0, env.DHCPRequest{UserClass: "xNBA"}, 2, "xNBA.pcbios"},
		{"another platform", 0, env.DHCPRequest{Platform: env.EFI}, 2, "iPXE.efi"},
		{"IPv6", 0, env.DHCPRequest{IPv6: true}, 2, "iPXE.pcbios"},
	} {
		inNetwork(t, func(n *network) {
			h := n.applied(Config{})
			n.sleep(c.after)
			n.must(h.DHCP(n.t.Context(), c.request))
			n.expect(c.name+": requests", len(n.asked), c.requests)
			n.expect(c.name+": changes to the interface", n.changes, 1)
			n.expect(c.name+": IPv6", n.ipv6, c.request.IPv6)
			n.expectBootFile(h, c.bootFile)
		})
	}
}

func TestAScriptsDHCPThatFailsLeavesTheOldLeaseInForce(t *testing.T) {
	for timeout, takes := range map[time.Duration]time.Duration{0: 15 * time.Second, 6 * time.Second: 6 * time.Second} {
		inNetwork(t, func(n *network) {
			h, began := n.applied(Config{}), time.Now()
			n.set(func() { n.silent = true })
			err := h.DHCP(n.t.Context(), env.DHCPRequest{UserClass: "xNBA", Timeout: timeout})
			reporttest.Expect(n.t, report.Explain(err), report.NoDHCP)
			n.expect("the time taken", time.Since(began), takes)
			n.expect("the interface, and any wait", n.onInterface()+n.waitCode(), first)
			n.expectBootFile(h, "iPXE.pcbios")

			n.set(func() { n.silent = false })
			n.sleep(leaseTime)
			n.expect("renewals", n.renewals, 2)
		})
	}
}

func TestAServerThatKnowsOnlyUEFIIsAskedSoFromThenOn(t *testing.T) {
	inNetwork(t, func(n *network) {
		n.onlyUEFI = true
		h := n.applied(Config{})
		n.must(h.DHCP(n.t.Context(), env.DHCPRequest{UserClass: "xNBA"}))
		n.expectBootFile(h, "xNBA.efi")
		n.expect("what a script sees", h.Describe().Platform, env.EFI)
	})
}

func TestAStaticAddressNeverAsks(t *testing.T) {
	inNetwork(t, func(n *network) {
		h := n.applied(n.method("2001:db8::9/64", ""))
		n.must(h.DHCP(n.t.Context(), env.DHCPRequest{UserClass: "xNBA"}))
		n.sleep(leaseTime)
		n.expect("the interface", fmt.Sprint(n.onInterface(), " ", n.ipv6), "2001:db8::9/64 true")
		n.expect("messages", len(n.asked)+n.renewals, 0)
		_, err := h.BootFile()
		reporttest.Expect(n.t, report.Explain(err), report.NoBootFile, "ibboot.url")
	})
}

func TestAScriptsOwnAddressEndsTheRenewals(t *testing.T) {
	inNetwork(t, func(n *network) {
		h := n.applied(Config{})
		address := h.Describe().Address
		address.DNS = []netip.Addr{netip.MustParseAddr("192.0.2.54")}
		n.must(h.SetAddress(address))
		n.sleep(leaseTime)
		n.expect("after a new name server", fmt.Sprint(n.renewals, h.Route().DNS), "2 [192.0.2.54]")

		address.Prefix, address.Gateway = netip.MustParsePrefix("198.51.100.7/24"), netip.MustParseAddr("198.51.100.1")
		n.must(h.SetAddress(address))
		n.sleep(leaseTime)
		n.expect("after a new address", fmt.Sprint(n.renewals, n.settings.Addr, n.settings.Routes), "2 198.51.100.7/24 [{0.0.0.0/0 198.51.100.1}]")

		n.must(h.DHCP(n.t.Context(), env.DHCPRequest{}))
		n.expect("after dhcp", n.onInterface(), first)
	})
}

func TestWhereTheBootFileComesFrom(t *testing.T) {
	inNetwork(t, func(n *network) {
		n.proxyFile = "from-proxy"
		h := n.applied(Config{})
		n.expectBootFile(h, "from-proxy")
		n.expect("its server", h.Route().BootServer+" "+h.Describe().Proxy.NextServer, "192.0.2.2 192.0.2.2")
	})
	inNetwork(t, func(n *network) {
		n.proxyFile, n.proxyAway = "from-proxy", true
		n.expectBootFile(n.applied(Config{BootFile: "given"}), "given")
	})
	inNetwork(t, func(n *network) {
		n.proxyFile, n.proxyAway = "from-proxy", true
		h := n.applied(Config{})
		_, err := h.BootFile()
		reporttest.Expect(n.t, report.Explain(err), report.NoBootFile, "port 4011", "ProxyDHCP")
		reporttest.Expect(n.t, report.Explain(h.DHCP(n.t.Context(), env.DHCPRequest{UserClass: "xNBA"})), report.NoBootFile, "port 4011")
	})
	inNetwork(t, func(n *network) {
		n.noFile = true
		_, err := n.applied(Config{}).BootFile()
		reporttest.Expect(n.t, report.Explain(err), report.NoBootFile, "192.0.2.17 from 192.0.2.1")
	})
}

func TestOnlyALeaseThatNobodyElseMayUseIsReleased(t *testing.T) {
	for _, c := range []struct {
		name, clientID, elsewhere string
		mac                       net.HardwareAddr
		used                      bool
		want                      []string
	}{
		{name: "unused", want: []string{first}},
		{name: "beside a like address", elsewhere: "192.0.2.170/24", want: []string{first}},
		{name: "booted from", used: true},
		{name: "a given MAC", mac: net.HardwareAddr{2, 0, 0, 0, 0, 1}},
		{name: "a given client id", clientID: "00:01:02"},
		{name: "held by the running system", elsewhere: "192.0.2.17/16"},
	} {
		inNetwork(t, func(n *network) {
			cfg := n.method("", c.clientID)
			cfg.MAC, n.elsewhere = c.mac, c.elsewhere
			n.must(n.applied(cfg).Close(c.used))
			n.sleep(leaseTime)
			n.expect(c.name, n.released, c.want)
			n.expect(c.name+": what is left", fmt.Sprintf("%q %v %d", n.onInterface(), n.closed, n.renewals), `"" true 0`)
		})
	}
}

func TestAnEthernetPortAsksUnderItsOwnMAC(t *testing.T) {
	inNetwork(t, func(n *network) {
		mac := net.HardwareAddr{2, 0, 0, 0, 0, 1}
		link := &port.Link{Port: &port.Port{Port: smc.Port{LinkLayer: smc.Ethernet}, Status: n.status}, Addr: mac}
		n.expect("the identity", newRequest(link, n.method("DHCP", "guid")).Identity, dhcp.Ethernet(mac, ""))
		n.expect("the warning", strings.Contains(strings.Join(n.log, "\n"), "client-id=guid is for InfiniBand"), true)
	})
}
