package port

import (
	"context"
	"errors"
	"time"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/smc"
)

// mlx5_ib drops a port's events until it has registered its device, and the kernel
// notes the subnet manager's LID partway through that. If the port becomes Active
// in between, every join goes to LID 0, and nothing ever corrects it. Sysfs and our
// own queries ask the firmware, so they show a healthy port.

// stallTime outlasts the kernel's longest pause between joins, which is 16 s.
const stallTime = 30 * time.Second

var errStalled = errors.New("the kernel does not join the broadcast group")

// A stall times how long an interface has lacked carrier although it could join.
type stall struct{ since time.Time }

// lasts takes the latest facts, and reports whether it is time to restart the driver.
func (s *stall) lasts(f Facts) bool {
	switch {
	case f.Group == nil || Diagnose(f) != nil:
		s.since = time.Time{}
		return false
	case s.since.IsZero():
		s.since = time.Now()
	}
	return time.Since(s.since) >= stallTime
}

// restartDriver has the kernel read the port afresh, and waits for the port.
func (p *Port) restartDriver(ctx context.Context) (smc.Info, error) {
	p.Status.Printf("restarting mlx5_ib, which may have missed the port becoming Active: the broadcast group has been in reach for %v", stallTime)
	if err := p.modules.Restart(ctx, p.PCI); err != nil {
		return smc.Info{}, report.NewFault(report.NoAdapter, err.Error(), readKernelLog)
	}
	return p.WaitActive(ctx)
}
