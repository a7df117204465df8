package nodedesc

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
)

// A Port is one of the ports that a boot tries.
type Port struct {
	Device string // empty if its description is to be left alone
	Number int
	Seed   retry.Seed
	Status *report.Status
}

// A Publisher keeps the adapters' descriptions in step with their ports' faults.
// It looks at the ports once a second, in a goroutine of its own, so that a slow
// write holds up neither the boot nor the log. Its methods must not be called at
// the same time.
type Publisher struct {
	class   sysfs.Dir // has a directory for each device
	saveDir string
	status  *report.Status
	devices map[string]*device // only the goroutine uses it, while there is one

	cancel context.CancelFunc // nil while there is no goroutine
	worker sync.WaitGroup

	mu    sync.Mutex
	ports []Port
	idle  bool
}

// NewPublisher returns a Publisher that logs its writes to status.
func NewPublisher(status *report.Status) *Publisher {
	return &Publisher{class: sysfs.Root.In("class/infiniband"), saveDir: "/run/ibboot", status: status, devices: map[string]*device{}}
}

// Watch names the ports that are being tried now, and starts the Publisher.
func (p *Publisher) Watch(ports []Port) {
	p.mu.Lock()
	p.ports, p.idle = ports, false
	p.mu.Unlock()
	if p.cancel != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	p.cancel = cancel
	p.worker.Go(func() {
		for retry.Sleep(ctx, time.Second) == nil {
			p.update()
		}
	})
}

// Idle says that no port is being tried until the next Watch. The ports' last
// faults go on being published, as while the node sits in a rescue shell.
func (p *Publisher) Idle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = true
}

// Stop puts the earlier descriptions back, and writes no more until the next Watch.
func (p *Publisher) Stop() {
	if p.cancel == nil {
		return
	}
	p.cancel()
	p.worker.Wait()
	p.cancel = nil
	for _, port := range p.ports {
		p.device(port)
	}
	for _, d := range p.devices {
		d.restore()
	}
}

// device returns nil for a port whose description is to be left alone.
func (p *Publisher) device(port Port) *device {
	if port.Device != "" && p.devices[port.Device] == nil {
		p.devices[port.Device] = newDevice(port.Device, p.class.In(port.Device), p.saveDir, port.Seed, p.status)
	}
	return p.devices[port.Device]
}

// update decides what each adapter should say. A node is stuck only if none of
// its ports is getting anywhere, since a spare port may well have a fault.
func (p *Publisher) update() {
	p.mu.Lock()
	ports, idle := p.ports, p.idle
	p.mu.Unlock()

	furthest := map[*device]holdup{}
	progress, bootFile := false, false
	for _, port := range ports {
		h := holdup{port: port.Number}
		h.code, h.retrying = port.Status.Holdup()
		progress = progress || h.code == "" && !idle
		if d := p.device(port); d != nil {
			bootFile = bootFile || h.hasBootFile()
			if best, seen := furthest[d]; !seen || rank(h.code) > rank(best.code) {
				furthest[d] = h
			}
		}
	}
	for d, h := range furthest {
		// Once a port has a boot file, the other adapters' faults are beside the point.
		if progress || h.code == "" || bootFile && !h.hasBootFile() {
			d.healthy()
		} else {
			d.stuck(h)
		}
	}
}

// A holdup is what report.Status.Holdup says of a port.
type holdup struct {
	code     string
	port     int
	retrying bool
}

func (h holdup) hasBootFile() bool { return rank(h.code) > rank(report.NoBootFile) }

// rank says how far a port has got. One with no link comes last, as it may be unused.
func rank(code string) int {
	if code == report.NoLink {
		return -1
	}
	return slices.Index(report.Codes, code)
}
