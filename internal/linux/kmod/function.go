package kmod

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
)

// A GPU node has a dozen mlx5 functions, and each takes seconds to start. The kernel
// also finishes every probe before a jump, and then shuts the functions down one by
// one. So Load leaves them unbound, and the caller starts those that it needs.

const (
	mlx5Core = "mlx5_core"
	// headStart is how long the best function has the driver to itself. The last part of a
	// probe takes locks that all functions share, and the best must not be last in that queue.
	headStart = time.Second
)

// A Function is a PCI function of an mlx5 card. It has one port.
type Function struct {
	Address    string // as 0000:3b:00.0
	InfiniBand bool   // or else Ethernet, going by its PCI class
	// Device and Interface are the names that it has, or will have once started.
	Device, Interface string
	// OtherInterface takes Interface's place if the port runs the other link layer after all.
	OtherInterface string
	// Since is when the wait for its firmware began, or else its probe. It is zero while
	// the function waits only for Start.
	Since time.Time
	// Bound means that the driver has been given it. A jump then waits for its probe.
	Bound bool
	// Done means that it has started and has its names, or that it has failed.
	Done bool
}

type function struct {
	pciDevice
	names     map[string]string // by stem
	since     time.Time         // when Start was first called for it, and then when it was bound
	firmware  *call             // the wait for it, before the probe
	renameErr error
}

// interfaceStems returns the stem that a function's PCI class suggests, and the other one.
func (f *function) interfaceStems() (likely, other string) {
	if f.class == classInfiniBand {
		return stemIPoIB, stemEthernet
	}
	return stemEthernet, stemIPoIB
}

func (f *function) awaitsFirmware() bool { return f.firmware != nil && f.firmware.running() }

// adopt takes over the new adapters, if the names of all their ports can be told
// before they start. Otherwise it leaves them to bindInTurn. It also leaves alone
// adapters that have all been bound already, as by a driver that is built in.
func (l *Loader) adopt() {
	const connectIB, connectIBVirtual = 0x1011, 0x1012 // which may have two ports
	var fresh []*function
	for _, d := range l.devices {
		driver := l.driverFor(d)
		switch {
		case driver == "" || l.probes[d.address()] != nil || l.function(d.address()) != nil:
		case driver == mlx5Core && d.device != connectIB && d.device != connectIBVirtual:
			fresh = append(fresh, &function{pciDevice: d, names: map[string]string{}})
		case !d.dir.Has("driver"):
			return
		}
	}
	if !slices.ContainsFunc(fresh, func(f *function) bool { return !f.dir.Has("driver") }) {
		return
	}
	l.functions = append(l.functions, fresh...)
	l.reserveNames(fresh)
}

// function returns nil for an address that was not adopted.
func (l *Loader) function(address string) *function {
	for _, f := range l.functions {
		if f.address() == address {
			return f
		}
	}
	return nil
}

func (l *Loader) bound(f *function) bool { return l.probes[f.address()] != nil || f.dir.Has("driver") }

// probed reports whether the driver has finished with a function.
func (l *Loader) probed(f *function) bool {
	if probe := l.probes[f.address()]; probe != nil {
		return !probe.running()
	}
	return f.dir.Has("driver")
}

// Functions returns the functions that Load has left for Start, in PCI order.
func (l *Loader) Functions() (all []Function) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range l.functions {
		likely, other := f.interfaceStems()
		next := Function{
			Address: f.address(), InfiniBand: f.class == classInfiniBand,
			Device: f.names[stemDevice], Interface: f.names[likely], OtherInterface: f.names[other],
			Bound: l.bound(f), Done: l.done(f),
		}
		if next.Bound || f.awaitsFirmware() {
			next.Since = f.since
		}
		all = append(all, next)
	}
	return all
}

func (l *Loader) done(f *function) bool { return l.probed(f) && len(f.misnamed()) == 0 }

// Start takes each of the functions, given best first, one step further, and does not
// wait. The first step waits for the firmware, and the second binds the driver.
// Call Load and Start again after each signal from Changed. A function that is no
// longer asked for stays unbound.
func (l *Loader) Start(ctx context.Context, addresses []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, address := range addresses {
		f := l.function(address)
		if f == nil || ctx.Err() != nil {
			continue
		}
		if f.since.IsZero() {
			f.since = time.Now()
		}
		switch {
		case l.bound(f), f.awaitsFirmware():
		case f.firmware == nil || f.firmware.err != nil: // an earlier caller's ctx has ended
			delay, deadline := headStart, f.since.Add(firmwarePatience)
			if i == 0 {
				delay = 0
			}
			f.firmware = l.begin("waiting for the firmware of PCI adapter "+address, func() error {
				if err := retry.Sleep(ctx, delay); err != nil {
					return err
				}
				return l.awaitFirmware(ctx, f.dir, deadline)
			})
		default:
			f.since = time.Now()
			l.probes[address] = l.begin(starting(address, mlx5Core), func() error { return l.bind(mlx5Core, address) })
			l.unfinished = append(l.unfinished, l.probes[address])
		}
	}
}

// Changed is signalled when a step of Start has ended. It is for one receiver.
func (l *Loader) Changed() <-chan struct{} { return l.changed }

// StartAll starts every function. Like Load, it does not wait long for one that
// is stuck.
func (l *Loader) StartAll(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, abandonAfter, fmt.Errorf("not done after %v", abandonAfter))
	defer cancel()
	for backoff := retry.New(0, 10*time.Millisecond, 500*time.Millisecond); ; {
		l.mu.Lock()
		l.rename()
		l.mu.Unlock()
		var left []string
		for _, f := range l.Functions() {
			if !f.Done {
				left = append(left, f.Address)
			}
		}
		if left == nil {
			return nil
		}
		l.Start(ctx, left)
		if err := backoff.Wait(ctx); err != nil {
			return fmt.Errorf("starting PCI adapters %v: %w", left, err)
		}
	}
}
