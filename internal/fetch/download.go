package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// A download gets one file, in as many attempts as it takes. It chooses where
// to try next and when; a source moves the bytes, and a verifier checks them.
type download struct {
	client  *Client
	request Request
	origin  *url.URL // the URL that was asked for, without its fragment
	digest  []byte   // the SHA-256 that the URL asks for, if any
	signed  bool     // whether the file needs a signature
	peek    int64    // stop after this many bytes, if not zero

	checkSize func(size int64) error // may be nil

	server      *location // the origin's
	mirrors     []*location
	whyNoMirror string

	meter      meter
	furthest   int64     // the most bytes that an attempt has held
	advanced   time.Time // when that last grew
	mixed      bool      // parts that were joined without proof failed their check
	mismatch   error     // a check that the origin's file failed, before it was asked again
	provenance string    // of the finished file, for the log
}

func (d *download) run(ctx context.Context) (*payload.File, error) {
	name := Redact(d.origin)
	d.server = d.locate(d.origin)
	d.mirrors, d.whyNoMirror = d.locateMirrors()
	locations := append([]*location{d.server}, d.mirrors...)
	d.progressed()
	stop := d.meter.report(d.client, name)
	f, err := d.retry(ctx)
	stop()
	if err != nil && d.mismatch != nil && !failedCheck(err) {
		// The later error must not hide a failed check from a script.
		err = fmt.Errorf("%w; asking again gave: %s", d.mismatch, text.OneLine(err))
	}
	for _, l := range locations {
		err = errors.Join(err, l.partial.discard())
	}
	if err != nil {
		return nil, &Error{name, errors.Join(err, f.Close())}
	}
	return f, nil
}

// retry asks the good mirrors, the origin, and the mirrors that have failed
// before, and then waits and begins again. Only the origin's errors count.
func (d *download) retry(ctx context.Context) (*payload.File, error) {
	backoff := retry.New(d.client.Seed, d.client.tuned().firstWait, d.client.tuned().longestWait)
	var last error
	for {
		furthest := d.furthest
		if f := d.tryMirrors(ctx, false); f != nil {
			return f, nil
		}
		f, err := d.try(ctx, d.server)
		switch {
		case err == nil:
			return f, nil
		case ctx.Err() != nil && d.wasArriving():
			return nil, advise(interrupted(ctx, last), "the file was still arriving; if the time ran out, raise the timeout option")
		case ctx.Err() != nil:
			return nil, interrupted(ctx, last)
		case errors.Is(err, ErrTimedOut) && last != nil && !errs.Has[*SignatureError](err):
			return nil, d.timedOut(last)
		case errors.Is(err, ErrTimedOut) || !retryable(err):
			return nil, err
		}
		last = err
		if d.server.gained == 0 || !d.server.partial.resumable() || errs.Has[slowError](err) {
			if f := d.tryMirrors(ctx, true); f != nil {
				return f, nil
			}
		}
		if errs.Has[unreachable](err) {
			d.pardonMirrors()
		}
		if d.furthest > furthest {
			backoff.Reset()
		}
		// Jitter comes on top of Retry-After, which is the same for every node.
		if err := d.pause(ctx, retryAfter(err)+backoff.Next(), err); err != nil {
			return nil, err
		}
	}
}

// pause waits before the next round. It returns the download's error if it is
// time to give up.
func (d *download) pause(ctx context.Context, wait time.Duration, cause error) error {
	if err := d.giveUp(cause); err != nil {
		return err
	}
	d.announceRetry(cause, wait)
	for wait > 0 {
		step := min(wait, time.Second)
		if d.request.Timeout > 0 {
			step = min(step, d.timeLeft())
		}
		if retry.Sleep(ctx, step) != nil {
			return interrupted(ctx, cause)
		}
		if wait -= step; wait > 0 {
			if err := d.giveUp(cause); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *download) giveUp(cause error) error {
	switch r := d.request; {
	case r.Timeout > 0 && d.timeLeft() <= 0:
		return d.timedOut(cause)
	case r.Timeout == 0 && r.GiveUp != nil && r.GiveUp(time.Since(d.advanced), d.furthest):
		return cause
	}
	return nil
}

// progressed restarts the clocks that Timeout and GiveUp go by.
func (d *download) progressed() {
	d.advanced = time.Now()
	d.meter.touch()
}

// timeLeft returns what remains of the request's Timeout between attempts.
// Bytes that only make up for lost ones are no progress.
func (d *download) timeLeft() time.Duration {
	return d.request.Timeout - max(d.meter.idle(), time.Since(d.advanced))
}

// timedOut returns the error for the end of Timeout. The cause may be nil.
func (d *download) timedOut(cause error) error {
	err := fmt.Errorf("%w of %v", ErrTimedOut, d.request.Timeout)
	if cause == nil {
		return advise(err, "if the server needs longer, raise --timeout in the script; otherwise look in the server's log")
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// wasArriving reports whether the server has sent bytes, and has not stalled since.
func (d *download) wasArriving() bool {
	return d.meter.received.Load() > 0 && d.meter.idle() < d.client.tuned().stall/2
}

func interrupted(ctx context.Context, last error) error {
	if last == nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w, after: %s", context.Cause(ctx), text.OneLine(last))
}

func (d *download) announceRetry(cause error, wait time.Duration) {
	err := &Error{Redact(d.origin), cause}
	if d.client.Retrying != nil {
		d.client.Retrying(err, wait)
		return
	}
	kept := ""
	if part := d.server.partial; part.resumable() {
		kept = fmt.Sprintf(", with %s kept", text.Size(part.held.Load()))
	}
	d.client.logf("%v; trying again in %v%s", err, wait.Round(100*time.Millisecond), kept)
}
