package port

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/nodedesc"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/smc"
)

// A Finder loads the adapters' drivers and finds the ports to try.
type Finder struct {
	Status *report.Status // of the whole machine
	// Descriptions is told of the ports that are found, if Config.Report is set.
	Descriptions *nodedesc.Publisher

	cfg     Config
	machine *machine
	log     *report.Log
	modules *kmod.Loader // nil if the drivers are not ours to load
	known   map[identity]*Port
	named   map[string]netif.Interface // the interfaces in cfg.Names, once seen
	dropRXE netif.Undo

	starter starter  // nil if modules is
	wanted  []string // the PCI functions to start, best first
	pending Pending
}

// NewFinder returns a Finder that has changed nothing yet.
func NewFinder(cfg Config, log *report.Log) *Finder {
	f := &Finder{Status: log.Status(""), cfg: cfg, machine: linux, log: log, modules: cfg.Modules, known: map[identity]*Port{}, named: map[string]netif.Interface{}}
	if f.modules != nil {
		f.starter, f.machine = f.modules, linux.onlyUsable(f.modules)
	}
	f.Descriptions = nodedesc.NewPublisher(f.Status)
	return f
}

// Find returns the ports that are there now, best first, or else why there is
// none. Adapters may appear at any time, so call it again and again.
// Some appear only after Start.
func (f *Finder) Find(ctx context.Context) ([]*Port, *report.Fault) {
	if f.modules != nil {
		if err := f.modules.Load(ctx); ctx.Err() == nil {
			f.Status.Warn(err)
		}
	}
	rxeErr := f.addSoftRoCE(ctx)
	// A function that is done by now is sure to be among the ports.
	var functions []kmod.Function
	if f.starter != nil {
		functions = f.starter.Functions()
	}
	present, err := f.machine.ports()
	errs := []error{rxeErr, err}

	var found []*Port
	var watched []nodedesc.Port
	for _, c := range f.wantFor(functions, present) {
		p, err := f.open(c)
		if errs = append(errs, err); err == nil {
			found = append(found, p)
			watched = append(watched, nodedesc.Port{Device: describable(c.Port), Number: c.Number, Seed: retry.Seed(c.GUID), Status: p.Status})
		}
	}
	if f.cfg.Report {
		f.Descriptions.Watch(watched)
	}
	if len(found) > 0 {
		return found, nil
	}
	if f.pending.All.Any {
		present = nil // the ports that there are do not show that the option is wrong
	}
	absence := NoAdapter(f.cfg.Names, present, f.obstacles(errs))
	if f.cfg.Restage {
		absence.Next = []string{f.machine.adviseConfigured()}
	}
	return nil, absence
}

// describable returns the port's device, or "" if its node description is to be
// left alone. No directed route reaches an Ethernet port or a virtual function.
// The traps of qib and hfi1 lack the port's capability mask, and for such a trap
// OpenSM sweeps the whole fabric.
func describable(p smc.Port) string {
	if p.LinkLayer != smc.InfiniBand || p.Virtual || p.Driver == "ib_qib" || p.Driver == "hfi1" {
		return ""
	}
	return p.Device
}

// Busy says what the kernel is still doing for the drivers.
func (f *Finder) Busy() []string {
	if f.modules == nil {
		return nil
	}
	return f.modules.Busy()
}

func (f *Finder) obstacles(errs []error) (obstacles []*report.Fault) {
	if f.modules != nil {
		for _, adapter := range f.modules.Missing() {
			obstacles = append(obstacles, report.NewFault(report.NoAdapter, adapter.String(), adapter.Next))
		}
	}
	for _, err := range errs {
		if err != nil {
			obstacles = append(obstacles, report.Explain(err))
		}
	}
	return obstacles
}

func (f *Finder) addSoftRoCE(ctx context.Context) (err error) {
	if f.cfg.SoftRoCE == "" || f.dropRXE != nil {
		return nil
	}
	if f.modules != nil {
		if err := f.modules.LoadSoftRoCE(ctx); err != nil {
			return err
		}
	}
	// An adapter that is starting may have this interface's name for a moment.
	ethernet, err := f.machine.linkByName(f.machine.underVLAN(f.cfg.SoftRoCE))
	if err != nil {
		return err
	}
	present, err := f.machine.ports()
	if err != nil {
		return err
	}
	for n := 0; ; n++ {
		name := fmt.Sprint("rxe", n)
		if !slices.ContainsFunc(present, func(p smc.Port) bool { return p.Device == name }) {
			f.dropRXE, err = f.machine.addSoftRoCE(name, ethernet.Name)
			return err
		}
	}
}

// Close undoes the Finder's set-up, but for the modules that it loaded.
func (f *Finder) Close() (err error) {
	f.Descriptions.Stop()
	for _, p := range f.known {
		if p.client != nil {
			err = errors.Join(err, p.client.Close())
		}
	}
	if f.dropRXE != nil {
		err = errors.Join(err, f.dropRXE())
	}
	f.known, f.dropRXE = map[identity]*Port{}, nil
	return err
}
