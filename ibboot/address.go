package ibboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/dhcp"
	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/netif"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/smc"
)

// dhcpPatience is how long silence goes unremarked. A server may spend 3 s
// checking that an address is free.
const dhcpPatience = 4 * time.Second

// addressing is the part of a Config that says how to get an address.
type addressing struct {
	scheme dhcp.Scheme
	ipv6   bool
	static *dhcp.Lease
}

func parseAddressing(cfg Config) (a addressing, err error) {
	if cfg.ClientID != "" {
		if a.scheme, err = dhcp.ParseScheme(cfg.ClientID); err != nil {
			return a, err
		}
	}
	switch strings.ToLower(cfg.IP) {
	case "", "dhcp":
	case "dhcp6":
		a.ipv6 = true
	default:
		a.static, err = dhcp.ParseStatic(cfg.IP)
	}
	return a, err
}

// An address is a link's lease: got, applied and kept alive.
type address struct {
	link       *link
	ask        dhcp.Config
	fixed      bool // by the operator
	leasedAt   time.Time
	stopKeeper func()

	mu      sync.Mutex
	lease   *dhcp.Lease
	applied netif.Settings
	undo    netif.Undo
}

func newAddress(k *link) (*address, error) {
	how, err := parseAddressing(k.cfg)
	if err != nil {
		return nil, err
	}
	identity := dhcp.InfiniBand(uint64(k.facts.Port.GUID), how.scheme, k.cfg.MAC)
	if mac := k.cfg.MAC; k.ipoib == nil {
		if mac == nil {
			mac = k.addr
		}
		identity = dhcp.Ethernet(mac, how.scheme)
	}
	return &address{link: k, lease: how.static, fixed: how.static != nil, stopKeeper: func() {}, ask: dhcp.Config{
		Interface:   k.name,
		Identity:    identity,
		IPv6:        how.ipv6,
		UserClass:   k.cfg.UserClass,
		VendorClass: k.cfg.VendorClass,
		Arch:        dhcp.NativeArch(),
		UUID:        machineUUID(),
		AnyOffer:    k.cfg.URL != "",
		Logf:        k.log.printf,
	}}, nil
}

func (a *address) current() *dhcp.Lease {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.lease
}

// obtain gets the first lease, unless the address is static.
func (a *address) obtain(ctx context.Context) (err error) {
	if a.ask.IPv6 || a.fixed && a.lease.Addr.Addr().Is6() {
		a.link.enableIPv6()
	}
	if !a.fixed {
		a.lease, err = a.acquire(ctx, a.ask)
		a.leasedAt = time.Now()
	}
	return err
}

func (a *address) acquire(ctx context.Context, ask dhcp.Config) (*dhcp.Lease, error) {
	k := a.link
	explain := func(status dhcp.Status) *diag.Fault {
		var key smc.PKey
		if k.ipoib != nil {
			key, _ = k.known().Port.Partition(k.key)
		}
		return diag.Lease(ask, status, key)
	}
	ask.Unanswered = func(status dhcp.Status) {
		if status.Elapsed >= dhcpPatience || status.Problem != "" {
			k.waitAbove(explain(status), fmt.Sprint(diag.NoDHCP, status.Problem, status.Others > 0))
		}
	}
	lease, err := dhcp.Acquire(ctx, ask)
	if silence, ok := errors.AsType[*dhcp.NoLeaseError](err); ok {
		return nil, explain(silence.Status)
	}
	if err != nil {
		return nil, &diag.Fault{Code: diag.NoDHCP, Cause: err.Error(), Next: []string{"check that no other DHCP client holds the port, and that ibboot runs as root"}}
	}
	k.log.moveOn()
	k.log.printf("lease %v", lease)
	return lease, nil
}

// use applies a lease, and keeps it alive until ctx ends or another is used.
func (a *address) use(ctx context.Context, lease *dhcp.Lease) error {
	a.stopKeeper()
	if err := a.apply(lease); err != nil {
		return err
	}
	if a.link.cfg.URL == "" {
		answered, err := dhcp.AskProxy(ctx, a.ask, lease)
		if err != nil {
			return &diag.Fault{Code: diag.NoBootFile, Cause: err.Error(), Next: []string{"check the ProxyDHCP server and any firewall before it, or set ibboot.url"}}
		}
		if err := a.apply(answered); err != nil {
			return err
		}
	}
	a.startKeeper(ctx)
	return nil
}

// askAgain replaces the lease by asking anew, for up to patience. If nothing
// comes of it, the old lease stays.
func (a *address) askAgain(ctx context.Context, ask dhcp.Config, patience time.Duration) error {
	a.stopKeeper()
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if ask.IPv6 && !a.ask.IPv6 {
		a.link.enableIPv6()
	}
	ask.Prefer = a.current().Addr.Addr()
	lease, err := a.acquire(asking, ask)
	if err != nil {
		a.link.log.moveOn()
		a.startKeeper(ctx)
		return err
	}
	a.ask, a.leasedAt = ask, time.Now()
	return a.use(ctx, lease)
}

// override puts a script's own choice in place of parts of the lease. Another
// address is nobody's to renew.
func (a *address) override(addr netip.Prefix, gateway netip.Addr, dns []netip.Addr) error {
	lease := *a.current()
	if addr.Addr().Is6() {
		a.link.enableIPv6()
	}
	if addr != lease.Addr || gateway != lease.Gateway() {
		a.stopKeeper()
		lease.Addr, lease.Routes, lease.Duration, a.leasedAt = addr, nil, 0, time.Time{}
		if gateway.IsValid() {
			lease.Routes = []netif.Route{{Dest: netip.PrefixFrom(gateway, 0).Masked(), Gateway: gateway}}
		}
	}
	lease.DNS = dns
	return a.apply(&lease)
}

func (a *address) apply(lease *dhcp.Lease) (err error) {
	k, settings := a.link, lease.Settings
	switch {
	case k.ipoib == nil:
		settings.MTU = cmp.Or(k.cfg.MTU, settings.MTU)
	case k.cfg.MTU != 0: // ipoib.Open has set it
		settings.MTU = 0
	case k.ipoib.MaxMTU() != 0:
		settings.MTU = min(settings.MTU, k.ipoib.MaxMTU())
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lease = lease; a.undo != nil && reflect.DeepEqual(settings, a.applied) {
		return nil
	}
	if err := a.unapply(); err != nil {
		return err
	}
	a.applied = settings
	a.undo, err = netif.Apply(k.name, settings, netif.Options{Gentle: k.cfg.DryRun, Logf: k.log.printf})
	return err
}

func (a *address) unapply() error {
	undo := a.undo
	if a.undo = nil; undo == nil {
		return nil
	}
	return undo()
}

func (a *address) startKeeper(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	ask := a.ask
	keeper.Go(func() { a.keep(ctx, ask) })
	a.stopKeeper = func() {
		cancel()
		keeper.Wait()
	}
}

// keep renews the lease, and replaces one that is lost. A download that is
// under way stalls meanwhile, and then resumes.
func (a *address) keep(ctx context.Context, ask dhcp.Config) {
	log := a.link.log
	backoff := retry.New(a.link.seed(), time.Second, 30*time.Second)
	for {
		lease, err := dhcp.Keep(ctx, ask, a.current())
		if errors.Is(err, dhcp.ErrLost) {
			log.warn(err)
			a.mu.Lock()
			log.warn(a.unapply())
			a.mu.Unlock()
			ask.AnyOffer, ask.Prefer = true, a.current().Addr.Addr()
			lease, err = a.acquire(ctx, ask)
		}
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			err = a.apply(lease)
		}
		log.warn(err)
		if backoff.Wait(ctx) != nil {
			return
		}
	}
}

// drop takes the address and its routes off the interface.
func (a *address) drop() error {
	a.stopKeeper()
	return a.unapply()
}
