package fetch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/text"
)

// This file words what the scheduler does.

// reportProgress logs a line now and then until stop is called. The lines grow
// rarer, since a serial console is slow and its log is read later.
func (d *download) reportProgress() (stop func()) {
	done := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		first := d.limits().FirstReport
		var before int64
		for interval := first; ; interval = min(interval*3/2, 10*first) {
			select {
			case <-done:
				return
			case <-time.After(interval):
			}
			have := d.file.Progress()
			if have.Held > before {
				d.log.Printf("%s: %s", Redact(d.url), progress(have.Held, have.Size, float64(have.Held-before)/interval.Seconds()))
			}
			before = have.Held
		}
	})
	return func() {
		close(done)
		reporter.Wait()
	}
}

func progress(held, size int64, rate float64) string {
	if size < held {
		return fmt.Sprintf("%s so far, %s", text.Size(held), perSecond(rate))
	}
	left := time.Duration(min(float64(size-held)/rate+1, 1e9)) * time.Second
	return fmt.Sprintf("%d%% of %s, %s, %v left", held*100/size, text.Size(size), perSecond(rate), left)
}

func summary(size int64, took time.Duration) string {
	if size <= MaxConfig {
		return text.Size(size)
	}
	return fmt.Sprintf("%s in %.2fs, %s", text.Size(size), took.Seconds(), perSecond(float64(size)/took.Seconds()))
}

func perSecond(rate float64) string { return text.Size(int64(rate)) + "/s" }

// kept says what the boot server can go on from.
func (d *download) kept() string {
	if !d.canResume(d.server) {
		return ""
	}
	return fmt.Sprintf(", with %s kept", text.Size(d.file.Progress().Held))
}

func (d *download) announceRetry(cause error, wait time.Duration) {
	err := &Error{Redact(d.url), cause}
	if d.client.Retrying != nil {
		d.client.Retrying(err, wait)
		return
	}
	d.log.Printf("%v; trying again in %v%s", err, wait.Round(100*time.Millisecond), d.kept())
}

func (d *download) logAskingAgain(l *location, why error) {
	if l.role == peers {
		l = d.server
	}
	d.log.Printf("%s: %s; asking again", Redact(l.url), text.OneLine(why))
}

func (d *download) logLeavingServer(slow outpaced, to *location) {
	next := "the swarm at " + d.swarmServer()
	if to.role == mirror {
		next = "mirror " + to.url.Host
	}
	d.log.Printf("%s: the server sends only %s; asking %s", Redact(d.url), perSecond(slow.rate), next)
}

func (d *download) swarmServer() string {
	if d.client.Swarm == nil {
		return ""
	}
	return d.client.Swarm.server
}

func (d *download) logSetAside(l *location, why error, demoted bool) {
	stall, silent := why.(web.StallError) //nolint:errorlint // one that is wrapped is the boot server's, over a sample
	switch {
	case l.role == mirror && demoted:
		d.log.Printf("mirror %v; the boot server now comes before it", &Error{Redact(l.url), why})
	case l.role == mirror:
		d.log.Printf("mirror %v", &Error{Redact(l.url), why})
	case errors.Is(why, swarm.ErrNoProof):
		d.warnNotShared(fmt.Errorf("%w; compress it, or pin it with #sha256=", swarm.ErrNoProof))
	case errs.Has[badFile](why):
		d.log.Printf("%s: %s, but it came from the swarm, which is now left out; asking again", Redact(d.url), text.OneLine(why))
	case silent:
		d.log.Printf("%s: swarm: nothing has arrived for %v; going on by HTTP%s", Redact(d.url), time.Duration(stall), d.kept())
	default:
		d.log.Printf("%s: swarm: %s; going on by HTTP%s", Redact(d.url), text.OneLine(why), d.kept())
	}
}

func (d *download) warnNotShared(why error) {
	d.log.Warnf("%s cannot come from the swarm: %s", Redact(d.url), text.OneLine(why))
}

// timedOut returns the error for the end of a request's Timeout. The cause may be nil.
func timedOut(timeout time.Duration, cause error) error {
	err := fmt.Errorf("%w of %v", ErrTimedOut, timeout)
	if cause == nil {
		return advise(err, "if the server needs longer, raise --timeout in the script; otherwise look in the server's log")
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// interrupted returns the error of a download whose context has ended. The last
// failure before that may be nil.
func (d *download) interrupted(ctx context.Context, last error, inAttempt bool) error {
	err := context.Cause(ctx)
	if last != nil {
		err = fmt.Errorf("%w, after: %s", err, text.OneLine(last))
	}
	if have := d.file.Progress(); inAttempt && have.Received > 0 && time.Since(have.Arrived) < d.limits().Stall/2 {
		return advise(err, "the file was still arriving; if the time ran out, raise the timeout option")
	}
	return err
}
