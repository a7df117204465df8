package ibboot

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// This file keeps a node in ibboot while its server only tells it to reboot. That
// is how servers turn away a node that they do not know. In its firmware, such a
// node could be seen by nobody.

// A rebootHold is how long a Loader has been putting a reboot off.
type rebootHold struct {
	since   time.Time // zero until a config asks
	backoff *retry.Backoff
}

// holdReboot waits before the config is followed again. It reports false, at once,
// if the reboot is due.
func (l *Loader) holdReboot(ctx context.Context) (held bool, err error) {
	if l.hold.since.IsZero() {
		l.hold = rebootHold{time.Now(), retry.New(0, 5*time.Second, 30*time.Second)}
	}
	left := l.cfg.RebootDelay - time.Since(l.hold.since)
	if left <= 0 {
		l.hold = rebootHold{}
		return false, nil
	}
	pause := min(l.hold.backoff.Next(), left)
	l.finder.Status.Printf("asking the server again in %.0fs; rebooting in %v if it still says so", pause.Seconds(), left.Round(time.Second))
	return true, retry.Sleep(ctx, pause)
}

func askedToReboot(err error) *report.Fault {
	next := "register this node on the server, and give it an image; servers answer a node that they do not know in this way"
	if located, ok := errors.AsType[*env.Error](err); ok && located.Caught != nil {
		next = "mend the failure that came before the reboot"
	}
	return report.NewFault(report.AskedToReboot, err.Error(), next, "to have such a reboot obeyed at once, set ibboot.reboot-delay=0")
}

// A watchedTerminal notes whether anyone has used it.
type watchedTerminal struct {
	Terminal
	used atomic.Bool
}

func (t *watchedTerminal) ReadKey(ctx context.Context) (byte, error) {
	key, err := t.Terminal.ReadKey(ctx)
	if err == nil && !text.IsLineNoise(key) {
		t.used.Store(true)
	}
	return key, err
}

func (t *watchedTerminal) Shell(ctx context.Context) error {
	err := t.Terminal.Shell(ctx)
	if err == nil {
		t.used.Store(true)
	}
	return err
}
