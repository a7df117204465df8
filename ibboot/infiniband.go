package ibboot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/ports"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/ipoib"
	"github.com/ibboot/ibboot/smc"
)

// raiseIPoIB takes an InfiniBand port to an interface that has carrier.
func (k *link) raiseIPoIB(ctx context.Context) error {
	info, err := k.waitForPartition(ctx)
	if err != nil {
		return err
	}
	k.watch.lap("port")
	k.announce(info)
	if k.cfg.CreateGroup {
		// Should this fail, the search for the missing carrier tries again.
		_, err := k.client.CreateGroup(ctx, k.key)
		k.log.warn(err)
	}
	k.ipoib, err = ipoib.Open(ctx, info, ipoib.Config{
		PKey: k.key, Connected: k.cfg.Connected, MTU: k.cfg.MTU, Preserve: k.cfg.DryRun, Logf: k.log.printf,
		NoIPv6: true, Group: k.client.Group,
	})
	if err != nil {
		return err
	}
	k.adopt(k.ipoib.Name, k.ipoib.Addr, k.ipoib.Close)

	// Scripts may ask where the node is cabled. This overlaps the kernel's join.
	k.facts.Port, k.facts.Neighbour = info, k.neighbour(ctx)
	if err := k.waitCarrier(ctx); err != nil {
		return err
	}
	mode := "datagram"
	if k.ipoib.Connected {
		mode = "connected"
	}
	k.log.printf("%s is up in %s mode", k.name, mode)
	return nil
}

// waitForPartition returns once the port is active and has the wanted key,
// which a subnet manager may add at any time.
func (k *link) waitForPartition(ctx context.Context) (smc.Info, error) {
	facts := diag.Facts{Want: k.key}
	backoff := retry.New(k.seed(), 250*time.Millisecond, 4*time.Second)
	for {
		info, err := k.client.WaitActive(ctx, func(info smc.Info) {
			if facts.Port = info; info.State == smc.Down {
				facts.Neighbour = nil
				facts.Training, facts.Beside = time.Since(k.foundAt) < diag.TrainingTime, k.beside()
			} else if facts.Neighbour == nil {
				facts.Neighbour = k.neighbour(ctx)
			}
			k.log.wait(diag.Fabric(facts))
		})
		if err != nil {
			return info, err
		}
		facts.Port = info
		fault := diag.Fabric(facts)
		if fault == nil {
			k.log.moveOn()
			return info, nil
		}
		k.log.wait(fault)
		if err := backoff.Wait(ctx); err != nil {
			return info, fmt.Errorf("waiting for the partition key: %w", err)
		}
	}
}

// neighbour returns nil if the neighbour may not be asked or does not say,
// which is no fault: ibboot status gives the reason.
func (k *link) neighbour(ctx context.Context) *smc.Neighbour {
	if n, err := k.client.Neighbour(ctx); err == nil {
		return &n
	}
	return nil
}

func (k *link) announce(info smc.Info) {
	key, _ := info.Partition(k.key)
	source := string(info.Source)
	if info.NoSMP != "" {
		source += "; " + info.NoSMP
	}
	k.log.printf("active: GUID %v, LID %d, SM LID %d, PKey %v, rate %v (source %s)", info.GUID, info.LID, info.SMLID, key, info.Rate, source)
	if note := diag.SlowLink(info); note != "" {
		k.log.printf("%s", note)
	}
}

// explainNoCarrier looks for the lowest layer that is at fault.
func (k *link) explainNoCarrier(ctx context.Context) error {
	if err := k.refresh(ctx); err != nil {
		return err
	}
	facts := k.known()
	switch fault := diag.Fabric(facts); {
	case fault == nil:
		lookUp := k.client.Group
		if k.cfg.CreateGroup {
			lookUp = k.client.CreateGroup
		}
		var group smc.Group
		if group, facts.GroupErr = lookUp(ctx, k.key); facts.GroupErr == nil {
			facts.Group = &group
		}
	case fault.Code == diag.NoSM:
		facts.Neighbour = k.neighbour(ctx) // the cable may have been moved
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	fault := diag.Fabric(facts)
	if fault == nil {
		fault = diag.Joining(k.name, facts)
	}
	k.log.wait(fault)
	return nil
}

var errMoved = errors.New("the partition has moved in the port's table, and needs another interface")

// refresh reads the port's facts again, after an event that may have changed them.
func (k *link) refresh(ctx context.Context) error {
	if k.ipoib == nil {
		return nil
	}
	info, err := k.client.Update(ctx)
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, usable := info.Partition(k.key); usable && info.State == smc.Active {
		// The port's own interface follows index 0, and a child does not.
		isParent := k.ipoib.Name == ports.OwnInterface(info.GUID)
		if k.key != 0 && isParent != k.key.Matches(info.DefaultPKey) {
			return errMoved
		}
		if old := k.facts.Port; old.State != smc.Active || old.LID != info.LID || old.SMLID != info.SMLID {
			k.announce(info)
		}
	}
	k.facts.Port = info
	return nil
}
