package port

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
)

// A trunk is what the Ports on one Ethernet interface share, as with
// port=eth0.100,eth0. One that is given up must not take it from the others.
type trunk struct {
	mu   sync.Mutex
	held map[int]*holding // by tag, where 0 is the interface itself
}

type holding struct {
	users int
	undo  netif.Undo
}

// hold calls setUp for a tag's first user, and undoes that after the last.
func (t *trunk) hold(tag int, setUp func() (netif.Undo, error)) (netif.Undo, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.held[tag]
	if h == nil {
		undo, err := setUp()
		if err != nil {
			return nil, err
		}
		h = &holding{undo: undo}
		t.held[tag] = h
	}
	h.users++
	return func() error {
		t.mu.Lock()
		defer t.mu.Unlock()
		if h.users--; h.users > 0 {
			return nil
		}
		delete(t.held, tag)
		return h.undo()
	}, nil
}

// trunkOf returns the trunk of an interface that other Ports may be on already.
func (f *Finder) trunkOf(ethernet netif.Interface) *trunk {
	for _, p := range f.known {
		if p.ethernet.Index == ethernet.Index {
			return p.trunk
		}
	}
	return &trunk{held: map[int]*holding{}}
}

// vlanOn returns the interface of a VLAN, whatever its name. If there is none, the
// error is unix.ENODEV.
func (m *machine) vlanOn(parent netif.Interface, tag int) (netif.Link, error) {
	links, err := m.links()
	if err != nil {
		return netif.Link{}, err
	}
	if i := slices.IndexFunc(links, func(l netif.Link) bool { return l.Parent == parent.Index && l.VLAN == tag }); i >= 0 {
		return links[i], nil
	}
	return netif.Link{}, fmt.Errorf("VLAN %d on %v: %w", tag, parent, unix.ENODEV)
}

// raiseVLAN brings up a VLAN on a parent that is up, and creates its interface if need be.
func (p *Port) raiseVLAN(ctx context.Context, parent netif.Link, tag int) (netif.Undo, error) {
	var undos netif.Undos
	vlan, err := p.machine.vlanOn(parent.Interface, tag)
	if errors.Is(err, unix.ENODEV) {
		var remove netif.Undo
		if remove, err = p.createVLAN(ctx, parent, tag); err != nil {
			return nil, err
		}
		undos = append(undos, remove)
		vlan, err = p.machine.vlanOn(parent.Interface, tag)
	}
	var lower netif.Undo
	if err == nil {
		lower, err = p.machine.up(vlan.Name)
	}
	if err != nil {
		return nil, errors.Join(err, undos.Run())
	}
	undos = append(undos, lower)
	return undos.Run, nil
}

func (p *Port) createVLAN(ctx context.Context, parent netif.Link, tag int) (netif.Undo, error) {
	if p.cfg.Modules != nil {
		if err := p.cfg.Modules.LoadOptional(ctx, kmod.VLAN); err != nil {
			return nil, fmt.Errorf("VLAN %d on %s: %w", tag, parent.Name, err)
		}
	}
	remove, err := p.machine.addVLAN(parent, tag)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil, report.NewFault(report.NoAdapter, fmt.Sprintf("VLAN %d on %s needs the kernel's 8021q module, which is missing", tag, parent.Name),
			"load 8021q, or build the image from a kernel that has it (CONFIG_VLAN_8021Q)")
	}
	return remove, err
}

// OpenVLAN returns another Link on the same Ethernet port, for a config that asks for
// one. It must be closed before l.
func (l *Link) OpenVLAN(ctx context.Context, tag int) (*Link, error) {
	if l.Port.cfg.Restage {
		if err := l.Port.checkConfigured(tag); err != nil {
			return nil, err
		}
	}
	vlan, err := l.Port.openEthernet(ctx, tag)
	if err != nil {
		return nil, err
	}
	// l watches the carrier, which is the same for both.
	vlan.alive, vlan.end = context.WithCancelCause(l.alive)
	vlan.tune(l.Port.machine.ownARP)
	return vlan, nil
}

// SetPriority sets a VLAN's 802.1p priority, unless the interface is a running system's.
func (l *Link) SetPriority(priority int) error {
	state, err := l.Port.machine.linkByIndex(l.Interface.Index)
	if err != nil || !state.Temporary {
		return err
	}
	return l.Port.machine.setPriority(state, priority)
}
