package port

import (
	"context"
	"fmt"
	"time"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/ipoib"
	"github.com/ibboot/ibboot/smc"
)

// WaitActive returns once the port has a link, a subnet manager has made it
// Active, and its table has the wanted partition. An Ethernet port needs none of
// that, and returns at once.
func (p *Port) WaitActive(ctx context.Context) (smc.Info, error) {
	if p.cfg.Restage {
		if err := p.checkConfigured(p.vlan); err != nil {
			return smc.Info{}, err
		}
	}
	if p.LinkLayer == smc.Ethernet {
		return smc.Info{}, nil
	}
	p.Status.Enter(report.Port)
	facts := Facts{Want: p.cfg.PKey}
	// The subnet manager may add the partition at any time.
	for backoff := retry.New(p.Seed(), 250*time.Millisecond, 4*time.Second); ; {
		info, err := p.client.WaitActive(ctx, func(info smc.Info) {
			if p.down.Store(info.State == smc.Down); info.State == smc.Down {
				facts = p.downFacts()
			} else if facts.Neighbour == nil {
				facts.Neighbour = p.neighbour(ctx)
			}
			facts.Port = info
			p.Status.Wait(report.Port, Diagnose(facts))
		})
		if err != nil {
			return info, explain(err)
		}
		p.down.Store(false)
		facts.Port = info
		fault := Diagnose(facts)
		if fault == nil {
			p.Status.ClearWait(report.Port)
			p.announceActive(info)
			return info, nil
		}
		p.Status.Wait(report.Port, fault)
		if err := backoff.Wait(ctx); err != nil {
			return info, fmt.Errorf("waiting for the partition key: %w", err)
		}
	}
}

// neighbour returns nil if the neighbour may not be asked or does not answer,
// which is no fault: ibboot status gives the reason.
func (p *Port) neighbour(ctx context.Context) *smc.Neighbour {
	n, err := p.client.Neighbour(ctx)
	if err != nil {
		return nil
	}
	place := p.place()
	place.SwitchGUID, place.SwitchName, place.SwitchPort = n.GUID.String(), n.Description, n.Port
	p.Status.Locate(place)
	return &n
}

// place is what is known of the port before its neighbour is.
func (p *Port) place() report.Place {
	if p.GUID == 0 {
		return report.Place{}
	}
	return report.Place{GUID: p.GUID.String()}
}

func (p *Port) announceActive(info smc.Info) {
	key, _ := info.Partition(p.cfg.PKey)
	source := string(info.Source)
	if info.NoSMP != "" {
		source += "; " + info.NoSMP
	}
	p.Status.Printf("active: GUID %v, LID %d, SM LID %d, PKey %v, rate %v (source %s)", info.GUID, info.LID, info.SMLID, key, info.Rate, source)
	noteSlowLink(p.Status, info)
}

func (p *Port) openIPoIB(ctx context.Context, info smc.Info) (*Link, error) {
	if p.cfg.CreateGroup {
		// If this fails, explainNoCarrier tries again.
		_, err := p.client.CreateGroup(ctx, p.cfg.PKey)
		p.Status.Warn(err)
	}
	opened, err := p.machine.openIPoIB(ctx, info, ipoib.Config{
		PKey: p.cfg.PKey, Connected: p.cfg.Connected, MTU: p.cfg.MTU, Preserve: p.cfg.InService,
		NoIPv6: !p.cfg.Restage, Group: p.client.Group, Logf: p.Status.Printf,
	})
	if err != nil {
		return nil, err
	}
	return &Link{
		Port: p, Interface: netif.Interface{Index: opened.Index, Name: opened.Name}, Addr: opened.Addr,
		ipoib: opened, undos: []netif.Undo{opened.close},
		// Scripts may ask where the node is cabled. Asking overlaps the kernel's join.
		facts: Facts{Port: info, Want: p.cfg.PKey, Neighbour: p.neighbour(ctx)},
	}, nil
}

// Facts returns what is known of an InfiniBand port. On Ethernet it is empty.
func (l *Link) Facts() Facts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.facts
}

// explainNoCarrier reports the lowest layer that is at fault, or returns errStalled.
func (l *Link) explainNoCarrier(ctx context.Context, s *stall) error {
	if err := l.refresh(ctx); err != nil {
		return err
	}
	p, facts := l.Port, l.Facts()
	switch fault := Diagnose(facts); {
	case fault == nil:
		lookUp := p.client.Group
		if p.cfg.CreateGroup {
			lookUp = p.client.CreateGroup
		}
		var group smc.Group
		if group, facts.GroupErr = lookUp(ctx, facts.Want); facts.GroupErr == nil {
			facts.Group = &group
		}
	case fault.Code == report.NoSM:
		facts.Neighbour = p.neighbour(ctx) // the cable may have been moved
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if s != nil && s.lasts(facts) {
		return errStalled
	}
	fault := Diagnose(facts)
	if fault == nil {
		fault = joining(l.Interface.String(), facts)
	}
	p.Status.Wait(report.Link, fault)
	return nil
}

var errMoved = report.NewFault(report.PKeyMissing, "the partition has moved in the port's table, and needs another interface",
	"nothing: the next attempt uses the right interface")

// refresh reads the port's facts again, after a loss of carrier.
func (l *Link) refresh(ctx context.Context) error {
	if l.ipoib == nil {
		return nil
	}
	info, err := l.Port.client.Update(ctx)
	if err != nil {
		return err
	}
	l.Port.down.Store(info.State == smc.Down)
	old := l.Facts()
	if _, usable := info.Partition(old.Want); usable && info.State == smc.Active {
		// The port's own interface follows index 0, and a child does not.
		isParent := l.Interface.String() == l.Port.machine.ownInterface(info.GUID)
		if old.Want != 0 && isParent != old.Want.Matches(info.DefaultPKey) {
			return errMoved
		}
		if old.Port.State != smc.Active || old.Port.LID != info.LID || old.Port.SMLID != info.SMLID {
			l.Port.announceActive(info)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.facts.Port = info
	return nil
}
