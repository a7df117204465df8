package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"time"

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

	meter      meter
	partial    *content // what a failed attempt left, for the next to resume
	provenance string   // of the finished file, for the log
}

func (d *download) run(ctx context.Context) (*payload.File, error) {
	name := Redact(d.origin)
	stop := d.meter.report(d.client, name)
	f, err := d.retry(ctx)
	stop()
	if err = errors.Join(err, d.partial.discard()); err != nil {
		return nil, &Error{name, errors.Join(err, f.Close())}
	}
	return f, nil
}

// retry tries each location in turn, and waits when all have failed.
func (d *download) retry(ctx context.Context) (*payload.File, error) {
	locations := d.locations()
	backoff := retry.New(d.client.Seed, d.client.tuned().firstWait, d.client.tuned().longestWait)
	var furthest int64
	var last error
	advanced := time.Now()
	giveUp := func() bool { return d.request.GiveUp != nil && d.request.GiveUp(time.Since(advanced), furthest) }
	for {
		var wait time.Duration
		for _, from := range slices.Clone(locations) {
			f, err := d.attempt(ctx, from)
			if err == nil {
				return f, nil
			}
			if ctx.Err() != nil {
				return nil, interrupted(ctx, last)
			}
			if held := d.meter.held.Load(); held > furthest {
				furthest, advanced = held, time.Now()
				backoff.Reset()
			}
			if errors.Is(err, os.ErrDeadlineExceeded) {
				from.stalls++
			}
			last, wait = err, max(wait, retryAfter(err))
			if !retryable(err) {
				// A mirror may have a file that the boot server lacks. Any other
				// refusal by the boot server ends the download.
				locations = slices.DeleteFunc(locations, func(l *location) bool { return l == from })
				if len(locations) == 0 || !from.isMirror() && !errors.Is(err, ErrNotFound) {
					return nil, err
				}
			}
			if from.isMirror() {
				d.client.logf("mirror %v", &Error{Redact(from.url), err})
			}
		}
		if giveUp() {
			return nil, last
		}
		// Jitter comes on top of Retry-After, which is the same for every node.
		wait += backoff.Next()
		d.announceRetry(last, wait)
		for ; wait > 0; wait -= time.Second {
			if retry.Sleep(ctx, min(wait, time.Second)) != nil {
				return nil, interrupted(ctx, last)
			}
			if wait > time.Second && giveUp() {
				return nil, last
			}
		}
	}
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
	if d.partial.resumable() {
		kept = fmt.Sprintf(", with %s kept", text.Size(d.meter.held.Load()))
	}
	d.client.logf("%v; trying again in %v%s", err, wait.Round(100*time.Millisecond), kept)
}

// attempt gets what is still missing from one location, and verifies the file.
func (d *download) attempt(ctx context.Context, from *location) (*payload.File, error) {
	if from.source == nil {
		return nil, permanentf("the scheme %q is not one of http, https and tftp", from.url.Scheme)
	}
	v := &verifier{download: d, from: from}
	to := &sink{content: d.partial, meter: &d.meter, config: d.request.Config, peek: d.peek, admit: v.admit}
	d.partial = nil
	if err := from.source.fill(ctx, to); err != nil && !errors.Is(err, errPeeked) {
		d.partial = to.content
		return nil, err
	}
	f, err := to.content.finish()
	if err != nil {
		return nil, err
	}
	f.URL = cmp.Or(to.content.url, d.origin)
	if from.isMirror() {
		f.URL = d.origin // so that the relative URLs in a script are mirrored too
	}
	if err := v.verify(ctx, f, to.content); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	d.provenance = v.provenance(f)
	return f, nil
}
