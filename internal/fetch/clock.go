package fetch

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/sntp"
	"github.com/ibboot/ibboot/internal/fetch/trust"
)

// now is the time that certificates are checked by.
func (d *Downloader) now() time.Time { return time.Now().Add(d.clockOffset) }

// SetClock sets the clock from a time server. A trial corrects only its own.
func (d *Downloader) SetClock(ctx context.Context, server string) error {
	now, err := sntp.Now(ctx, d.Client().Dial, server, d.cfg.Seed)
	if err != nil {
		return err
	}
	if d.cfg.InService {
		d.clockOffset = time.Until(now)
		d.cfg.Status.Printf("going by the time of %s: %s", server, now.UTC().Format(time.RFC3339))
		return nil
	}
	spec := unix.NsecToTimespec(now.UnixNano())
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &spec); err != nil {
		return fmt.Errorf("setting the clock: %w", err)
	}
	d.cfg.Status.Printf("set the clock from %s to %s", server, now.UTC().Format(time.RFC3339))
	return nil
}

// retryAfterClockSet runs check. A node's clock may well read 1970, so if check
// fails on a certificate's dates, this sets the clock and runs it again.
func (d *Downloader) retryAfterClockSet(ctx context.Context, check func() error) error {
	err := check()
	if !errs.Has[*trust.DateError](err) {
		return err
	}
	for _, server := range d.cfg.Route().NTP {
		setErr := d.SetClock(ctx, server.String())
		if setErr == nil {
			return check()
		}
		d.cfg.Status.Warn(setErr)
	}
	return err
}
