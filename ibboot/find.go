package ibboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/kmod"
	"github.com/ibboot/ibboot/internal/netif"
	"github.com/ibboot/ibboot/internal/ports"
	"github.com/ibboot/ibboot/smc"
)

// A port is one way out of the machine.
type port struct {
	smc.Port             // of a plain Ethernet interface, only Interface and LinkLayer
	client   *smc.Client // nil for a plain Ethernet interface
	key      smc.PKey    // the partition wanted
	log      *log
	foundAt  time.Time
	beside   func() string // names another port to try that has a link
}

func portName(p smc.Port) string {
	if p.Device == "" {
		return p.Interface
	}
	return p.String()
}

// A finder finds the ports to try. Adapters may appear at any time.
type finder struct {
	cfg     Config
	log     *log
	modules *kmod.Loader // nil if the drivers are not ours to load
	known   map[smc.Port]*port
	dropRXE netif.Undo
}

func newFinder(cfg Config, j *journal) *finder {
	f := &finder{cfg: cfg, log: j.about(""), known: map[smc.Port]*port{}}
	if cfg.LoadModules {
		f.modules = kmod.NewLoader(cfg.KernelArgs, f.log.printf)
	}
	return f
}

// find returns the ports that are there now, best first, or else why there is
// none.
func (f *finder) find(ctx context.Context) ([]*port, *diag.Fault) {
	if f.modules != nil {
		if err := f.modules.Load(ctx); ctx.Err() == nil {
			f.log.warn(err)
		}
	}
	rxeErr := f.addSoftRoCE(ctx)
	present, err := smc.Ports()
	errs := []error{rxeErr, err}

	var found []*port
	for _, c := range choose(f.cfg, present) {
		p, err := f.open(c)
		if errs = append(errs, err); err == nil {
			found = append(found, p)
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	return nil, f.explain(present, errs)
}

// choose returns those of the present ports that cfg asks for, best first.
func choose(cfg Config, present []smc.Port) (chosen []ports.Choice) {
	if len(cfg.Ports) > 0 {
		return ports.Named(cfg.Ports, present)
	}
	for _, p := range present {
		if p.LinkLayer == smc.InfiniBand {
			chosen = append(chosen, ports.Choice{Port: p})
		}
	}
	hasInfiniBand := len(chosen) > 0
	for _, p := range present {
		if p.LinkLayer == smc.Ethernet && (!hasInfiniBand || p.Interface == cfg.SoftRoCE) {
			chosen = append(chosen, ports.Choice{Port: p})
		}
	}
	return chosen
}

func (f *finder) explain(present []smc.Port, errs []error) *diag.Fault {
	var missing []*diag.Fault
	if f.modules != nil {
		for _, adapter := range f.modules.Missing() {
			missing = append(missing, &diag.Fault{Cause: adapter.String(), Next: []string{adapter.Next}})
		}
	}
	for _, err := range errs {
		if err != nil {
			missing = append(missing, diag.Failure(err))
		}
	}
	return diag.Adapter(f.cfg.Ports, present, missing)
}

func (f *finder) open(c ports.Choice) (*port, error) {
	if c.LinkLayer == smc.Ethernet && c.Interface == "" {
		return nil, fmt.Errorf("%v runs Ethernet, and has no interface", c.Port)
	}
	// The GUID is left out because a virtual function may be given one later.
	id := smc.Port{Device: c.Device, Number: c.Number, LinkLayer: c.LinkLayer, Interface: c.Interface}
	if p := f.known[id]; p != nil {
		return p, nil
	}
	p := &port{Port: c.Port, key: cmp.Or(f.cfg.PKey, c.Key), log: f.log.journal.about(portName(c.Port)), foundAt: time.Now()}
	p.beside = func() string {
		present, err := smc.Ports()
		p.log.warn(err)
		var chosen []smc.Port
		for _, other := range choose(f.cfg, present) {
			chosen = append(chosen, other.Port)
		}
		return ports.Beside(c.Port, chosen)
	}
	if c.Device != "" {
		var err error
		if p.client, err = smc.Open(c.Port, f.cfg.SMC); err != nil {
			return nil, err
		}
	}
	f.known[id] = p
	return p, nil
}

func (f *finder) addSoftRoCE(ctx context.Context) (err error) {
	if f.cfg.SoftRoCE == "" || f.dropRXE != nil {
		return nil
	}
	if f.modules != nil {
		if err := f.modules.LoadSoftRoCE(ctx); err != nil {
			return err
		}
	}
	present, err := smc.Ports()
	if err != nil {
		return err
	}
	for n := 0; ; n++ {
		name := fmt.Sprint("rxe", n)
		if !slices.ContainsFunc(present, func(p smc.Port) bool { return p.Device == name }) {
			f.dropRXE, err = netif.AddSoftRoCE(name, f.cfg.SoftRoCE)
			return err
		}
	}
}

func (f *finder) close() (err error) {
	for _, p := range f.known {
		if p.client != nil {
			err = errors.Join(err, p.client.Close())
		}
	}
	if f.dropRXE != nil {
		err = errors.Join(err, f.dropRXE())
	}
	f.known, f.dropRXE = map[smc.Port]*port{}, nil
	return err
}
