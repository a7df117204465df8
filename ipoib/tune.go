package ipoib

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/netif"
)

// tune sets the mode and then the MTU, whose limit depends on it. A node can
// boot without either, so a refusal only warns.
func (l *Link) tune(was netif.Link, config Config) {
	wasConnected := l.Connected
	if config.Connected != wasConnected {
		if err := l.kernel.setMode(l.Name, config.Connected); err != nil {
			l.logf("%s stays in %s mode: %v", l.Name, modeName(l.Connected), err)
		} else {
			l.Connected = config.Connected
		}
	}
	if config.MTU != 0 {
		if _, err := l.kernel.setMTU(l.Name, config.MTU); err != nil {
			l.logf("%v; going on without it", err)
		} else {
			l.mtu = config.MTU
		}
	}
	if l.Connected != wasConnected || l.mtu != 0 {
		l.undo = append(l.undo, func() error { return l.restore(wasConnected, was.MTU) })
	}
}

// restore puts back a mode, and then the MTU that a change of mode resets.
func (l *Link) restore(connected bool, mtu int) error {
	link, err := l.kernel.get(l.Index)
	if err == nil && l.Connected != connected {
		err = l.kernel.setMode(link.Name, connected)
	}
	if err == nil {
		_, err = l.kernel.setMTU(link.Name, mtu)
	}
	if err != nil && !errors.Is(err, unix.ENODEV) && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("restoring the mode and MTU of %s: %w", l.Name, err)
	}
	return nil
}
