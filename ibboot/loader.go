package ibboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/linux/disk"
	"github.com/ibboot/ibboot/internal/linux/kexec"
	"github.com/ibboot/ibboot/internal/port"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/running"
)

const (
	// dryRunTimeout is how long a dry run waits for a lease, unless its context
	// has a deadline.
	dryRunTimeout = time.Minute
	// adapterDelay is how long an adapter has to appear before its absence is
	// reported.
	adapterDelay = 2 * time.Second
	// startDelay takes its place while an adapter is being started.
	startDelay = 15 * time.Second
)

// A Loader boots the machine that it runs on, which takes root. It remembers
// which ports have refused SMPs, so keep one Loader for all attempts. Its
// methods must not be called at the same time.
type Loader struct {
	cfg      *settings
	finder   *port.Finder
	winner   *candidate     // whose port stays set up for the loaded kernel
	loadedBy *report.Status // nil unless a kernel is loaded
	request  diskRequest
	hold     rebootHold

	conveniences sync.Once
}

// New returns a Loader that trusts the keys and the CA built into the running
// image, if any. It changes nothing on the machine. In an image with keys,
// cfg.Append may only be empty or the value that is built in, which then applies.
func New(cfg Config) (*Loader, error) {
	builtIn, err := image.Load(os.DirFS("/"))
	if err != nil {
		return nil, asFault(report.AsBadOption(err))
	}
	return newLoader(cfg, builtIn)
}

func newLoader(cfg Config, builtIn image.Config) (_ *Loader, err error) {
	if builtIn.Locked() {
		if cfg.Append, err = lockedAppend(cfg.Append, builtIn); err != nil {
			return nil, err
		}
	}
	s, err := newSettings(cfg, builtIn)
	if err != nil {
		return nil, asFault(report.AsBadOption(err))
	}
	if !s.mode.Restage {
		option, err := disk.ParseOption(cfg.Disk)
		if err != nil {
			return nil, asFault(report.AsBadOption(err))
		}
		s.disks = newLocalDisks(disk.New(s.modules, s.log.Status("")), option)
	}
	return &Loader{cfg: s, finder: port.NewFinder(port.Config{
		Names: cfg.Ports, PKey: cfg.PKey, Connected: cfg.Connected, MTU: cfg.MTU, CreateGroup: cfg.CreateGroup,
		SoftRoCE: cfg.SoftRoCE, SMC: cfg.SMC, Modules: s.modules, Mode: s.mode,
		Report: !cfg.NoReport && !s.mode.InService,
	}, s.log)}, nil
}

// Load follows the site's config to its end, and if that is a kernel, loads it
// for Jump. It waits for an adapter, a link, a subnet manager and a lease until
// ctx ends. The error holds a [*Fault] for each port, the one that got furthest
// first; errors.As finds that one.
//
// Unless this is a dry run, Load refuses a machine on which a system is running,
// before it changes anything. The fault's code is then "running-system".
func (l *Loader) Load(ctx context.Context) (*Result, error) {
	if !l.cfg.mode.InService {
		if err := running.Refuse(); err != nil {
			return nil, asFault(err)
		}
	}
	l.request = diskRequest{}
	if err := errors.Join(l.release(), l.cfg.disks.forget()); err != nil {
		return nil, asFault(err)
	}
	l.loadVariables(ctx)
	for {
		result, faults, err := l.tryPorts(ctx)
		if err != nil {
			return nil, err
		}
		if result.held {
			switch held, err := l.holdReboot(ctx); {
			case err != nil:
				return nil, l.explain(ctx, append(faults, askedToReboot(errRebootAsked)), nil)
			case held:
				continue
			}
			l.finder.Descriptions.Stop()
		}
		return result, nil
	}
}

var errRebootAsked = errors.New("the config asks for a reboot")

// tryPorts takes the ports as far as one result. The faults are those of the ports that had none.
func (l *Loader) tryPorts(ctx context.Context) (*Result, []*report.Fault, error) {
	began := time.Now()
	var absence *report.Fault // why there is no port
	f := &failover{retry: l.cfg.Retry, ordered: len(l.cfg.Ports) > 1, changed: l.finder.Changed()}
	f.find = func(ctx context.Context, mayStart func() bool) (found scanResult) {
		if found, absence = l.findPorts(ctx, began); mayStart() {
			l.finder.Start(ctx)
		}
		return found
	}
	if _, bounded := ctx.Deadline(); l.cfg.mode.Impatient && !bounded {
		f.giveUp = began.Add(dryRunTimeout)
	}

	result, winner := f.run(ctx)
	if result == nil || result.Action == LocalBoot || result.held {
		l.finder.Descriptions.Idle() // the node may stay in ibboot
	} else {
		l.finder.Descriptions.Stop()
	}
	for _, doing := range l.finder.Busy() {
		l.finder.Status.Printf("the kernel is still %s; a jump or a reboot waits for that, up to two minutes", doing)
	}
	if result == nil {
		return nil, nil, l.explain(ctx, f.faults(), absence)
	}
	if l.winner = winner; result.Action != Boot || l.cfg.mode.CheckOnly {
		l.finder.Status.Warn(l.release())
	} else {
		l.loadedBy = winner.status()
	}
	for _, c := range f.candidates {
		if result.Action == LocalBoot && c.status() == result.askedOn {
			l.request = diskRequest{c.bootPort, result.start}
		}
	}
	return result, f.faults(), nil
}

func (l *Loader) findPorts(ctx context.Context, began time.Time) (found scanResult, absence *report.Fault) {
	ports, absence := l.finder.Find(ctx)
	delay := adapterDelay
	if found.pending = l.finder.Pending(); found.pending.All.Any {
		delay = startDelay
	}
	if l.cfg.modules != nil {
		// The rescue shell needs its keyboard even after the boot has timed out.
		l.conveniences.Do(func() { go l.loadConveniences(context.WithoutCancel(ctx)) })
	}
	if absence == nil {
		l.finder.Status.ClearWait(report.Adapter)
	} else if time.Since(began) >= delay {
		l.finder.Status.Wait(report.Adapter, absence)
	}
	for _, p := range ports {
		found.ports = append(found.ports, machinePort{p, l.cfg, began})
	}
	return found, absence
}

// StartAdapters starts the adapters that Load has not needed, so that a rescue
// shell sees every port. It may be called during Load, as from a Terminal's shell.
// It waits for up to 15 seconds, and does nothing unless LoadModules is set.
func (l *Loader) StartAdapters(ctx context.Context) error {
	if l.cfg.modules == nil {
		return nil
	}
	return l.cfg.modules.StartAll(ctx)
}

// explain returns the error of a Load that has no result.
func (l *Loader) explain(ctx context.Context, faults []*report.Fault, absence *report.Fault) error {
	if absence != nil {
		faults = append(faults, l.finder.Status.Explain(absence))
	}
	if len(faults) == 0 {
		why := cmp.Or(context.Cause(ctx), context.DeadlineExceeded) // a dry run has its own deadline
		faults = append(faults, report.Explain(report.AsStopped(fmt.Errorf("stopped before any fault showed: %w", why))))
	}
	report.SortFurthestFirst(faults)
	var errs []error
	for _, fault := range faults {
		errs = append(errs, (*Fault)(fault))
	}
	return errors.Join(errs...)
}

// Jump starts the kernel that Load or LoadDisk has loaded. It returns only if that
// fails, with a [*Fault].
func (l *Loader) Jump() error {
	if l.loadedBy == nil {
		return &Fault{Code: report.KexecRefused, Cause: "no kernel is loaded", Next: []string{"call Jump only after a Load whose action is Boot"}}
	}
	return (*Fault)(l.loadedBy.Explain(kexec.Jump()))
}

// Close undoes the Loader's set-up, but for the modules that it loaded. There
// is no need to call it before Jump.
func (l *Loader) Close() error {
	return errors.Join(l.release(), l.cfg.disks.forget(), l.finder.Close())
}

func (l *Loader) release() error {
	winner := l.winner
	if l.winner, l.loadedBy = nil, nil; winner == nil {
		return nil
	}
	return winner.leased.Close(true)
}
