package ibboot

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/lease"
	"github.com/ibboot/ibboot/internal/linux/kexec"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/rootimage"
	"github.com/ibboot/ibboot/internal/script"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// This file is one boot, from top to bottom. Loader.Load (loader.go) looks for
// ports, and failover.go calls prepare for all of them at once, and then attempt
// for one at a time. Loader.Jump starts the kernel that an attempt has loaded.
//
//	Stage    Done by          In
//	adapter  Finder.Find      internal/port/find.go: loads drivers, lists the ports
//	port     WaitActive       internal/port/infiniband.go: link, SM and partition
//	link     Raise            internal/port/link.go: brings up IPoIB
//	lease    Acquire, Apply   internal/lease/lease.go: asks DHCP, sets the address
//	script   script.Run       internal/script/script.go: follows the site's config
//	files    Downloader.Get   internal/fetch/boot.go: fetches what that asks for
//	kexec    finish           here, and entry.go: the hand-over, and the load
//
// The receivers are in ports.go, and their cfg in settings.go. If the config asks
// for a local disk, Loader.LoadDisk (disk.go) goes on from there.

// prepare takes a port to a lease.
func (p machinePort) prepare(ctx context.Context) (leasedPort, error) {
	p.Status.Begin(p.began)
	info, err := p.WaitActive(ctx)
	if err != nil {
		return nil, err
	}
	link, err := p.Raise(ctx, info)
	if err != nil {
		return nil, err
	}
	held, err := lease.Acquire(ctx, link, p.cfg.lease)
	if err != nil {
		return nil, err
	}
	return leasedMachinePort{held, p.cfg, p.Status, p.Seed()}, nil
}

// attempt takes a lease to a loaded kernel.
func (p leasedMachinePort) attempt(ctx context.Context, t turn) (o outcome, err error) {
	b := boot{
		cfg: p.cfg, status: p.status, seed: p.seed, turn: t,
		node:      env.ThisMachine(t.others),
		network:   p,
		checkSize: func(size int64) error { return p.cfg.kexec.CheckSize("the file", size) },
		handOver:  p.handOver,
		load:      p.load,
	}
	b.node.Platform = p.cfg.lease.Platform
	if r := p.cfg.restaging; r != nil {
		r.adapt(&b, p)
	}
	stopSyslog := func() {}
	err = p.WhileAlive(ctx, func(ctx context.Context) (err error) {
		if err := p.Apply(ctx); err != nil {
			return err
		}
		stopSyslog = p.forwardLog(ctx)
		o, err = b.run(ctx)
		return err
	})
	p.status.End(ctx, err)
	if err == nil && o.Action == Boot {
		p.status.Printf("times: %s", p.status.Times())
	}
	if err == nil {
		p.status.Conclude(o.summary())
	}
	stopSyslog()
	return o, err
}

// A boot is all that happens from the boot file on. A real boot, a dry run and
// a plan differ only in these fields.
type boot struct {
	cfg    *settings
	status *report.Status
	seed   retry.Seed
	turn   turn

	node       env.Node // its links are the other ports
	network    network
	localFiles bool                   // allow file: URLs
	checkSize  func(size int64) error // may refuse a file before its download
	handOver   step                   // gives the booted system this network
	load       func(context.Context, payload.Entry) error

	// These are set from run on.
	downloads *fetch.Downloader
	rootImage bool // fetch it
}

// run follows the site's config, to a kernel or to whatever else it asks for.
func (b boot) run(ctx context.Context) (outcome, error) {
	b.status.Enter(report.Script)
	b.node.Build, b.rootImage = b.cfg.build.id, b.cfg.rootImage
	fetching := b.cfg.fetch
	fetching.Status, fetching.Seed, fetching.OtherPortReady = b.status, b.seed, b.turn.otherReady
	fetching.Route, fetching.Files, fetching.CheckSize = b.network.Route, b.localFiles, b.checkSize
	b.downloads = fetch.NewDownloader(fetching)
	defer func() { b.status.Warn(b.downloads.Close()) }()
	options, terminal := b.cfg.script, &watchedTerminal{Terminal: b.cfg.Terminal}
	options.Disks = b.cfg.disks.forServer()
	if options.Terminal != nil {
		options.Terminal = terminal
	}

	var result *Result
	err := script.Run(ctx, script.Config{
		Options: options, Node: b.node, Network: b.network, Downloads: b.downloads, Status: b.status, Seed: b.seed,
		OtherPortReady: b.turn.otherReady, ShouldYield: b.turn.shouldYield, OthersFirst: b.turn.firstOfSeveral,
		TryKernel: b.tryKernel,
		// Loading is a callback, since "boot || goto x" must catch a refused kernel.
		Load: func(ctx context.Context, entry payload.Entry) (err error) {
			result, err = b.finish(ctx, entry)
			return err
		},
	})
	if script.NothingToBoot(err) && b.downloads.ServerWasAway() == nil && b.cfg.disks.hasSystem(ctx, b.cfg.mode.InService) {
		b.status.Printf("going on to the disk, since the server has no boot file for this node: %s", text.OneLine(err))
		return outcome{Result: &Result{Action: LocalBoot, Initrds: []File{}, askedOn: b.status}, tentative: true}, nil
	}
	if err != nil {
		return b.actionFor(err, terminal.used.Load())
	}
	return outcome{Result: result}, nil
}

// finish takes the entry that the config ends in through each step, and loads it.
// An entry that is too large with its root image is taken again without.
func (b boot) finish(ctx context.Context, entry payload.Entry) (*Result, error) {
	result, err := b.takeSteps(ctx, entry, b.steps())
	if tooLarge, ok := errors.AsType[tooLargeWithRoot](err); ok {
		b.leaveRootImage(tooLarge.error)
		b.rootImage = false
		return b.takeSteps(ctx, entry, b.steps())
	}
	return result, err
}

type tooLargeWithRoot struct{ error }

func (b boot) takeSteps(ctx context.Context, entry payload.Entry, steps []step) (*Result, error) {
	b.status.Enter(report.Kexec)
	defer b.status.Enter(report.Script) // for a config that catches a failure
	for _, step := range steps {
		next, err := step(ctx, entry)
		// The files that a step adds are closed here. The config closes its own.
		defer func(from payload.Entry) { b.status.Warn(next.CloseExcept(from)) }(entry)
		if err != nil && !env.Aborted(err) && b.downloads != nil { // a file that is being replaced can look broken
			_, changed := b.checkSnapshot(ctx, entry)
			err = cmp.Or(changed, err)
		}
		if err != nil {
			return nil, err
		}
		entry = next
	}
	result, err := describeEntry(entry, b.cfg.mode.CheckOnly)
	if err != nil {
		return nil, err
	}
	if err = b.load(ctx, entry); b.rootImage && kexec.ForSize(err) && slices.ContainsFunc(entry.Initrds, rootimage.IsAdded) {
		return nil, tooLargeWithRoot{err}
	}
	return result, blameInnerKernel(entry, err)
}

// actionFor turns a config's wish for something other than a kernel into an
// outcome, and returns any other error as it is.
func (b boot) actionFor(err error, byKey bool) (outcome, error) {
	lastTimeout := b.downloads.LastTimeout()
	action, serverAway := LocalBoot, lastTimeout != nil && b.cfg.Retry
	if stop, ok := errors.AsType[*env.StopError](err); ok {
		action = Action(stop.Command)
	} else if !errors.Is(err, env.ErrLocalBoot) {
		return outcome{inconclusive: serverAway || errors.Is(err, env.ErrYield)}, err
	}
	if away := b.downloads.ServerWasAway(); action == LocalBoot && away != nil && (b.cfg.Retry || !b.cfg.mode.InService) {
		serverAway, lastTimeout = true, away // only on-fail may then choose the disk
	}
	if serverAway { // a slow head node must not turn the whole room off
		b.status.Printf("the script chose %s only because a server is away; asking again instead", action)
		return outcome{inconclusive: true}, lastTimeout
	}
	if located, ok := errors.AsType[*env.Error](err); ok && located.Caught != nil && action != LocalBoot {
		b.status.Report(located.Caught)
	}
	held := action == Reboot && !byKey && b.cfg.RebootDelay > 0
	switch {
	case action == LocalBoot:
		b.status.Report(err)
	case held:
		b.status.Report(askedToReboot(err))
	default:
		b.status.Printf("the script asks for %s", action)
	}
	plainExit := action == LocalBoot && !errors.Is(err, env.ErrLocalDisk) // not sanboot or LOCALBOOT
	result := &Result{Action: action, Initrds: []File{}, held: held, askedOn: b.status}
	if chainload, ok := errors.AsType[*env.Chainload](err); ok {
		result.start = &chainload.Start
	}
	return outcome{Result: result, tentative: plainExit || action == Reboot}, nil
}
