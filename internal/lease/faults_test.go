package lease

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
)

const guid = 0x0002c90300aa0011

// expect checks a fault's code, that it has a next step, and that its words hold
// each of facts.
func expect(t *testing.T, f *report.Fault, code string, facts ...string) {
	t.Helper()
	if f == nil || f.Code != code || len(f.Next) == 0 {
		t.Fatalf("got %#v, want %s with a next step", f, code)
	}
	words := f.Cause + "\n" + strings.Join(f.Next, "\n")
	for _, fact := range facts {
		if !strings.Contains(words, fact) {
			t.Errorf("%s lacks %q:\n%s", code, fact, words)
		}
	}
}

func TestDHCPFaultsSayWhatWasSent(t *testing.T) {
	asked := dhcp.Config{Interface: netif.Interface{Name: "ib0"}, Identity: dhcp.InfiniBand(guid, "", nil)}
	const id = "ff:00:00:00:00:00:02:00:00:02:c9:00:00:02:c9:03:00:aa:00:11"
	expect(t, noLease(asked, dhcp.Status{Sent: 3}, 0x7fff), report.NoDHCP, id, "limited member", "dhcp-host=", "dhcpd")
	expect(t, noLease(asked, dhcp.Status{Sent: 3, Others: 9}, 0xffff), report.NoDHCP, "answers other nodes")
	if f := noLease(asked, dhcp.Status{}, 0xffff); strings.Contains(f.Cause, "limited") {
		t.Errorf("a full member is told: %v", f)
	}
	lease := &dhcp.Lease{Reply: dhcp.Reply{Server: netip.MustParseAddr("192.0.2.1")}}
	expect(t, noBootFile(asked, lease), report.NoBootFile, "192.0.2.1", id)
	expect(t, noBootFile(asked, &dhcp.Lease{}), report.NoBootFile, "static", "ibboot.url")
}
