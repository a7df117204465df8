// Package lease gets an address for a link, applies it when the port's turn
// comes, and keeps it valid until it is given back.
package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/port"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/smc"
)

// Config says how to get an address.
type Config struct {
	Method
	MAC                    net.HardwareAddr // nil for the port's own
	UserClass, VendorClass string
	// Platform is as ParsePlatform returns it.
	Platform string
	// BootFile, if set, takes the place of the lease's.
	BootFile string
	mode.Mode
}

// A Method is what the options ip and client-id amount to.
type Method struct {
	scheme dhcp.Scheme
	ipv6   bool
	static *dhcp.Lease
}

// ParseMethod reads the options ip and client-id. Either may be empty.
func ParseMethod(ip, clientID string) (m Method, err error) {
	if clientID != "" {
		if m.scheme, err = dhcp.ParseScheme(clientID); err != nil {
			return m, err
		}
	}
	switch strings.ToLower(ip) {
	case "", "dhcp":
	case "dhcp6":
		m.ipv6 = true
	default:
		m.static, err = dhcp.ParseStatic(ip)
	}
	return m, err
}

// Static reports whether the operator has given the address.
func (m Method) Static() bool { return m.static != nil }

// A Held is a link with a lease, which is renewed in the background.
type Held struct {
	link
	system      system
	seed        retry.Seed
	cfg         Config
	status      *report.Status
	request     dhcp.Config // what the lease was asked for with
	stopRenewal func()
	noProxy     error // why the ProxyDHCP server has named no boot file

	mu       sync.Mutex
	lease    *dhcp.Lease
	leasedAt time.Time
	applied  netif.Settings
	undo     netif.Undo // nil until the lease is applied
}

// Acquire waits for a lease, and does not apply it. The Network owns the link, and
// renews the lease until ctx ends. After an error the link is closed.
func Acquire(ctx context.Context, link *port.Link, cfg Config) (*Network, error) {
	link.Port.Status.Enter(report.Lease)
	h := newHeld(link, cfg)
	if err := h.start(ctx); err != nil {
		return nil, errors.Join(err, link.Close())
	}
	return &Network{Held: h, links: []*Held{h}, open: func(ctx context.Context, tag int) (*Held, error) {
		vlan, err := link.OpenVLAN(ctx, tag)
		if err != nil {
			return nil, err
		}
		return newHeld(vlan, cfg), nil
	}}, nil
}

func newHeld(link *port.Link, cfg Config) *Held {
	h := &Held{link: link, system: linux, seed: link.Port.Seed(), cfg: cfg, status: link.Port.Status, request: newRequest(link, cfg)}
	if cfg.Restage {
		h.system = h.system.onlyAsking()
	}
	return h
}

// start gets the first lease, and begins to renew it.
func (h *Held) start(ctx context.Context) error {
	cfg := h.cfg
	h.lease = cfg.static
	if cfg.ipv6 || cfg.Static() && cfg.static.Addr.Addr().Is6() {
		h.EnableIPv6()
	}
	if !cfg.Static() {
		first := h.request
		if cfg.Platform == "" {
			first.OtherArch = archFor(env.EFI)
		}
		if err := h.WhileAlive(ctx, func(ctx context.Context) error { return h.acquire(ctx, first) }); err != nil {
			return err
		}
		h.request.Arch = h.lease.Arch
	}
	h.startRenewal(ctx, h.renewUnapplied)
	return nil
}

func newRequest(link *port.Link, cfg Config) dhcp.Config {
	identity := dhcp.InfiniBand(uint64(link.Facts().Port.GUID), cfg.scheme, cfg.MAC)
	if mac := cfg.MAC; link.Port.LinkLayer == smc.Ethernet {
		if mac == nil {
			mac = link.Addr
		}
		if identity = dhcp.Ethernet(mac, cfg.scheme); cfg.scheme != "" && cfg.scheme != identity.Scheme {
			link.Port.Status.Warnf("client-id=%s is for InfiniBand, and does not apply to this Ethernet port", cfg.scheme)
		}
	}
	return dhcp.Config{
		Interface: link.Interface, Identity: identity, IPv6: cfg.ipv6,
		UserClass: cfg.UserClass, VendorClass: cfg.VendorClass, Arch: archFor(cfg.Platform), UUID: env.MachineUUID(),
		AnyOffer: cfg.BootFile != "", Failures: dhcp.Failures{}, Logf: link.Port.Status.Printf,
	}
}

// acquire asks until it has a lease, and meanwhile reports why it has none.
func (h *Held) acquire(ctx context.Context, request dhcp.Config) error {
	// A server may spend 3 s checking that an address is free.
	const quietTime = 4 * time.Second
	explain := func(progress dhcp.Status) *report.Fault {
		facts := h.Facts()
		key, _ := facts.Port.Partition(facts.Want)
		return noLease(request, progress, key, h.tag())
	}
	request.Unanswered = func(progress dhcp.Status) {
		if progress.Elapsed >= quietTime || progress.Problem != "" {
			h.status.WaitKeyed(report.Lease, explain(progress), fmt.Sprint(progress.Problem, progress.Others > 0))
		}
	}
	lease, err := h.system.acquire(ctx, request)
	if silence, ok := errors.AsType[*dhcp.NoLeaseError](err); ok {
		return explain(silence.Status)
	}
	if err != nil {
		return report.NewFault(report.NoDHCP, err.Error(), "check that no other DHCP client holds the port, and that ibboot runs as root")
	}
	h.status.ClearWait(report.Lease)
	h.status.Printf("lease %v", lease)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lease, h.leasedAt = lease, time.Now()
	return nil
}

// Lease returns the lease as it is now.
func (h *Held) Lease() *dhcp.Lease {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lease
}

// Apply gives the interface the lease's address and routes, and asks a
// ProxyDHCP server for the boot file if there is one. BootFile tells if that does
// not answer. The lease is then renewed until ctx ends.
func (h *Held) Apply(ctx context.Context) error {
	h.stopRenewal()
	h.status.DropWait(report.Lease) // of a renewal that was under way
	if err := h.apply(h.Lease()); err != nil {
		return err
	}
	if h.noProxy = nil; h.cfg.BootFile == "" {
		if answered, err := h.system.askProxy(ctx, h.request, h.Lease()); err != nil {
			h.noProxy = report.NewFault(report.NoBootFile, err.Error(), "check the ProxyDHCP server and any firewall before it, or set ibboot.url")
		} else if err := h.apply(answered); err != nil {
			return err
		}
	}
	h.startRenewal(ctx, h.renewApplied)
	return nil
}

// apply makes lease the current one. It leaves the interface alone if the
// settings are the same.
func (h *Held) apply(lease *dhcp.Lease) (err error) {
	settings := lease.Settings
	settings.MTU = h.MTUFor(settings.MTU)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lease = lease; h.undo != nil && reflect.DeepEqual(settings, h.applied) {
		return nil
	}
	if err := h.unapply(); err != nil {
		return err
	}
	h.applied = settings
	h.undo, err = h.system.apply(h.request.Interface.String(), settings, netif.Options{InService: h.cfg.InService, Log: h.status})
	return err
}

func (h *Held) unapply() error {
	undo := h.undo
	if h.undo = nil; undo == nil {
		return nil
	}
	return undo()
}

// DHCP serves a script's dhcp command. If no new lease comes, the old one stays.
func (h *Held) DHCP(ctx context.Context, r env.DHCPRequest) error {
	const (
		timeout = 15 * time.Second // as in iPXE
		fresh   = 5 * time.Second  // a lease this young is as good as a new one
	)
	old, request := h.request, h.request
	request.UserClass, request.VendorClass = cmp.Or(r.UserClass, old.UserClass), cmp.Or(r.VendorClass, old.VendorClass)
	request.IPv6, request.Prefer = old.IPv6 || r.IPv6, h.Lease().Leased()
	if r.Platform != "" {
		request.UserClass, request.VendorClass, request.Arch = h.cfg.UserClass, h.cfg.VendorClass, archFor(r.Platform)
	}
	same := r.Platform == "" && request.UserClass == old.UserClass && request.VendorClass == old.VendorClass && request.IPv6 == old.IPv6
	// The operator's static address outranks a script's habit of asking.
	if h.cfg.Static() || same && h.age() < fresh {
		return nil
	}
	if request.IPv6 && !old.IPv6 {
		h.EnableIPv6()
	}
	h.stopRenewal()
	asking, cancel := context.WithTimeout(ctx, cmp.Or(r.Timeout, timeout))
	defer cancel()
	if err := h.acquire(asking, request); err != nil {
		h.status.DropWait(report.Lease)
		h.startRenewal(ctx, h.renewApplied)
		return err
	}
	h.request = request
	if err := h.Apply(ctx); err != nil || r.Platform != "" {
		return err
	}
	return h.noProxy // a script's command fails by it
}

func (h *Held) age() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(h.leasedAt)
}

// SetAddress serves a script that sets its own address, gateway or name server.
func (h *Held) SetAddress(to env.Address) error {
	lease := *h.Lease()
	if to.Prefix != lease.Addr || to.Gateway != lease.Gateway() {
		// No server has leased this address, so none can renew it.
		h.stopRenewal()
		lease.Addr, lease.Routes, lease.Duration, h.leasedAt = to.Prefix, nil, 0, time.Time{}
		if to.Gateway.IsValid() {
			lease.Routes = []netif.Route{{Dest: netip.PrefixFrom(to.Gateway, 0).Masked(), Gateway: to.Gateway}}
		}
		if to.Prefix.Addr().Is6() {
			h.EnableIPv6()
		}
	}
	lease.DNS = to.DNS
	return h.apply(&lease)
}

// Close takes the address off the interface, and closes the link. A lease that
// was not used is released, or a node with eight ports would hold eight.
func (h *Held) Close(used bool) error {
	h.stopRenewal()
	err := h.unapply()
	if !used && h.ownsLease() {
		// An interface that is gone can send nothing, and its lease simply runs out.
		if releaseErr := h.system.release(h.request, h.lease); !errors.Is(releaseErr, unix.ENODEV) {
			err = errors.Join(err, releaseErr)
		}
	}
	return errors.Join(err, h.link.Close())
}

// ownsLease reports whether nobody else can be using the lease: neither another
// port or node under an identity that the operator gave, nor the running system.
func (h *Held) ownsLease() bool {
	ownIdentity := h.cfg.MAC == nil && slices.Contains(dhcp.Schemes, h.request.Identity.Scheme)
	return ownIdentity && !h.system.mayHold(h.lease.Addr.Addr())
}
