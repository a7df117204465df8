package swarm

import (
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

const (
	bySwarm = ", with the swarm"
	byHTTP  = "; going on by HTTP"
)

func TestStaggeredNodesShare(t *testing.T) {
	r, sum := slowRoom(t)
	nodes, before := r.nodes(6), r.sent()
	for i := range nodes {
		share(nodes[i:i+1], "image?pin=sha256="+sum)
		time.Sleep(400 * time.Millisecond)
	}
	expect(nodes, sum, bySwarm, "SHA-256 matches")
	if copies := (r.sent() - before) / testSize; copies > 4 {
		t.Errorf("the head sent %.1f copies to 6 nodes", copies)
	}
	asked := fixture.ReadFile(t, r.web.Path("access.log"))
	for _, n := range nodes {
		if own := strings.ReplaceAll(n.address, ".", "_") + "?" + secret; !strings.Contains(asked, own) {
			t.Errorf("the boot server was not asked for %s", own)
		}
	}
	if status := r.status(); !regexp.MustCompile(`image, 10.0 MiB\n +\d downloading.* [1-6] finished`).MatchString(status) {
		t.Errorf("the status is\n%s", status)
	}
}

// watch has a machine's firewall note every packet that it sends, but for TCP to
// the allowed addresses by eth0. The kernel's own packets pass too: neighbour
// discovery, the resets of closed sockets, which follow the routes, and its word to
// itself that such a reset found no gateway. So does TCP to itself, since the server
// may still list an engine that this node has ended.
// A rule in first comes before all that.
func watch(n *netns.Namespace, allowed []string, first string) (strays func() string) {
	n.Run("nft", fmt.Sprintf(`table inet watch {
		set strays { type ipv4_addr; flags dynamic; }
		set strays6 { type ipv6_addr; flags dynamic; }
		chain out {
			type filter hook output priority 0;
			%[3]s
			oifname { %[1]q, lo } meta l4proto tcp ip daddr { %[2]s } accept
			tcp flags & rst == rst ip daddr { %[2]s } accept
			oifname lo meta l4proto icmp accept
			icmp type destination-unreachable ip daddr { %[2]s } accept
			icmpv6 type { nd-router-solicit, nd-neighbor-solicit, mld2-listener-report } accept
			add @strays { ip daddr }
			add @strays6 { ip6 daddr }
		}
	}`, eth0, strings.Join(allowed, ", "), first))
	return func() string {
		return strings.Join(regexp.MustCompile(`elements = [^}]*`).FindAllString(n.Run("nft", "list", "table", "inet", "watch"), -1), "")
	}
}

func TestPacketsGoOnlyToTheServerAndItsPeers(t *testing.T) {
	t.Parallel()
	r := newRoom(t)
	sum := r.publish("images/image", image(testSize, 1), date)
	nodes := r.nodes(3)
	allowed := []string{headAddr}
	for _, n := range nodes {
		allowed = append(allowed, n.address)
	}
	// Engines come and go, so their sockets show who they run as. ibboot itself only uses HTTP.
	asRoot := ""
	if hasOtherUsers(t) {
		asRoot = "meta skuid 0 tcp dport != 80 add @strays { ip daddr }"
	}
	watchers := []func() string{watch(r.head, allowed, "")}
	for _, n := range nodes {
		// The routes prefer a second interface, which is not the one that boots.
		n.Cable("eth1", netns.New(t), eth0)
		n.AddAddr("eth1", "192.0.2.2/24")
		n.Run("ip", "route", "add", "198.18.0.0/16", "via", "192.0.2.1")
		watchers = append(watchers, watch(n.Namespace, allowed, asRoot))
	}
	r.serve("image")
	r.midway(nodes, func() {})
	expect(nodes, sum, bySwarm)
	for i, strays := range watchers {
		if got := strays(); got != "" {
			t.Errorf("%s sent stray packets, or packets of an engine that runs as root, to %s", allowed[i], got)
		}
	}
	// A packet of the test's own shows that the firewall would have seen one.
	fixture.Check(t, nodes[0].Do(func() error {
		conn, err := net.Dial("udp", "192.0.2.1:9")
		if err == nil {
			_, err = conn.Write([]byte{0})
			fixture.Check(t, conn.Close())
		}
		return err
	}))
	if got := watchers[1](); !strings.Contains(got, "192.0.2.1") {
		t.Errorf("the firewall missed a stray packet: %q", got)
	}
}

// hasOtherUsers is false where the tests are root only in a user namespace.
func hasOtherUsers(t *testing.T) bool {
	return strings.Fields(fixture.ReadFile(t, "/proc/self/uid_map"))[2] != "1"
}
