package lease

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/reporttest"
)

const guid = 0x0002c90300aa0011

func TestDHCPFaultsSayWhatWasSent(t *testing.T) {
	asked := dhcp.Config{Interface: netif.Interface{Name: "ib0"}, Identity: dhcp.InfiniBand(guid, "", nil)}
	const id = "ff:00:00:00:00:00:02:00:00:02:c9:00:00:02:c9:03:00:aa:00:11"
	reporttest.Expect(t, noLease(asked, dhcp.Status{Sent: 3}, 0x7fff, 0), report.NoDHCP, id, "limited member", "dhcp-host=", "in dhcpd", "dhcpd and Kea", "relay")
	reporttest.Expect(t, noLease(asked, dhcp.Status{Sent: 3, Others: 9}, 0xffff, 0), report.NoDHCP, "answers other nodes")
	if f := noLease(asked, dhcp.Status{}, 0xffff, 0); strings.Contains(f.Cause, "limited") {
		t.Errorf("a full member is told: %v", f)
	}
	if f := noLease(asked, dhcp.Status{}, 0, 0); strings.Contains(strings.Join(f.Next, " "), "IPoIB") {
		t.Errorf("an Ethernet port is told: %v", f.Next)
	}
	reporttest.Expect(t, noLease(asked, dhcp.Status{RouterOnly: true}, 0, 0), report.NoDHCP, "ibboot.ip=dhcp6")
	for _, status := range []dhcp.Status{{}, {RouterOnly: true, Others: 1}} {
		if f := noLease(asked, status, 0, 0); strings.Contains(strings.Join(f.Next, " "), "dhcp6") {
			t.Errorf("after %+v, the advice is: %v", status, f.Next)
		}
	}
	reporttest.Expect(t, noLease(dhcp.Config{IPv6: true}, dhcp.Status{RouterOnly: true}, 0, 0), report.NoDHCP, "ra-stateless", "ibboot.url")
	lease := &dhcp.Lease{Reply: dhcp.Reply{Server: netip.MustParseAddr("192.0.2.1")}}
	reporttest.Expect(t, noBootFile(asked, lease), report.NoBootFile, "192.0.2.1", id)
	reporttest.Expect(t, noBootFile(asked, &dhcp.Lease{}), report.NoBootFile, "static", "ibboot.url")
}
