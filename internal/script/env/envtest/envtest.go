// Package envtest supplies an env.Env for the tests of a config format.
package envtest

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script/env"
)

// A Host is an env.Host made of functions. A test sets those that it expects to
// be called.
type Host struct {
	OnFetch       func(context.Context, env.Request) (*payload.File, error)
	OnBoot        func(context.Context, payload.Entry, env.Node) error
	OnVerify      func(ctx context.Context, file, signature *payload.File, signer string) error
	OnDHCP        func(context.Context, env.DHCPRequest) (env.Link, error)
	OnSetAddress  func(link env.LinkID, a env.Address) error
	OnCreateVLAN  func(vlan env.LinkID, priority int) (env.Link, error)
	OnDestroyVLAN func(vlan env.LinkID) error
	OnLookup      func(ctx context.Context, name string) (netip.Addr, error)
	OnPing        func(ctx context.Context, host string, size int) error
}

// Pacer returns a Pacer for a node with one port.
func Pacer(seed retry.Seed, unattended bool, log report.Logger) *env.Pacer {
	return env.NewPacer(env.PacerConfig{
		Seed: seed, Mode: mode.Mode{Unattended: unattended}, Log: log,
		OtherPortReady: func() bool { return false }, ShouldYield: func(time.Duration) bool { return false },
	})
}

func (h *Host) Fetch(ctx context.Context, r env.Request) (*payload.File, error) {
	return h.OnFetch(ctx, r)
}

func (h *Host) CanBoot(file *payload.File) error {
	if kind := file.Kind(); kind != sniff.Kernel && kind != sniff.IPXEScript && !kind.IsLoader() {
		return errors.New("the file given as the kernel is " + kind.String())
	}
	return nil
}

func (h *Host) Boot(ctx context.Context, entry payload.Entry, node env.Node) error {
	return h.OnBoot(ctx, entry, node)
}

func (h *Host) Verify(ctx context.Context, file, signature *payload.File, signer string) error {
	if h.OnVerify == nil {
		return errors.ErrUnsupported
	}
	return h.OnVerify(ctx, file, signature, signer)
}

func (h *Host) DHCP(ctx context.Context, r env.DHCPRequest) (env.Link, error) {
	return h.OnDHCP(ctx, r)
}

func (h *Host) SetAddress(link env.LinkID, a env.Address) error {
	if h.OnSetAddress == nil {
		return nil
	}
	return h.OnSetAddress(link, a)
}

func (h *Host) CreateVLAN(_ context.Context, vlan env.LinkID, priority int) (env.Link, error) {
	if h.OnCreateVLAN == nil {
		return env.Link{}, errors.ErrUnsupported
	}
	return h.OnCreateVLAN(vlan, priority)
}

func (h *Host) DestroyVLAN(vlan env.LinkID) error { return h.OnDestroyVLAN(vlan) }

func (h *Host) Lookup(ctx context.Context, name string) (netip.Addr, error) {
	if h.OnLookup == nil {
		return netip.Addr{}, errors.ErrUnsupported
	}
	return h.OnLookup(ctx, name)
}

func (h *Host) Ping(ctx context.Context, host string, size int) error {
	if h.OnPing == nil {
		return errors.ErrUnsupported
	}
	return h.OnPing(ctx, host, size)
}

func (h *Host) SetClock(context.Context, string) error { return errors.ErrUnsupported }

func (h *Host) Shell(context.Context) error { return env.Abort(&env.StopError{Command: "shell"}) }
