package port

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/smc"
)

// This file chooses the PCI functions to start. Each one that is started costs time at
// the jump, and one that hangs holds the jump, so a boot starts no more than it may need.

// A starter is the part of a *kmod.Loader that starts functions on demand.
type starter interface {
	Functions() []kmod.Function
	Start(ctx context.Context, addresses []string)
	Usable(address, name string) bool
}

// Pending tells of the ports that are wanted and have yet to appear.
// Each counts for as long as a link has to train.
type Pending struct {
	// All are all of them, and Probing those whose functions the driver is starting.
	All, Probing Rank
}

// A Rank places the best of some ports, if there are any, among those that were found.
type Rank struct {
	Any   bool
	After int // how many of those are better
}

// Before reports whether the best port is better than the one at an index.
func (r Rank) Before(index int) bool { return r.Any && r.After <= index }

// Pending goes with the result of the last Find.
func (f *Finder) Pending() Pending { return f.pending }

// Start has the functions start that the last Find was short of, and does not wait.
// Call both again when Changed is signalled.
func (f *Finder) Start(ctx context.Context) {
	if f.starter != nil {
		f.starter.Start(ctx, f.wanted)
	}
}

// Changed is signalled when Find or Start may get further.
func (f *Finder) Changed() <-chan struct{} {
	if f.modules == nil {
		return nil
	}
	return f.modules.Changed()
}

func only(functions []kmod.Function, keep func(kmod.Function) bool) []kmod.Function {
	return slices.DeleteFunc(slices.Clone(functions), func(f kmod.Function) bool { return !keep(f) })
}

func unfinished(functions []kmod.Function) []kmod.Function {
	return only(functions, func(f kmod.Function) bool { return !f.Done })
}

func infiniBandOf(functions []kmod.Function) []kmod.Function {
	return only(functions, func(f kmod.Function) bool { return f.InfiniBand })
}

func ethernetOf(functions []kmod.Function) []kmod.Function {
	return only(functions, func(f kmod.Function) bool { return !f.InfiniBand })
}

// dueSoon is false for a function that is done, or seems stuck.
func dueSoon(f kmod.Function) bool {
	return !f.Done && (f.Since.IsZero() || time.Since(f.Since) < trainingTime)
}

// wantFor notes the functions to start, and returns the ports to try meanwhile.
func (f *Finder) wantFor(functions []kmod.Function, present []smc.Port) []Choice {
	f.wanted, f.pending = nil, Pending{}
	names := f.currentNames()
	chosen := f.machine.choose(f.cfg, names, present)
	if len(functions) == 0 {
		return chosen
	}
	if f.cfg.SoftRoCE != "" {
		f.want(f.machine.predict(f.cfg.SoftRoCE, functions), nil, nil)
	}
	if len(names) == 0 {
		return f.wantDefault(functions, chosen)
	}
	f.wantNamed(functions, names, present)
	return chosen
}

// wantDefault returns the chosen ports that may be tried now, and notes the functions to
// start, for a boot that names no port. Ethernet is for a node that has no InfiniBand
// port, and not for one whose port is late.
func (f *Finder) wantDefault(functions []kmod.Function, chosen []Choice) []Choice {
	// Where one function runs InfiniBand under Ethernet's class, any other may.
	asExpected := func(c Choice) bool {
		return c.LinkLayer == smc.InfiniBand && !slices.ContainsFunc(ethernetOf(functions), func(f kmod.Function) bool { return f.Address == c.PCI })
	}
	wanted := unfinished(infiniBandOf(functions))
	switch {
	case len(wanted) > 0:
		soft := f.machine.underVLAN(f.cfg.SoftRoCE)
		chosen = slices.DeleteFunc(chosen, func(c Choice) bool { return c.LinkLayer == smc.Ethernet && c.Interface != soft })
	case !slices.ContainsFunc(chosen, asExpected):
		wanted = functions
	}
	f.want(wanted, nil, chosen)
	return chosen
}

// wantNamed notes the functions to start for the port option.
func (f *Finder) wantNamed(functions []kmod.Function, names []string, present []smc.Port) {
	var better []Choice
	var known bool // some name is that of a function
	for i, name := range names {
		wanted := f.machine.predict(name, functions)
		if known = known || len(wanted) > 0; len(wanted) == 0 {
			wanted = mayTurnOutToBe(name, functions, len(f.machine.named(names[i:i+1], present)) > 0)
		}
		chosen := f.machine.named(names[:i+1], present)
		f.want(wanted, better, chosen[min(len(better), len(chosen)):])
		better = chosen
	}
	if !known && len(better) == 0 && len(f.wanted) == 0 {
		f.want(functions, nil, nil) // the option is wrong, and the fault lists the ports that there are
	}
}

// want notes functions that rank after the better ports, and in PCI order among the equal ones.
func (f *Finder) want(functions []kmod.Function, better, equal []Choice) {
	for _, function := range unfinished(functions) {
		f.wanted = append(f.wanted, function.Address)
		rank := Rank{Any: true, After: len(better)}
		for _, c := range equal {
			if c.PCI != "" && c.PCI < function.Address {
				rank.After++
			}
		}
		if dueSoon(function) {
			f.pending.All = cmp.Or(f.pending.All, rank)
		}
		if dueSoon(function) && function.Bound {
			f.pending.Probing = cmp.Or(f.pending.Probing, rank)
		}
	}
}

// lessSuffix returns ib0 for ib0.8010.
func lessSuffix(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

// fitting returns the functions of which some spelling fits.
func (m *machine) fitting(functions []kmod.Function, fits func(spelling string) bool) []kmod.Function {
	return only(functions, func(f kmod.Function) bool {
		return slices.ContainsFunc(m.spellings(smc.Port{Device: f.Device, Number: 1, PCI: f.Address, Interface: f.Interface}), fits)
	})
}

// predict returns the functions that a name will mean once they have started.
func (m *machine) predict(name string, functions []kmod.Function) []kmod.Function {
	meant := m.fitting(functions, func(s string) bool { return fitsPattern(name, s) || sameName(s, lessSuffix(name)) })
	if base, tag := cutTag(name); len(meant) == 0 && tag != "" {
		return m.fitting(ethernetOf(functions), func(s string) bool { return fitsPattern(base, s) })
	}
	return meant
}

// meansFunction reports whether a whole name or pattern fits a function, started or not.
func (m *machine) meansFunction(name string) bool {
	return m.functions != nil && len(m.fitting(m.functions(), func(s string) bool { return fitsPattern(name, s) })) > 0
}

// mayTurnOutToBe returns the functions that may have a GUID, a MAC or an unexpected link
// layer, which only a function that has started can tell. Found means that some port has
// the name already.
func mayTurnOutToBe(name string, functions []kmod.Function, found bool) []kmod.Function {
	const macSize = 6
	var isMAC, isGUID bool
	for _, s := range []string{name, lessSuffix(name)} {
		mac, macErr := net.ParseMAC(s)
		_, guidErr := smc.ParseGUID(s)
		isMAC, isGUID = isMAC || macErr == nil && len(mac) == macSize, isGUID || guidErr == nil
	}
	switch {
	case isPattern(name): // it may fit further MACs
		return ethernetOf(functions)
	case found:
		return nil
	case !isMAC && !isGUID:
		return only(functions, func(f kmod.Function) bool { return sameName(f.OtherInterface, lessSuffix(name)) })
	case !isGUID:
		return ethernetOf(functions)
	case slices.ContainsFunc(infiniBandOf(functions), dueSoon):
		return infiniBandOf(functions)
	}
	return functions
}

// onlyUsable returns the machine less the ports and interfaces that are still starting.
// Such a one may have another port's name for a moment.
func (m *machine) onlyUsable(s starter) *machine {
	unusable := func(l netif.Link) bool {
		dir := m.sys.In("class/net", l.Name)
		owner := dir.Link("device")
		return dir.Number("ifindex") != l.Index || !s.Usable(owner, l.Name) // the first means that it was just renamed
	}
	view := *m
	view.functions = s.Functions
	view.ports = func() ([]smc.Port, error) {
		ports, err := m.ports()
		return slices.DeleteFunc(ports, func(p smc.Port) bool { return !s.Usable(p.PCI, p.Device) || !s.Usable(p.PCI, p.Interface) }), err
	}
	view.links = func() ([]netif.Link, error) {
		links, err := m.links()
		return slices.DeleteFunc(links, unusable), err
	}
	view.linkByName = func(name string) (netif.Link, error) {
		link, err := m.linkByName(name)
		if err == nil && unusable(link) {
			return netif.Link{}, fmt.Errorf("interface %s is still starting: %w", name, unix.ENODEV)
		}
		return link, err
	}
	return &view
}
