package port

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/reporttest"
	"github.com/ibboot/ibboot/smc"
)

// longestPause covers the longest backoff of any wait.
const longestPause = 17 * time.Second

func nothing() {}

func TestAColdStartNamesEachLayerInTurn(t *testing.T) {
	onNode(t, func(n *node, c *card) {
		c.info.State, c.noGroup, c.maxMTU = smc.Down, true, 2044
		b := n.boot(Config{PKey: 0x10})
		b.waitsFor(report.NoLink, "a link can take 30s to train")
		n.expect("down, and training", fmt.Sprint(b.Down(), b.Training()), "true true")
		n.after(time.Minute, nothing)
		b.waitsFor(report.NoLink, "check the cable")

		n.after(time.Second, func() { c.info.State = smc.Init })
		b.waitsFor(report.NoSM, "port 7 of switch", "leaf-3")
		n.after(time.Second, func() { c.info.State = smc.Active })
		b.waitsFor(report.PKeyMissing, "0x0010")
		n.after(longestPause, func() { c.info.PKeys = []smc.PKey{0xffff, 0x8010} })
		b.waitsFor(report.NoGroup, "0x0010,ipoib")
		n.after(time.Second, func() { c.noGroup = false })

		link := b.isUp()
		seen := link.Describe()
		n.expect("what a script sees", fmt.Sprintf("%v %d %#x %s %d", seen.MAC, seen.LID, seen.PKey, seen.SwitchName, seen.SwitchPort), "00:02:c9:aa:00:11 7 0x8010 leaf-3 7")
		n.expect("what the next kernel gets", link.Handoff(), handoff.Link{GUID: guid, Driver: "mlx5_core", Parent: "ib0", Child: 0x8010, MTU: 2044})
		n.expect("the MTU for a lease that offers more", link.MTUFor(4092), 2044)
	})
}

func TestAnIdlePortBesideAWorkingOneIsNotCalledBroken(t *testing.T) {
	onNode(t, func(n *node, c *card) {
		n.addPort(smc.Port{Device: "mlx5_1", Number: 1, LinkLayer: smc.InfiniBand, GUID: guid + 1}, "ib1")
		c.info.State = smc.Down
		n.boot(Config{}).waitsFor(report.NoLink, "nothing if this port is unused, as mlx5_1/1 has a link")
	})
}

func TestAWaitForAGroupSparesTheSubnetManager(t *testing.T) {
	onNode(t, func(n *node, c *card) {
		c.noGroup = true
		b := n.boot(Config{})
		n.after(time.Hour, nothing)
		if most := int(time.Hour / (8 * time.Second)); c.lookups == 0 || c.lookups > most {
			t.Errorf("%d queries in an hour", c.lookups)
		}
		n.after(0, b.cancel)
		n.expect("once the wait is given up", fmt.Sprint(b.err != nil, " ", n.changed()), "true ")
	})
}

func TestAGroupIsCreatedOnlyOnRequest(t *testing.T) {
	onNode(t, func(n *node, c *card) {
		c.noGroup = true
		n.boot(Config{CreateGroup: true}).isUp()
	})
}

func TestADriverThatNeverJoinsIsRestartedOnce(t *testing.T) {
	onNode(t, func(n *node, c *card) {
		c.deaf, c.refused = true, true
		b := n.boot(Config{})
		n.after(stallTime, nothing)
		b.waitsFor(report.NoCarrier, "to join its broadcast group")
		n.expect("restarts while the kernel may still try", c.restarts, 0)
		n.after(time.Hour, nothing)
		n.expect("restarts", c.restarts, 1)
		n.after(time.Second, func() { c.refused = false })
		b.isUp()
	})
}

// work runs until its link is gone, and then holds the reason.
func work(n *node, link *Link) *error {
	var ended error
	go func() {
		ended = link.WhileAlive(n.t.Context(), func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
	}()
	return &ended
}

func TestWorkRidesOutAPulledCable(t *testing.T) {
	onNode(t, func(n *node, c *card) {
		b := n.boot(Config{})
		ended := work(n, b.isUp())
		n.after(longestPause, func() { c.info.State = smc.Down })
		b.waitsFor(report.NoLink)
		n.after(longestPause, func() { c.info.State = smc.Init })
		b.waitsFor(report.NoSM)
		n.after(time.Second, func() { c.info.State, c.info.LID = smc.Active, 9 })
		n.expect("the new LID", fmt.Sprint(b.isUp().Describe().LID, n.logged("LID 9,"), n.logged("has carrier again")), "9 1 1")
		n.expect("the work", *ended, nil)
	})
}

func TestWorkEndsWhenTheLinkCannotComeBack(t *testing.T) {
	for code, change := range map[string]func(*node, *card){
		report.NoAdapter: func(n *node, _ *card) { n.links = nil },
		report.PKeyMissing: func(_ *node, c *card) { // the partition moves to index 0
			c.info.PKeys, c.info.DefaultPKey, c.refused = []smc.PKey{0x8010}, 0x8010, true
		},
	} {
		onNode(t, func(n *node, c *card) {
			c.info.PKeys = []smc.PKey{0xffff, 0x8010}
			ended := work(n, n.boot(Config{PKey: 0x8010}).isUp())
			n.after(longestPause, func() { change(n, c) })
			if *ended == nil {
				n.t.Fatalf("%s: the work goes on", code)
			}
			reporttest.Expect(n.t, report.Explain(*ended), code)
		})
	}
}

func TestClosingALinkUndoesAllOfIt(t *testing.T) {
	onNode(t, func(n *node, _ *card) {
		link := n.boot(Config{Connected: true, MTU: 65520}).isUp()
		link.EnableIPv6()
		n.expect("while it is up", n.changed(), "arp ib0, ipv6 ib0, up ib0")
		n.expect("what the next kernel gets", link.Handoff(), handoff.Link{GUID: guid, Driver: "mlx5_core", Parent: "ib0", Connected: true, MTU: 65520})
		n.expect("a lease's MTU does not replace the option", link.MTUFor(2044), 0)
		n.must(link.Close())
		n.expect("afterwards", n.changed(), "")
	})
}

func TestAnEthernetPortNeedsOnlyCarrier(t *testing.T) {
	onNode(t, func(n *node, _ *card) {
		eth := n.addEthernet("eth0")
		eth.Carrier = false
		b := n.boot(Config{Names: []string{"eth0"}, PKey: 0x8010, MTU: 9000})
		n.after(time.Minute, nothing)
		b.waitsFor(report.NoLink, "eth0 has no carrier", "runs Ethernet")
		n.after(time.Second, func() { eth.Carrier = true })
		link := b.isUp()
		n.expect("its MAC and MTU", fmt.Sprint(link.Describe().MAC, " ", link.MTUFor(1500)), fmt.Sprint(eth.Addr, " 9000"))
		n.expect("warnings", n.logged("pkey is for InfiniBand"), 1)
	})
}
