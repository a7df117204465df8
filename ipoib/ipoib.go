// Package ipoib turns an active InfiniBand port into a usable network interface.
// The kernel's ib_ipoib is the data path. This package picks or creates the
// interface for a partition, sets its mode and MTU, waits for carrier, and can
// take all of that back.
package ipoib

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/smc"
)

var (
	// ErrNoInterface means that the kernel made no IPoIB interface for the port.
	ErrNoInterface = errors.New("the port has no IPoIB interface (is ib_ipoib loaded?)")
	// ErrNoGUID means that the port's GUID is zero, so that it has no identity.
	ErrNoGUID = errors.New("the port has no GUID: the host must assign one to this virtual function")
)

// A PKeyError means that the port is not in the partition, or not yet: a subnet
// manager can fill the table at any time, so Open is worth trying again with
// fresh facts. [smc.Info.Partition] tells beforehand.
type PKeyError struct {
	Want  smc.PKey   // zero for the key at index 0
	Table []smc.PKey // without its empty slots
}

func (e *PKeyError) Error() string {
	if e.Want == 0 {
		return fmt.Sprintf("index 0 of the port's partition table is empty; the table holds %v", e.Table)
	}
	return fmt.Sprintf("partition %v is not in the port's table, which holds %v", e.Want, e.Table)
}

// Config says what interface is wanted. The zero Config gives the partition at
// index 0, in datagram mode, at the MTU of its broadcast group.
type Config struct {
	PKey      smc.PKey // with or without the membership bit
	Connected bool     // try connected mode; a refusal only warns
	MTU       int      // a refusal only warns

	// NoIPv6 turns IPv6 off on each interface that Open raises. Otherwise each
	// one has the subnet manager create a multicast group, of which a subnet
	// has only 16,383.
	NoIPv6 bool

	// Group, if set, is the port's [smc.Client.Group]. On mlx5 a child cannot
	// receive more than its parent's MTU, which is known only once the parent has
	// joined its group. Until then the child goes by Group, or else keeps to 2044.
	Group func(context.Context, smc.PKey) (smc.Group, error)

	// Preserve leaves the mode and MTU alone if the interface is already up or
	// has an address, as on a running system.
	Preserve bool

	Logf func(format string, args ...any) // for warnings, a line a call; may be nil
}

// A Link is an IPoIB interface that is up.
type Link struct {
	Name      string           // at the time of Open
	Index     int              // which a rename does not change
	Addr      net.HardwareAddr // flags, queue pair, subnet prefix and port GUID
	PKey      smc.PKey         // as in the port's table, so Full tells the membership
	Connected bool             // the mode in force

	kernel kernel
	logf   func(format string, args ...any)
	mtu    int // the configured MTU if the kernel accepted it; WaitCarrier checks that it held
	check  sync.Once
	undo   netif.Undos

	parent     int // the interface whose buffers limit the MTU, or 0
	group      func(context.Context, smc.PKey) (smc.Group, error)
	fitting    sync.Mutex
	parentsMTU int // the parent's MTU once it has joined its group; 0 until looked up
	maxMTU     atomic.Int32
}

// Open raises the interface of a partition on a port. The partition at index 0
// uses the port's own interface. Any other uses a child, which is created unless
// there is one already. Open waits up to ten seconds for the port's interface
// to appear, and does not wait for carrier. If it fails, nothing is left changed.
func Open(ctx context.Context, port smc.Info, config Config) (*Link, error) {
	return linux.open(ctx, port, config)
}

func (k kernel) open(ctx context.Context, port smc.Info, config Config) (*Link, error) {
	key, ok := port.Partition(config.PKey)
	switch {
	case port.LinkLayer != smc.InfiniBand:
		return nil, fmt.Errorf("there is no IPoIB on link layer %s", port.LinkLayer)
	case port.GUID == 0:
		return nil, ErrNoGUID
	case !ok:
		return nil, &PKeyError{config.PKey, port.PKeys}
	}
	family, err := k.waitForFamily(ctx, port.GUID)
	if err != nil {
		return nil, err
	}
	l := &Link{PKey: key, kernel: k, logf: config.Logf, group: config.Group}
	if l.logf == nil {
		l.logf = func(string, ...any) {}
	}
	if err := l.setUp(port, family, config); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// waitForFamily waits for the port's interfaces, which ib_ipoib creates some time
// after the port appears.
func (k kernel) waitForFamily(ctx context.Context, guid smc.GUID) ([]netif.Link, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 10*time.Second, ErrNoInterface)
	defer cancel()
	backoff := retry.New(retry.Seed(guid), 10*time.Millisecond, 250*time.Millisecond)
	for {
		if family, err := k.family(guid); err != nil || family != nil {
			return family, err
		}
		if err := backoff.Wait(ctx); err != nil {
			return nil, fmt.Errorf("waiting for an interface with GUID %v: %w", guid, err)
		}
	}
}

func (l *Link) setUp(port smc.Info, family []netif.Link, config Config) (err error) {
	parent := family[0]
	link := parent
	if !l.PKey.Matches(port.DefaultPKey) {
		if link, err = l.child(parent, family[1:]); err != nil {
			return err
		}
	}
	l.Name, l.Index, l.Addr, l.Connected = link.Name, link.Index, link.Addr, link.Connected

	inUse := false
	if config.Preserve {
		addrs, err := l.kernel.addrs(l.Name)
		if err != nil {
			return err
		}
		inUse = link.Up || len(addrs) > 0
	}
	if !inUse {
		l.tune(link, config)
		if link.Index != parent.Index && sharesBuffers(port, parent) {
			l.parent = parent.Index
		}
	} else if config.Connected && !l.Connected || config.MTU != 0 && config.MTU != link.MTU {
		l.logf("%s is already configured, and keeps %s mode and MTU %d", l.Name, modeName(l.Connected), link.MTU)
	}
	if config.NoIPv6 {
		l.disableIPv6(parent)
		if link.Index != parent.Index {
			l.disableIPv6(link)
		}
	}
	return l.raise(family)
}

// disableIPv6 leaves an interface that is already up alone, as it may be in use.
func (l *Link) disableIPv6(link netif.Link) {
	if link.Up {
		return
	}
	if err := l.record(l.kernel.setIPv6(link.Name, false)); err != nil {
		l.logf("%v; going on with it", err)
	}
}

// record keeps the undo of a step that succeeded, and returns the step's error.
func (l *Link) record(undo netif.Undo, err error) error {
	if err == nil {
		l.undo = append(l.undo, undo)
	}
	return err
}

// child returns the child for l's partition, and creates it if there is none.
func (l *Link) child(parent netif.Link, children []netif.Link) (netif.Link, error) {
	for _, child := range children {
		if l.PKey.Matches(smc.PKey(child.PKey)) {
			return child, nil
		}
	}
	child, undo, err := l.kernel.addChild(parent, uint16(l.PKey))
	return child, l.record(undo, err)
}

// raise raises l's interface, and its parent, through which a child receives on
// mlx5. The kernel raises and lowers all children with their parent.
func (l *Link) raise(family []netif.Link) error {
	parent := family[0]
	childInUse := slices.ContainsFunc(family[1:], func(child netif.Link) bool { return child.Up })
	switch {
	case parent.Up:
	case !childInUse:
		if err := l.record(l.kernel.up(parent.Name)); err != nil {
			return err
		}
	case l.Name == parent.Name:
		// Lowering the parent would cut that child off, so it stays up.
		_, err := l.kernel.up(parent.Name)
		return err
	}
	return l.record(l.kernel.up(l.Name))
}

// WaitCarrier returns once the interface has joined its broadcast group. That
// takes an Active port, the key, and a group that the port can keep up with;
// [smc.Client.Group] tells which is missing. The kernel tries again at intervals
// of up to 16 seconds.
//
// WaitCarrier also lowers the MTU to [Link.MaxMTU]. Call it again after carrier
// is lost, or now and then, since that limit can drop later.
func (l *Link) WaitCarrier(ctx context.Context) error {
	link, err := l.kernel.get(l.Index)
	if err != nil {
		return err
	}
	if err := l.kernel.waitCarrier(ctx, link.Name); err != nil {
		return err
	}
	if link, err = l.kernel.get(l.Index); err != nil { // the join has set the MTU
		return err
	}
	l.check.Do(func() {
		if link.MTU < l.mtu {
			l.logf("%s has MTU %d, not %d: its broadcast group allows no more", l.Name, link.MTU, l.mtu)
		}
	})
	return l.fitParent(ctx, link)
}

// Close takes back what Open changed, and nothing else: an interface that was
// already there stays, and one that was already up stays up. A second Close
// does nothing.
func (l *Link) Close() error { return l.undo.Run() }
