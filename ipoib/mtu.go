package ipoib

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/smc"
)

const (
	encapsulation = 4    // bytes of a group's MTU that IP cannot use
	usualMTU      = 2044 // what OpenSM's default group allows
)

// sharesBuffers reports whether a port's children receive into their parent's
// buffers. They do under mlx5's enhanced IPoIB, which is recognised by its lack
// of connected mode.
func sharesBuffers(port smc.Info, parent netif.Link) bool {
	const supportsConnected = 0x80
	return port.Driver == "mlx5_core" && parent.Addr[0]&supportsConnected == 0
}

// MaxMTU returns the largest MTU that the interface can receive, as of the last
// WaitCarrier, or zero if only its broadcast group limits it.
func (l *Link) MaxMTU() int { return int(l.maxMTU.Load()) }

// fitParent lowers a child's MTU to what its parent's buffers can hold. The
// driver sizes them by the parent's MTU, which drops when the parent joins its
// own group. Larger packets are then lost without a trace.
func (l *Link) fitParent(ctx context.Context, child netif.Link) error {
	if l.parent == 0 {
		return nil
	}
	l.fitting.Lock()
	defer l.fitting.Unlock()
	parent, err := l.kernel.get(l.parent)
	if err != nil {
		return err
	}
	limit := parent.MTU
	if !parent.Carrier {
		joined, err := l.parentsGroupMTU(ctx, parent)
		if err != nil {
			return err
		}
		limit = min(limit, joined)
	}
	l.maxMTU.Store(int32(limit))
	if child.MTU <= limit {
		return nil
	}
	if _, err := l.kernel.setMTU(child.Name, limit); err != nil {
		return fmt.Errorf("fitting %s to the buffers of %s: %w", child.Name, parent.Name, err)
	}
	l.undo = append(l.undo, func() error { return l.restore(l.Connected, child.MTU) })
	l.logf("%s has MTU %d, not %d: it receives through %s, whose partition allows no more", child.Name, limit, child.MTU, parent.Name)
	return nil
}

// parentsGroupMTU returns the MTU that the parent will have once it has joined.
// The subnet administrator is asked only once.
func (l *Link) parentsGroupMTU(ctx context.Context, parent netif.Link) (int, error) {
	if l.parentsMTU != 0 || l.group == nil {
		return cmp.Or(l.parentsMTU, usualMTU), nil
	}
	switch group, err := l.group(ctx, 0); {
	case err == nil:
		l.parentsMTU = group.MTU - encapsulation
	case errors.Is(err, smc.ErrNoGroup):
		l.parentsMTU = parent.MTU
	case ctx.Err() != nil: // the caller's haste says nothing about the group
		return 0, fmt.Errorf("waiting for the MTU of %s: %w", parent.Name, err)
	default:
		l.parentsMTU = usualMTU
		l.logf("taking the MTU of %s to be %d: %v", parent.Name, usualMTU, err)
	}
	return l.parentsMTU, nil
}
