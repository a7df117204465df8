package ibboot

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/sntp"
	"github.com/ibboot/ibboot/internal/trust"
)

// A clock is what certificates are checked by. A node's may well read 1970.
type clock struct {
	log     *log
	seed    retry.Seed
	servers []netip.Addr // from the lease
	pretend bool         // correct it for this process alone
	offset  time.Duration
}

func (c *clock) now() time.Time { return time.Now().Add(c.offset) }

// set asks a time server.
func (c *clock) set(ctx context.Context, server string) error {
	now, err := sntp.Now(ctx, server, c.seed)
	if err != nil {
		return err
	}
	if c.pretend {
		c.offset = time.Until(now)
		c.log.printf("going by the time of %s: %s", server, now.UTC().Format(time.RFC3339))
		return nil
	}
	spec := unix.NsecToTimespec(now.UnixNano())
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &spec); err != nil {
		return fmt.Errorf("setting the clock: %w", err)
	}
	c.log.printf("set the clock from %s to %s", server, now.UTC().Format(time.RFC3339))
	return nil
}

// mend runs check. If that fails on a certificate's dates, it sets the clock and
// runs check again.
func (c *clock) mend(ctx context.Context, check func() error) error {
	err := check()
	if !errs.Has[*trust.DateError](err) {
		return err
	}
	for _, server := range c.servers {
		setErr := c.set(ctx, server.String())
		if setErr == nil {
			return check()
		}
		c.log.warn(setErr)
	}
	return err
}
