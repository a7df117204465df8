// Package port finds the machine's ports, and takes each one to a network
// interface that has carrier. Until then it says which layer is at fault.
package port

import (
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/smc"
)

// Config says which ports to try, and how to set them up. ibboot.Config
// describes the fields.
type Config struct {
	Names       []string
	PKey        smc.PKey
	Connected   bool
	MTU         int
	CreateGroup bool
	SoftRoCE    string
	SMC         smc.Config
	// Modules is nil if the drivers are not ours to load.
	Modules *kmod.Loader
	// Report puts a lasting fault in the adapter's node description.
	Report bool
	mode.Mode
}

// A Port is one way out of the machine. It lasts from one attempt to the next.
type Port struct {
	smc.Port // of a plain Ethernet interface, only Interface and LinkLayer
	Status   *report.Status

	cfg      Config // with this port's own PKey
	machine  *machine
	client   fabric          // nil for a plain Ethernet interface
	ethernet netif.Interface // zero on InfiniBand
	trunk    *trunk
	vlan     int    // the tag, or zero for none
	modules  driver // nil if the drivers are not ours to restart
	foundAt  time.Time
	down     atomic.Bool
}

// Down reports whether the port had no link when that was last checked.
func (p *Port) Down() bool { return p.down.Load() }

// Training reports whether the port appeared so lately that a healthy link may
// not be up yet. On a running system, an InfiniBand port has long had that time.
func (p *Port) Training() bool {
	return time.Since(p.foundAt) < trainingTime && (!p.cfg.InService || p.LinkLayer == smc.Ethernet)
}

// Seed tells this node's jitter from its neighbours'.
func (p *Port) Seed() retry.Seed {
	seed := retry.Seed(p.GUID)
	if link, err := p.machine.linkByIndex(p.ethernet.Index); err == nil {
		for _, b := range link.Addr {
			seed = seed<<8 | retry.Seed(b)
		}
	}
	return seed
}

// downFacts returns the reasons why a port with no link may be healthy.
func (p *Port) downFacts() Facts {
	present, err := p.machine.ports()
	p.Status.Warn(err)
	var candidates []smc.Port
	for _, c := range p.machine.choose(p.cfg, p.cfg.Names, present) {
		candidates = append(candidates, c.Port)
	}
	return Facts{Want: p.cfg.PKey, Training: p.Training(), Beside: p.machine.beside(p.Port, candidates)}
}
