package ibboot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/netif"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/ipoib"
	"github.com/ibboot/ibboot/smc"
)

// errStopped means that the context ended, and the port had not failed.
var errStopped = errors.New("stopped before any fault showed")

// A link is a port's network interface, for one attempt.
type link struct {
	*port
	cfg     Config
	watch   *stopwatch
	name    string
	addr    net.HardwareAddr
	ipoib   *ipoib.Link // nil on Ethernet
	lower   func() error
	address *address
	lost    atomic.Bool // the carrier, which then explains any other trouble

	mu    sync.Mutex
	facts diag.Facts
}

// connect takes a port as far as a lease, which it does not apply.
func connect(ctx context.Context, cfg Config, p *port, watch *stopwatch) (*link, error) {
	k := &link{port: p, cfg: cfg, watch: watch, facts: diag.Facts{Want: p.key}}
	err := k.connect(ctx)
	if err == nil {
		return k, nil
	}
	p.log.warn(k.close())
	return nil, err
}

func (k *link) connect(ctx context.Context) (err error) {
	raise := k.raiseIPoIB
	if k.LinkLayer == smc.Ethernet {
		raise = k.raiseEthernet
	}
	if err := raise(ctx); err != nil {
		return err
	}
	k.watch.lap("link")
	if k.address, err = newAddress(k); err != nil {
		return err
	}
	defer k.watch.lap("lease")
	return k.guard(ctx, k.address.obtain)
}

func (k *link) raiseEthernet(ctx context.Context) error {
	state, err := netif.Get(k.Interface)
	if err != nil {
		return err
	}
	lower, err := netif.Up(state.Name)
	if err != nil {
		return err
	}
	k.adopt(state.Name, state.Addr, lower)
	if err := k.waitCarrier(ctx); err != nil || k.client == nil {
		return err
	}
	if k.facts.Port, err = k.client.Update(ctx); err == nil {
		k.log.printf("active: GUID %v, RoCE on %s (source %s)", k.facts.Port.GUID, k.name, k.facts.Port.Source)
	}
	return err
}

// adopt takes charge of an interface that has just been raised. Downloads are
// bound to one interface, so the other ports must not attract their packets.
func (k *link) adopt(name string, addr net.HardwareAddr, lower func() error) {
	restoreARP, err := netif.OwnARP(name)
	k.log.warn(err)
	k.name, k.addr, k.lower = name, addr, func() error { return errors.Join(lower(), restoreARP()) }
}

// enableIPv6 switches IPv6 on, now that it is asked for.
func (k *link) enableIPv6() {
	undo, err := netif.SetIPv6(k.name, true)
	k.log.warn(err)
	lower := k.lower
	k.lower = func() error { return errors.Join(undo(), lower()) }
}

// waitCarrier returns once the interface can carry traffic, and until then
// finds out now and then why it cannot.
func (k *link) waitCarrier(ctx context.Context) error {
	wait := func(ctx context.Context) error { return netif.WaitCarrier(ctx, k.name) }
	if k.ipoib != nil {
		wait = k.ipoib.WaitCarrier
	}
	// Finding out may cost the subnet manager a query, from every node.
	patience := retry.New(k.seed(), 2*time.Second, 16*time.Second)
	for waited := false; ; waited = true {
		brief, cancel := context.WithTimeout(ctx, patience.Next())
		err := wait(brief)
		timedOut := brief.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil {
			if waited {
				k.log.moveOn()
			}
			return nil
		}
		if !timedOut {
			return fmt.Errorf("waiting for carrier on %s: %w", k.name, err)
		}
		if k.ipoib == nil {
			k.log.wait(diag.Ethernet(k.name, diag.Facts{Training: time.Since(k.foundAt) < diag.TrainingTime, Beside: k.beside()}))
		} else if err := k.explainNoCarrier(ctx); err != nil {
			return err
		}
	}
}

// guard runs work, and meanwhile tells of every loss of carrier. Work rides
// those out; it is stopped only if the link can never come back.
func (k *link) guard(ctx context.Context, work func(context.Context) error) error {
	guarded, stop := context.WithCancelCause(ctx)
	broken := make(chan error, 1)
	go func() {
		err := k.followCarrier(guarded)
		if guarded.Err() != nil {
			err = nil
		}
		broken <- err
		stop(err)
	}()
	err := work(guarded)
	stop(nil)
	if cause := <-broken; cause != nil && err != nil {
		return cause
	}
	return err
}

func (k *link) followCarrier(ctx context.Context) error {
	poll := retry.New(k.seed(), time.Second, time.Second)
	for {
		if err := poll.Wait(ctx); err != nil {
			return err
		}
		state, err := netif.Get(k.name)
		if err != nil {
			return err
		}
		if state.Carrier {
			// The parent may have joined since, which lowers the MTU.
			if err := k.waitCarrier(ctx); err != nil {
				return err
			}
			continue
		}
		k.lost.Store(true)
		k.log.printf("%s lost its carrier", k.name)
		if err := k.waitCarrier(ctx); err != nil {
			return err
		}
		if err := k.refresh(ctx); err != nil {
			return err
		}
		k.lost.Store(false)
		k.log.printf("%s has carrier again", k.name)
	}
}

// waitAbove tells of a wait in a layer above the link, unless the link is to
// blame.
func (k *link) waitAbove(f *diag.Fault, gist string) {
	if !k.lost.Load() {
		k.log.waitAbout(f, gist)
	}
}

func (k *link) known() diag.Facts {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.facts
}

// seed tells this node's jitter from its neighbours'.
func (k *link) seed() (seed retry.Seed) {
	for _, b := range k.addr {
		seed = seed<<8 | retry.Seed(b)
	}
	if seed == 0 {
		return retry.Seed(k.GUID)
	}
	return seed
}

// close undoes all that the attempt set up.
func (k *link) close() (err error) {
	if k.address != nil {
		err = k.address.drop()
	}
	if k.lower != nil {
		err = errors.Join(err, k.lower())
	}
	return err
}
