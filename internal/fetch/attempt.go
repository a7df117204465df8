package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// try asks one location, and at once asks again if that may help.
func (d *download) try(ctx context.Context, from *location) (*payload.File, error) {
	for {
		f, err := d.attempt(ctx, from)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			from.stalls++
		}
		if !errs.Has[again](err) || ctx.Err() != nil {
			return f, err
		}
		d.client.logf("%s: %s; asking again", Redact(from.url), text.OneLine(err))
		d.progressed()
	}
}

// attempt gets what is still missing from one location, and verifies the file.
func (d *download) attempt(ctx context.Context, from *location) (*payload.File, error) {
	if from.source == nil {
		return nil, advise(permanentf("the scheme %q is not one of http, https and tftp", from.url.Scheme),
			"serve the file by HTTP, HTTPS or TFTP, and change its URL in the script or on the DHCP server")
	}
	v := &verifier{download: d, from: from}
	c, err := d.fill(ctx, from, v)
	if errs.Has[*StatusError](err) && !retryable(err) && from.bypassCache() {
		return nil, again{fmt.Errorf("%w, perhaps from a cache", err)}
	}
	if err != nil {
		return nil, err
	}
	f, err := c.finish()
	if err != nil {
		return nil, err
	}
	f.URL = cmp.Or(c.url, d.origin)
	if from.isMirror() {
		f.URL = d.origin // so that the relative URLs in a script are mirrored too
	}
	if err = d.checkFresh(f, from); err == nil {
		err = v.verify(ctx, f, c)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	d.warnOfDoubts(f, c)
	d.explainNoMirror(f.Size())
	d.provenance = v.provenance(f, c)
	return f, nil
}

// fill runs the location's source. After a failure, the location keeps what has
// arrived, so that no other location can undo its progress.
func (d *download) fill(ctx context.Context, from *location, v *verifier) (*content, error) {
	d.adoptPart(from)
	to := &sink{content: from.partial, meter: &d.meter, config: d.request.Config, peek: d.peek, admit: v.admit, vouches: d.vouches}
	from.partial = nil
	d.meter.follow(to.content)
	before := d.meter.held.Load()

	to.boot = ctx
	ctx, stop := d.watch(ctx, from)
	err := from.source.fill(ctx, to)
	if cause := context.Cause(ctx); err != nil && cause != nil && retryable(err) && !errs.Has[*SignatureError](err) {
		err = cause
	}
	stop()
	if err == nil || errors.Is(err, errPeeked) {
		return to.content, nil
	}
	held := d.meter.held.Load()
	if from.gained = max(held-before, 0); held > d.furthest {
		d.furthest, d.advanced = held, d.meter.lastMoved()
		if d.request.Timeout == 0 {
			d.progressed()
		}
	}
	if !to.content.resumable() {
		return nil, errors.Join(err, to.discard())
	}
	from.partial = to.content
	return nil, err
}

// watch returns a context that ends at the request's Timeout, or when from is
// too slow and there is another location to try.
func (d *download) watch(ctx context.Context, from *location) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watchers sync.WaitGroup
	if timeout := d.request.Timeout; timeout > 0 {
		watchers.Go(func() {
			for d.meter.idle() < timeout {
				if retry.Sleep(ctx, timeout-d.meter.idle()) != nil {
					return
				}
			}
			cancel(d.timedOut(nil))
		})
	}
	if from.isMirror() || len(d.mirrors) > 0 && from.timesLeft == 0 {
		watchers.Go(func() {
			if err := d.watchPace(ctx, from); err != nil {
				if slow, ok := errors.AsType[slowError](err); ok {
					from.slowRate = float64(slow)
					from.timesLeft++
				}
				cancel(err)
			}
		})
	}
	return ctx, func() {
		cancel(nil)
		watchers.Wait()
	}
}

// warnOfDoubts says what casts doubt on a file that nothing vouches for. Such a
// file is not refused, since iPXE takes it: scripts report to servers that
// answer 201 or 204, and simple generators give no length.
func (d *download) warnOfDoubts(f *payload.File, c *content) {
	if d.peek > 0 || d.digest != nil || d.signed && !f.ScriptOnly {
		return
	}
	if c.oddStatus != nil {
		d.client.logf("warning: %s: %v, and not 200, so this may be a note in place of the file", Redact(d.origin), c.oddStatus)
	}
	if c.unframed {
		d.client.logf("warning: %s: the server gives no length, so the file may have been cut short; only #sha256= would show that it is whole", Redact(d.origin))
	}
}
