package network

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/lab/netns"
)

func route(dest, gateway string) netif.Route {
	return netif.Route{Dest: netip.MustParsePrefix(dest), Gateway: netip.MustParseAddr(gateway)}
}

var settings4 = netif.Settings{
	Addr:   netip.MustParsePrefix("192.0.2.17/24"),
	Routes: []netif.Route{route("0.0.0.0/0", "198.51.100.1"), route("10.0.0.0/8", "192.0.2.2")},
	MTU:    1400,
	DNS:    []netip.Addr{netip.MustParseAddr("192.0.2.53")},
}

// state is all that Apply may change, as iproute2 sees it.
// state leaves out what the kernel takes from router advertisements by itself.
func state(node *netns.Namespace) string {
	return node.Run("sh", "-c", "ip link show eth0 | grep -o 'mtu [0-9]*'; ip -o addr show scope global permanent; ip route; ip -6 route show proto dhcp")
}

// apply returns what Apply logged, and a function that undoes its work.
func apply(t *testing.T, node *netns.Namespace, s netif.Settings, o netif.Options) (log string, undo func()) {
	t.Helper()
	o.Log = report.Lines(func(line string) { log += line + "\n" })
	if o.ResolvConf == "" {
		o.ResolvConf = filepath.Join(t.TempDir(), "resolv.conf")
	}
	var back netif.Undo
	check(t, node.Do(func() (err error) {
		back, err = netif.Apply(eth0, s, o)
		return err
	}))
	return log, func() { check(t, node.Do(back)) }
}

func TestApplyLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	_, node := netns.Pair(t)
	before := state(node)
	for _, c := range []struct {
		settings netif.Settings
		want     []string
	}{
		{settings4, []string{"mtu 1400", "inet 192.0.2.17/24", "default via 198.51.100.1", "10.0.0.0/8 via 192.0.2.2"}},
		{
			netif.Settings{Addr: netip.MustParsePrefix("2001:db8::17/64"), Routes: []netif.Route{route("::/0", "fe80::1")}},
			[]string{"inet6 2001:db8::17/64", "default via fe80::1"},
		},
	} {
		log, undo := apply(t, node, c.settings, netif.Options{})
		contains(t, state(node), c.want...)
		if undo(); state(node) != before || log != "" {
			t.Errorf("logged %q, and left behind:\n%s", log, state(node))
		}
	}
}

func TestRefusedMTUAndRouteOnlyWarn(t *testing.T) {
	t.Parallel()
	_, node := netns.Pair(t)
	s := settings4
	s.MTU, s.Routes = 100000, []netif.Route{route("10.0.0.0/8", "192.0.2.255")}
	log, undo := apply(t, node, s, netif.Options{})
	contains(t, log, "warning: eth0 refuses MTU 100000", "warning: adding the route to 10.0.0.0/8")
	contains(t, state(node), "inet 192.0.2.17/24")

	node.Run("ip", "link", "del", eth0)
	undo() // what has vanished counts as undone
}

func TestApplySparesAMachineInService(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	node.Cable("eth1", head, "eth1")
	node.AddAddr("eth1", "203.0.113.2/24")
	node.Run("ip", "route", "add", "default", "via", "203.0.113.1", "metric", "100")
	gentle := netif.Options{InService: true, ResolvConf: filepath.Join(t.TempDir(), "resolv.conf")}

	_, undo := apply(t, node, settings4, gentle)
	contains(t, node.Run("ip", "route", "get", "198.18.0.1"), "dev eth1")
	contains(t, node.Run("ip", "route", "get", "192.0.2.1"), "dev eth0")
	if _, err := os.Stat(gentle.ResolvConf); err == nil {
		t.Error("the resolver's file was written")
	}
	undo()

	node.AddAddr(eth0, "192.0.2.5/24")
	before := state(node)
	log, undo := apply(t, node, settings4, gentle)
	contains(t, log, "eth0 already has 192.0.2.5/24")
	during := state(node)
	if undo(); during != before || state(node) != before {
		t.Errorf("before:\n%sduring:\n%safter:\n%s", before, during, state(node))
	}
}

func TestApplyYieldsOnASubnetThatIsInService(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	before := state(node)
	_, undo := apply(t, node, settings4, netif.Options{InService: true})
	contains(t, node.Run("ip", "route", "show", "192.0.2.0/24"), "metric 1048576")
	if undo(); state(node) != before {
		t.Errorf("before:\n%safter:\n%s", before, state(node))
	}

	node.Cable("eth1", head, "eth1")
	node.Run("ip", "address", "add", "192.0.2.9/24", "dev", "eth1", "metric", "100")
	_, undo = apply(t, node, settings4, netif.Options{InService: true})
	contains(t, node.Run("ip", "route", "get", "192.0.2.1"), "dev eth1")
	undo()
}

func TestLinksAreReadAsIproute2MadeThem(t *testing.T) {
	t.Parallel()
	_, node := netns.Pair(t)
	node.Run("ip", "link", "add", "child", "link", eth0, "address", "02:00:00:00:00:07", "mtu", "1400", "type", "macvlan")
	err := node.Do(func() error {
		parent, parentErr := netif.Get(eth0)
		child, childErr := netif.Get("child")
		if child.Parent != parent.Index || child.Type != unix.ARPHRD_ETHER || child.Addr.String() != "02:00:00:00:00:07" ||
			child.MTU != 1400 || child.Up || child.Carrier || !parent.Up {
			t.Errorf("got %+v, on %+v", child, parent)
		}
		if _, err := netif.Get("absent"); !errors.Is(err, unix.ENODEV) {
			t.Errorf("an absent interface gave %v", err)
		}
		return errors.Join(parentErr, childErr)
	})
	if err != nil {
		t.Error(err)
	}
}

func TestCarrier(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	wait := func(ctx context.Context) error { return node.Do(func() error { return netif.WaitCarrier(ctx, eth0) }) }
	head.Run("ip", "link", "set", eth0, "down")
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := wait(brief); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "carrier on eth0") {
		t.Errorf("without carrier: %v", err)
	}

	waited := make(chan error)
	go func() { waited <- wait(patiently(t)) }()
	head.Up(eth0)
	check(t, <-waited)

	node.Run("ip", "link", "del", eth0)
	if err := wait(patiently(t)); !errors.Is(err, unix.ENODEV) {
		t.Errorf("without the interface: %v", err)
	}
}

func TestUpIsUndoneOnlyIfItRaised(t *testing.T) {
	t.Parallel()
	_, node := netns.Pair(t)
	for _, was := range []string{"up", "down"} {
		node.Run("ip", "link", "set", eth0, was)
		check(t, node.Do(func() error {
			undo, err := netif.Up(eth0)
			if err != nil {
				return err
			}
			during, first := netif.Get(eth0)
			undone := undo()
			after, second := netif.Get(eth0)
			if !during.Up || after.Up != (was == "up") {
				t.Errorf("it was %s, then %+v, then %+v", was, during, after)
			}
			return errors.Join(first, undone, second)
		}))
	}
}
