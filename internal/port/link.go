package port

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/smc"
)

// A Link is a port's network interface, for one attempt.
type Link struct {
	Port      *Port
	Interface netif.Interface
	Addr      net.HardwareAddr

	ipoib   *ipoibLink // nil on Ethernet
	vlan    int        // the tag, or zero for none
	undos   netif.Undos
	alive   context.Context // ends, with the cause, when the link is gone for good
	end     context.CancelCauseFunc
	watcher sync.WaitGroup

	mu    sync.Mutex
	facts Facts
}

// Raise brings up the interface of a port that WaitActive has described, and
// waits for carrier. It then reports every loss of carrier until ctx ends or the
// Link is closed. After an error nothing is left to undo.
func (p *Port) Raise(ctx context.Context, info smc.Info) (*Link, error) {
	if p.modules == nil || !p.modules.CanRestart(p.PCI) {
		return p.raise(ctx, info, nil)
	}
	l, err := p.raise(ctx, info, new(stall))
	if !errors.Is(err, errStalled) {
		return l, err
	}
	if info, err = p.restartDriver(ctx); err != nil {
		return nil, err
	}
	// A second restart would not cure joins that the subnet manager refuses.
	return p.raise(ctx, info, nil)
}

// raise gives up with errStalled if the stall, which may be nil, lasts.
func (p *Port) raise(ctx context.Context, info smc.Info, s *stall) (_ *Link, err error) {
	p.Status.Enter(report.Link)
	var l *Link
	if p.LinkLayer == smc.Ethernet {
		p.warnOfInfiniBandOptions()
		l, err = p.openEthernet(ctx, p.vlan)
	} else {
		l, err = p.openIPoIB(ctx, info)
	}
	if err != nil {
		return nil, explain(err)
	}
	l.alive, l.end = context.WithCancelCause(ctx)

	// Downloads are bound to one interface, so no other may attract their packets.
	l.tune(p.machine.ownARP)

	if err := l.waitCarrier(ctx, s); errors.Is(err, errStalled) {
		p.Status.Warn(l.Close())
		return nil, err
	} else if err != nil {
		return nil, errors.Join(explain(err), l.Close())
	}
	l.announce(ctx)
	l.watcher.Go(func() { l.end(explain(l.watchCarrier(l.alive))) })
	return l, nil
}

func (p *Port) warnOfInfiniBandOptions() {
	for _, option := range []struct {
		name string
		set  bool
	}{{"pkey", p.cfg.PKey != 0}, {"mode=connected", p.cfg.Connected}, {"create-group", p.cfg.CreateGroup}} {
		if option.set {
			p.Status.Warnf("%s is for InfiniBand, and does not apply to this Ethernet port", option.name)
		}
	}
}

// openEthernet raises the port's interface, and the VLAN on it unless tag is zero.
func (p *Port) openEthernet(ctx context.Context, tag int) (*Link, error) {
	parent, err := p.machine.linkByIndex(p.ethernet.Index)
	if err != nil {
		return nil, err
	}
	p.down.Store(!parent.Carrier)
	lower, err := p.trunk.hold(0, func() (netif.Undo, error) { return p.machine.up(parent.Name) })
	if err != nil {
		return nil, err
	}
	l := &Link{Port: p, Interface: parent.Interface, Addr: parent.Addr, vlan: tag, undos: []netif.Undo{lower}}
	if tag == 0 {
		return l, nil
	}
	var vlan netif.Link
	remove, err := p.trunk.hold(tag, func() (netif.Undo, error) { return p.raiseVLAN(ctx, parent, tag) })
	if err == nil {
		l.undos = append(l.undos, remove)
		vlan, err = p.machine.vlanOn(parent.Interface, tag)
	}
	if err != nil {
		return nil, errors.Join(err, l.undos.Run())
	}
	l.Interface, l.Addr = vlan.Interface, vlan.Addr
	return l, nil
}

// announce logs that the link is ready.
func (l *Link) announce(ctx context.Context) {
	switch p := l.Port; {
	case l.ipoib != nil && l.ipoib.Connected:
		p.Status.Printf("%v is up in connected mode", l.Interface)
	case l.ipoib != nil:
		p.Status.Printf("%v is up in datagram mode", l.Interface)
	case p.client != nil:
		info, err := p.client.Update(ctx)
		if p.Status.Warn(err); err == nil {
			p.Status.Printf("active: GUID %v, RoCE on %v (source %s)", info.GUID, l.Interface, info.Source)
		}
	}
	if l.vlan != 0 {
		l.Port.Status.Printf("%v is up, as VLAN %d on %v", l.Interface, l.vlan, l.Port.ethernet)
	}
}

// waitCarrier returns once the interface can carry traffic, and until then
// finds out now and then why it cannot.
func (l *Link) waitCarrier(ctx context.Context, s *stall) error {
	// Finding out may cost the subnet manager a query, from every node.
	for backoff := retry.New(l.Port.Seed(), 2*time.Second, 16*time.Second); ; {
		brief, cancel := context.WithTimeout(ctx, backoff.Next())
		err := l.carrier(brief)
		timedOut := brief.Err() != nil && ctx.Err() == nil
		cancel()
		switch {
		case err == nil:
			l.Port.down.Store(false)
			l.Port.Status.ClearWait(report.Link)
			return nil
		case !timedOut:
			return err
		case l.ipoib == nil:
			l.Port.Status.Wait(report.Link, noCarrier(l.Port.ethernet.String(), l.Port.downFacts()))
		default:
			if err := l.explainNoCarrier(ctx, s); err != nil {
				return err
			}
		}
	}
}

// carrier waits for carrier. On IPoIB it also fits the MTU to the parent's.
func (l *Link) carrier(ctx context.Context) error {
	if l.ipoib != nil {
		return l.ipoib.waitCarrier(ctx)
	}
	return l.Port.machine.waitCarrier(ctx, l.Interface.String())
}

// watchCarrier returns only if ctx ends or the link can never come back.
func (l *Link) watchCarrier(ctx context.Context) error {
	for poll := retry.New(l.Port.Seed(), time.Second, time.Second); ; {
		if err := poll.Wait(ctx); err != nil {
			return err
		}
		state, err := l.Port.machine.linkByIndex(l.Interface.Index)
		if err != nil {
			return err
		}
		if !state.Carrier {
			l.Port.Status.Wait(report.Link, report.NewFault(report.NoCarrier, state.Name+" lost its carrier", "wait: if this lasts, the next message names the cause"))
		}
		// A child's parent may have joined since, which lowers the child's MTU.
		if !state.Carrier || l.ipoib != nil && l.ipoib.maxMTU() != 0 {
			if err := l.waitCarrier(ctx, nil); err != nil {
				return err
			}
		}
		if !state.Carrier {
			if err := l.refresh(ctx); err != nil {
				return err
			}
			l.Port.Status.Printf("%v has carrier again", l.Interface)
		}
	}
}

// WhileAlive runs work, and stops it if the link is gone for good. Work is
// expected to ride out a mere loss of carrier.
func (l *Link) WhileAlive(ctx context.Context, work func(context.Context) error) error {
	working, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.alive, func() { cancel(context.Cause(l.alive)) })()
	err := work(working)
	if err != nil && l.alive.Err() != nil && ctx.Err() == nil {
		return context.Cause(l.alive)
	}
	return err
}

// EnableIPv6 turns IPv6 on, once it is asked for. On IPoIB it starts off, since
// it costs the subnet a multicast group for every port.
func (l *Link) EnableIPv6() {
	l.tune(func(name string) (netif.Undo, error) { return l.Port.machine.setIPv6(name, true) })
}

// tune changes a setting that a boot can do without, unless a running system owns it.
func (l *Link) tune(change func(name string) (netif.Undo, error)) {
	if !l.Port.cfg.Restage {
		undo, err := change(l.Interface.String())
		l.Port.Status.Warn(err)
		l.undos = append(l.undos, undo)
	}
}

// MTUFor returns the MTU to set with an address whose lease offers this one.
// Zero means that the interface keeps its own.
func (l *Link) MTUFor(offered int) int {
	switch option := l.Port.cfg.MTU; {
	case option != 0 && l.ipoib != nil: // ipoib.Open has set it
		return 0
	case option != 0:
		return option
	case l.ipoib != nil && l.ipoib.maxMTU() != 0:
		return min(offered, l.ipoib.maxMTU())
	}
	return offered
}

// Close undoes all that Raise set up.
func (l *Link) Close() error {
	l.end(fmt.Errorf("%s: %w", l.Interface.Name, net.ErrClosed))
	l.watcher.Wait()
	return l.undos.Run()
}
