package port

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/reporttest"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/ipoib"
	"github.com/ibboot/ibboot/smc"
)

// A node is a machine and its fabric. Its lock guards its cards and interfaces too.
type node struct {
	t   *testing.T
	sys string

	mu        sync.Mutex
	cards     []*card
	links     []*netif.Link
	addresses map[string][]netip.Prefix
	changes   map[string]bool // that have not been undone
	log       []string
	noVLANs   bool // the kernel lacks 8021q
}

// A card is a port, and what the fabric behind it does.
type card struct {
	node *node
	info smc.Info
	link *netif.Link // its own interface

	noGroup bool
	deaf    bool // the kernel does not join until the driver is restarted
	refused bool // the subnet manager refuses every join
	maxMTU  int

	lookups, restarts int
}

func newNode(t *testing.T) *node { return &node{t: t, sys: t.TempDir(), changes: map[string]bool{}} }

// onNode runs a test in fake time, on a node with one healthy InfiniBand port.
func onNode(t *testing.T, test func(n *node, c *card)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		test(n, n.addPort(smc.Port{Device: "mlx5_0", Number: 1, LinkLayer: smc.InfiniBand, GUID: guid, Driver: "mlx5_core"}, "ib0"))
	})
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) write(name, content string) {
	path := filepath.Join(n.sys, name)
	n.must(os.MkdirAll(filepath.Dir(path), 0o755))
	n.must(os.WriteFile(path, []byte(content), 0o644))
}

func (n *node) set(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

// after makes a change, and lets the time pass.
func (n *node) after(d time.Duration, change func()) {
	n.set(change)
	time.Sleep(d)
	synctest.Wait()
}

func (n *node) addEthernet(name string) *netif.Link {
	const unused = 1 << 30 // no real interface has such an index, so none lends its name
	link := &netif.Link{
		Interface: netif.Interface{Index: unused + len(n.links), Name: name},
		Type:      unix.ARPHRD_ETHER, Addr: net.HardwareAddr{2, 0, 0, 0, 0, byte(len(n.links))}, MTU: 1500, Carrier: true,
	}
	n.links = append(n.links, link)
	return link
}

func (n *node) addPort(p smc.Port, name string) *card {
	c := &card{node: n, info: port(smc.Active, 0xffff), link: n.addEthernet(name)}
	if c.info.Port, c.info.LID = p, 7; p.LinkLayer == smc.InfiniBand {
		c.link.Type, c.link.MTU = unix.ARPHRD_INFINIBAND, 2044
	}
	n.cards = append(n.cards, c)
	n.write(fmt.Sprintf("class/infiniband/%s/ports/%d/state", p.Device, p.Number), "4: ACTIVE")
	return c
}

func (n *node) card(port smc.GUID) *card {
	return n.cards[slices.IndexFunc(n.cards, func(c *card) bool { return c.info.GUID == port })]
}

// find returns an interface. That of an InfiniBand port has carrier while it can join its group.
func (n *node) find(matches func(*netif.Link) bool) (netif.Link, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.IndexFunc(n.links, matches)
	if i < 0 {
		return netif.Link{}, unix.ENODEV
	}
	link := *n.links[i]
	for _, c := range n.cards {
		if link.Type == unix.ARPHRD_INFINIBAND && strings.HasPrefix(link.Name, c.link.Name) {
			link.Carrier = c.info.State == smc.Active && !c.noGroup && !c.deaf && !c.refused
		}
	}
	return link, nil
}

func (n *node) byName(name string) (netif.Link, error) {
	return n.find(func(l *netif.Link) bool { return l.Name == name })
}

func (n *node) waitCarrier(ctx context.Context, name string) error {
	for {
		if link, err := n.byName(name); err != nil || link.Carrier {
			return err
		}
		if err := retry.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// change records a change to the machine until it is undone.
func (n *node) change(what string) (netif.Undo, error) {
	n.set(func() { n.changes[what] = true })
	return func() error {
		n.set(func() { delete(n.changes, what) })
		return nil
	}, nil
}

func (n *node) changed() string { return strings.Join(slices.Sorted(maps.Keys(n.changes)), ", ") }

func (n *node) openIPoIB(_ context.Context, info smc.Info, cfg ipoib.Config) (*ipoibLink, error) {
	c := n.card(info.GUID)
	link := c.link
	key, _ := info.Partition(cfg.PKey)
	n.set(func() {
		if key != info.DefaultPKey {
			link = n.addEthernet(fmt.Sprintf("%s.%04x", link.Name, uint16(key)))
			link.Type = unix.ARPHRD_INFINIBAND
		}
		link.MTU = cmp.Or(cfg.MTU, c.maxMTU, c.link.MTU)
	})
	undo, err := n.change("up " + link.Name)
	return &ipoibLink{
		Link:        &ipoib.Link{Name: link.Name, Index: link.Index, PKey: key, Connected: cfg.Connected},
		waitCarrier: func(ctx context.Context) error { return n.waitCarrier(ctx, link.Name) },
		maxMTU:      func() int { return c.maxMTU },
		close:       undo,
	}, err
}

func (n *node) machine() *machine {
	return &machine{
		sys: sysfs.Dir(n.sys),
		ports: func() (ports []smc.Port, _ error) {
			for _, c := range n.cards {
				ports = append(ports, c.read().Port)
			}
			return ports, nil
		},
		openClient: func(p smc.Port, _ smc.Config) (fabric, error) { return n.card(p.GUID), nil },
		openIPoIB:  n.openIPoIB,
		ipoibNames: func(port smc.GUID) (names []string, _ error) {
			own := n.card(port).link.Name
			for _, link := range n.links {
				if link.Name == own || strings.HasPrefix(link.Name, own+".") {
					names = append(names, link.Name)
				}
			}
			return names, nil
		},
		links: func() (links []netif.Link, _ error) {
			for _, link := range n.links {
				links = append(links, *link)
			}
			return links, nil
		},
		addrs:      func(name string) ([]netip.Prefix, error) { return n.addresses[name], nil },
		linkByName: n.byName,
		linkByIndex: func(index int) (netif.Link, error) {
			return n.find(func(l *netif.Link) bool { return l.Index == index })
		},
		waitCarrier: n.waitCarrier,
		up:          func(name string) (netif.Undo, error) { return n.change("up " + name) },
		ownARP:      func(name string) (netif.Undo, error) { return n.change("arp " + name) },
		setIPv6:     func(name string, _ bool) (netif.Undo, error) { return n.change("ipv6 " + name) },
		addVLAN:     n.createVLAN,
		setPriority: func(vlan netif.Link, priority int) error {
			n.set(func() { n.log = append(n.log, fmt.Sprint(vlan.Name, " has priority ", priority)) })
			return nil
		},
		addSoftRoCE: func(device, ethernet string) (netif.Undo, error) {
			n.addPort(smc.Port{Device: device, Number: 1, LinkLayer: smc.Ethernet, GUID: 0xe1, Interface: ethernet}, device)
			return n.change(device)
		},
	}
}

func (n *node) finder(cfg Config) *Finder {
	f := NewFinder(cfg, report.NewLog(func(e report.Event) { n.set(func() { n.log = append(n.log, e.Text) }) }))
	f.machine = n.machine()
	return f
}

// A boot is a port on its way to carrier, in the background.
type boot struct {
	*Port
	node   *node
	cancel context.CancelFunc
	link   *Link
	err    error
}

func (n *node) boot(cfg Config) *boot {
	n.t.Helper()
	ports, fault := n.finder(cfg).Find(n.t.Context())
	if fault != nil {
		n.t.Fatal(fault)
	}
	ctx, cancel := context.WithCancel(n.t.Context())
	b := &boot{Port: ports[0], node: n, cancel: cancel}
	if b.Driver == "mlx5_core" {
		b.modules = n.card(b.GUID)
	}
	go func() {
		var info smc.Info
		if info, b.err = b.WaitActive(ctx); b.err == nil {
			b.link, b.err = b.Raise(ctx, info)
		}
	}()
	synctest.Wait()
	return b
}

func (b *boot) waitsFor(code string, facts ...string) {
	b.node.t.Helper()
	wait, failure := b.Status.Faults()
	reporttest.Expect(b.node.t, cmp.Or(wait, failure), code, facts...)
}

func (b *boot) isUp() *Link {
	b.node.t.Helper()
	if wait, _ := b.Status.Holdup(); b.link == nil || wait != "" || b.Down() {
		b.node.t.Fatalf("the link is not up: %v, %v\n%s", b.err, wait, strings.Join(b.node.log, "\n"))
	}
	return b.link
}

func (n *node) expect(what string, got, want any) {
	n.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		n.t.Errorf("%s: got %v, want %v; the log is:\n%s", what, got, want, strings.Join(n.log, "\n"))
	}
}

func (n *node) logged(text string) int { return strings.Count(strings.Join(n.log, "\n"), text) }

func (c *card) read() (info smc.Info) {
	c.node.set(func() { info = c.info })
	return info
}

func (c *card) Update(context.Context) (smc.Info, error) { return c.read(), nil }

func (c *card) WaitActive(ctx context.Context, waiting func(smc.Info)) (smc.Info, error) {
	for {
		info := c.read()
		if info.State == smc.Active {
			return info, nil
		}
		waiting(info)
		if err := retry.Sleep(ctx, 500*time.Millisecond); err != nil {
			return info, err
		}
	}
}

func (c *card) Neighbour(context.Context) (smc.Neighbour, error) {
	return smc.Neighbour{Type: smc.Switch, GUID: 0xbb01, Description: "leaf-3", Port: 7}, nil
}

func (c *card) Group(context.Context, smc.PKey) (_ smc.Group, err error) {
	c.node.set(func() {
		if c.lookups++; c.noGroup {
			err = smc.ErrNoGroup
		}
	})
	return smc.Group{Gbps: 10, MTU: 2048, PortGbps: 40, PortMTU: 4096}, err
}

func (c *card) CreateGroup(ctx context.Context, key smc.PKey) (smc.Group, error) {
	c.node.set(func() { c.noGroup = false })
	return c.Group(ctx, key)
}

func (c *card) Close() error { return nil }

func (c *card) CanRestart(string) bool { return true }

func (c *card) Restart(context.Context, string) error {
	c.node.set(func() { c.deaf, c.restarts = false, c.restarts+1 })
	return nil
}
