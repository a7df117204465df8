package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/port"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/smc"
)

const (
	portGUID  = 0x0002c90300aa0011
	leaseTime = 10 * time.Minute
	first     = "192.0.2.17/24"
	second    = "192.0.2.18/24"
)

// A network is a link, its interface and its DHCP server, in fake time.
type network struct {
	t      *testing.T
	status *report.Status

	mu sync.Mutex
	// What the server does.
	address   string // that it has for this node
	silent    bool
	refuses   bool // to renew any other address than that
	onlyUEFI  bool
	noFile    bool
	proxyFile string // if set, a ProxyDHCP server has the boot file
	proxyAway bool
	// What the server has seen.
	asked    []dhcp.Config
	renewals int
	released []string
	// The node.
	settings       netif.Settings
	changes        int    // how often the interface was given settings
	elsewhere      string // an address that another interface has
	ipv6, closed   bool
	vlan, priority int
	log            []string
}

// inNetwork runs a test in fake time.
func inNetwork(t *testing.T, test func(n *network)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		n := &network{t: t, address: first}
		n.status = report.NewLog(func(e report.Event) {
			n.set(func() { n.log = append(n.log, fmt.Sprint(e.Level, " ", e.Text, " ", e.Fault)) })
		}).Status("ib")
		test(n)
	})
}

// set changes the network while renewals run.
func (n *network) set(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

func (n *network) sleep(d time.Duration) {
	n.set(func() {}) // what the test has read so far comes before what a renewal writes next
	time.Sleep(d)
	synctest.Wait()
}

// acquire is Acquire on this network.
func (n *network) acquire(ctx context.Context, cfg Config) (*Held, error) {
	h := n.newHeld(cfg)
	return h, h.start(ctx)
}

func (n *network) newHeld(cfg Config) *Held {
	described := &port.Link{Port: &port.Port{Status: n.status}, Interface: netif.Interface{Name: "ib0"}}
	request := newRequest(described, cfg)
	request.Identity, request.Arch = dhcp.InfiniBand(portGUID, cfg.scheme, cfg.MAC), dhcp.ArchBIOS
	return &Held{link: n, cfg: cfg, status: n.status, request: request, system: system{
		acquire: n.offer, askProxy: n.askProxy, keep: n.keep, waitForRenewal: n.waitForRenewal, release: n.release,
		apply: n.apply, interfaceWith: n.interfaceWith,
	}}
}

// held returns a lease that waits for its turn, and applied one that has it.
func (n *network) held(cfg Config) *Held {
	n.t.Helper()
	h, err := n.acquire(n.t.Context(), cfg)
	n.must(err)
	return h
}

func (n *network) applied(cfg Config) *Held {
	n.t.Helper()
	h := n.held(cfg)
	n.must(h.Apply(n.t.Context()))
	return h
}

func (n *network) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *network) expect(what string, got, want any) {
	n.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		n.t.Errorf("%s: got %v, want %v; the log is:\n%s", what, got, want, strings.Join(n.log, "\n"))
	}
}

// onInterface returns the interface's address, or "".
func (n *network) onInterface() string {
	if !n.settings.Addr.IsValid() {
		return ""
	}
	return n.settings.Addr.String()
}

func (n *network) lease(cfg dhcp.Config) *dhcp.Lease {
	l := &dhcp.Lease{Duration: leaseTime, Arch: cfg.Arch, HostName: "n1"}
	l.Addr, l.MTU, l.DNS = netip.MustParsePrefix(n.address), 4092, []netip.Addr{netip.MustParseAddr("192.0.2.53")}
	l.Server, l.NextServer, l.Options = netip.MustParseAddr("192.0.2.1"), "192.0.2.1", map[int][]byte{12: []byte("n1")}
	if !n.noFile && n.proxyFile == "" {
		l.File = fmt.Sprint(cmp.Or(cfg.UserClass, "iPXE"), ".", platformOf(cfg.Arch))
	}
	return l
}

func (n *network) offer(ctx context.Context, cfg dhcp.Config) (l *dhcp.Lease, _ error) {
	n.set(func() { n.asked = append(n.asked, cfg) })
	for status := (dhcp.Status{Sent: 1}); ; status.Sent++ {
		n.set(func() {
			if n.onlyUEFI {
				cfg.Arch = cmp.Or(cfg.OtherArch, cfg.Arch)
			}
			if !n.silent && (!n.onlyUEFI || cfg.Arch != dhcp.ArchBIOS) {
				l = n.lease(cfg)
			}
		})
		if l != nil {
			return l, nil
		}
		if err := retry.Sleep(ctx, time.Second); err != nil {
			return nil, &dhcp.NoLeaseError{Status: status, Err: err}
		}
		status.Elapsed += time.Second
		cfg.Unanswered(status)
	}
}

func (n *network) waitForRenewal(ctx context.Context, _ dhcp.Config, l *dhcp.Lease) error {
	if l.Duration == 0 {
		<-ctx.Done()
		return ctx.Err()
	}
	return retry.Sleep(ctx, l.Duration/2)
}

// keep renews at half time. A server that is silent then lets the lease run out.
func (n *network) keep(ctx context.Context, cfg dhcp.Config, l *dhcp.Lease) (*dhcp.Lease, error) {
	for {
		if err := n.waitForRenewal(ctx, cfg, l); err != nil {
			return nil, err
		}
		var next *dhcp.Lease
		var silent, refuses bool
		n.set(func() { next, silent, refuses, n.renewals = n.lease(cfg), n.silent, n.refuses, n.renewals+1 })
		switch next.File = ""; { // a renewal need not repeat it
		case silent:
			return nil, cmp.Or(retry.Sleep(ctx, l.Duration/2), dhcp.ErrLost)
		case next.Addr != l.Addr && refuses:
			return nil, dhcp.ErrLost
		case next.Addr != l.Addr:
			return next, nil
		}
		cfg.Renewed(next)
	}
}

func (n *network) askProxy(_ context.Context, _ dhcp.Config, l *dhcp.Lease) (*dhcp.Lease, error) {
	switch {
	case n.proxyFile == "":
		return l, nil
	case n.proxyAway || n.onInterface() == "": // its answer goes to the leased address
		return nil, errors.New("port 4011 is silent")
	}
	answered := *l
	answered.Proxy = &dhcp.Reply{NextServer: "192.0.2.2", File: n.proxyFile}
	return &answered, nil
}

func (n *network) release(_ dhcp.Config, l *dhcp.Lease) error {
	if l.Duration != 0 {
		n.released = append(n.released, l.Addr.String())
	}
	return nil
}

func (n *network) apply(_ string, s netif.Settings, _ netif.Options) (netif.Undo, error) {
	n.set(func() {
		if n.onInterface() != "" {
			n.t.Errorf("%v is applied on top of %v", s.Addr, n.settings.Addr)
		}
		n.settings, n.changes = s, n.changes+1
	})
	return func() error {
		n.set(func() { n.settings = netif.Settings{} })
		return nil
	}, nil
}

func (n *network) interfaceWith(address netip.Addr) (netif.Interface, error) {
	if !strings.HasPrefix(n.elsewhere, address.String()+"/") {
		return netif.Interface{}, dhcp.ErrNotInUse
	}
	return netif.Interface{Name: "bond0"}, nil
}

func (n *network) Facts() port.Facts {
	if n.vlan != 0 {
		return port.Facts{}
	}
	return port.Facts{Port: smc.Info{PKeys: []smc.PKey{0xffff}, DefaultPKey: 0xffff}}
}
func (n *network) Describe() env.Link     { return env.Link{GUID: portGUID, VLAN: n.vlan} }
func (n *network) Handoff() handoff.Link  { return handoff.Link{GUID: portGUID} }
func (n *network) MTUFor(offered int) int { return min(offered, 2044) }
func (n *network) EnableIPv6()            { n.ipv6 = true }

func (n *network) WhileAlive(ctx context.Context, work func(context.Context) error) error {
	return work(ctx)
}

func (n *network) SetPriority(priority int) error {
	n.priority = priority
	return nil
}

func (n *network) Close() error {
	n.closed = true
	return nil
}
