package ibboot

import (
	"context"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/port"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script"
)

// A machinePort is a port of this machine, in one call of Load. It is
// failover's bootPort.
type machinePort struct {
	*port.Port
	cfg   *settings
	began time.Time
}

func (p machinePort) status() *report.Status { return p.Status }

func (p machinePort) linkState() linkState {
	switch {
	case !p.Down():
		return linkUp
	case p.Training():
		return linkTraining
	}
	return linkDown
}

// A leasedMachinePort is a machinePort that has a lease. It is failover's
// leasedPort.
type leasedMachinePort struct {
	heldLease
	cfg    *settings
	status *report.Status
	seed   retry.Seed
}

// A network is where a boot gets its boot file, and its route to the servers.
type network interface {
	script.Network
	Route() fetch.Route
}

// A heldLease is a *lease.Held.
type heldLease interface {
	network
	WhileAlive(ctx context.Context, work func(context.Context) error) error
	Apply(ctx context.Context) error
	Handoff() (handoff.Link, error)
	WhyNoLease(ctx context.Context) (string, error)
	Close(used bool) error
}
