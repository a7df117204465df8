// Package script follows a site's config from the boot file to a kernel. It
// tells each file's format by its content, and is the Host that formats act
// through.
package script

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub"
)

// Config is what one attempt gives to the site's config.
type Config struct {
	Options
	// Node lacks its first link, which Network describes. It has a platform only
	// if that is fixed.
	Node      env.Node
	Network   Network
	Downloads *fetch.Downloader
	// Load takes the entry that the config ends in, and checks the snapshot. Its files
	// stay the config's.
	Load func(context.Context, payload.Entry) error
	// TryKernel returns why Load would refuse an entry that has no initrds yet. It may
	// return nil if it cannot tell. It is needed only with Refused.
	TryKernel func(context.Context, payload.Entry) error
	Status    *report.Status
	Seed      retry.Seed
	// OtherPortReady and ShouldYield are as in env.PacerConfig.
	OtherPortReady func() bool
	ShouldYield    func(wasted time.Duration) bool
	// OthersFirst makes the port yield rather than boot as UEFI, since another
	// port may have something to boot as BIOS.
	OthersFirst bool
}

// Options are the same for every attempt.
type Options struct {
	mode.Mode
	Terminal Terminal // nil if there is none
	Locked   bool
	// AskAgain lets DHCP be asked under other user classes.
	AskAgain bool
	// MayAskAsUEFI lets DHCP be asked as UEFI, if BIOS has nothing to boot.
	MayAskAsUEFI bool
	// SkipDenied lets a search for a config go on past "access denied".
	SkipDenied bool
	// GRUB, unless it is zero, overrides what a binary says of its dialect.
	GRUB grub.Dialect
	// Disks is nil if no disk may be read.
	Disks env.Disks
	// Refused is nil if no download may be skipped.
	Refused *Refused
}

// A Network is the link that boots.
type Network interface {
	Describe() env.Link
	// BootFile returns the name of the first file, which may hold settings.
	BootFile() (string, error)
	DHCP(ctx context.Context, r env.DHCPRequest) error
	SetAddress(a env.Address) error
	VLANs
}

// A Terminal is where an operator sits.
type Terminal interface {
	env.Console
	Shell(ctx context.Context) error
}

// Run follows the network's boot file, and returns nil once Load has succeeded.
// A config that asks for something else gives env.ErrLocalBoot or an
// *env.StopError.
//
// The config starts again if its files change on the server meanwhile.
func Run(ctx context.Context, cfg Config) error {
	if cfg.Restage {
		cfg.Refused = nil // an initrd may show the entry to be the node's own loader, whose kernel is not loaded
	}
	for {
		err := cfg.Downloads.SuspectCopies(runOnce(ctx, cfg))
		if !errs.Has[*fetch.RestartError](err) {
			return err
		}
		cfg.Status.Warn(cfg.Network.RemoveVLANs())
		if errors.Is(err, errWrongGuess) {
			cfg.Refused = nil
		}
		if err := cfg.Downloads.Restart(ctx, err); err != nil {
			return err
		}
	}
}

func runOnce(ctx context.Context, cfg Config) error {
	h := &host{Config: cfg, Downloader: cfg.Downloads, pacer: env.NewPacer(env.PacerConfig{
		Mode: cfg.Mode, Seed: cfg.Seed, Log: cfg.Status, Caught: cfg.Status.Caught, OtherPortReady: cfg.OtherPortReady, ShouldYield: cfg.ShouldYield,
	})}
	h.asked = map[string]*url.URL{}
	if cfg.MayAskAsUEFI && !h.node().UEFI() {
		return h.checkGuess(ctx, h.runEitherPlatform(ctx))
	}
	return h.checkGuess(ctx, h.runBootFile(ctx))
}

// A host implements env.Host.
type host struct {
	Config
	*fetch.Downloader
	skipping
	pacer         *env.Pacer
	inGivenScript bool // one that an iPXE binary was given is running
	inOwnScript   bool // one that is built into an iPXE binary is running
	askedAsOthers bool // DHCP has been asked under the other user classes
	depth         int  // of boot loaders that have started one another
}

// node describes the machine as it is now. The link that boots is net0,
// whichever port it is, since that is what most scripts assume.
func (h *host) node() env.Node {
	node := h.Node
	node.Links = append([]env.Link{h.Network.Describe()}, node.Links...)
	node.Platform = cmp.Or(node.Platform, node.Links[0].Platform, env.DefaultPlatform(node.Arch))
	return node
}

func (h *host) env(node env.Node) env.Env {
	return h.Options.env(node, h, h.Status, h.pacer)
}

func (o Options) env(node env.Node, h env.Host, status *report.Status, pacer *env.Pacer) env.Env {
	e := env.Env{Mode: o.Mode, Node: node, Host: h, Console: o.Terminal, Log: status, Pacer: pacer, Locked: o.Locked, SkipDenied: o.SkipDenied}
	e.Waiting = func(why error) (done func()) {
		status.Wait(report.Script, report.Explain(why))
		return func() { status.ClearWait(report.Script) }
	}
	if !o.Locked { // what a disk holds has no signature, and must not steer a config that has
		e.Disks = o.Disks
	}
	return e
}

// close only warns, since a kernel may be loaded by now.
func (h *host) close(file *payload.File) {
	if err := file.Close(); err != nil {
		h.Status.Warnf("%v", err)
	}
}

func (h *host) Fetch(ctx context.Context, r env.Request) (*payload.File, error) {
	file, err := h.standIn(ctx, r)
	if file == nil && err == nil {
		file, err = h.Get(ctx, r.URL, r.Request)
	}
	h.noteSource(r.URL, file)
	return file, h.abortIfUnsafe(err)
}

// Verify is imgverify, whose failure a script may catch in an image without
// keys, as in iPXE.
func (h *host) Verify(ctx context.Context, file, signature *payload.File, signer string) error {
	if file.Skipped { // it is never booted
		return nil
	} else if signature.Skipped {
		return env.Abort(payload.ErrSkipped)
	}
	err := h.Downloader.Verify(ctx, file, signature, signer)
	if err != nil && h.Locked {
		return env.Abort(err)
	}
	return h.abortIfUnsafe(err)
}

// abortIfUnsafe keeps a config from catching an error that is no fault of its
// entry, which must not steer it into its fallback. That is a file that has
// changed or may be a bad copy, and in an image with keys a failed signature or pin.
func (h *host) abortIfUnsafe(err error) error {
	if err = h.SuspectCopies(err); errs.Has[*fetch.RestartError](err) {
		return env.Abort(err)
	}
	if !h.Locked || err == nil || env.Aborted(err) {
		return err
	}
	if errs.Has[*trust.Error](err) || errs.Has[*fetch.SignatureError](err) || report.Explain(err).Code == report.BadSignature {
		return env.Abort(err)
	}
	return err
}

func (h *host) Lookup(ctx context.Context, name string) (netip.Addr, error) {
	addrs, err := h.Client().Lookup(ctx, name)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("looking up %.80q: %w", name, err)
	}
	return addrs[0], nil
}

func (h *host) Shell(ctx context.Context) error {
	if h.Terminal == nil {
		return env.Abort(&env.StopError{Command: "shell"})
	}
	return h.Terminal.Shell(ctx)
}
