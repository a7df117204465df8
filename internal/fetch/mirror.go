package fetch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// restFactor keeps a failed mirror from taking more than a tenth of the time
// that a node spends waiting for the boot server.
const restFactor = 10

// locateMirrors lists the mirrors that may hold the file, in this node's order.
// If the file cannot use them, it says why not.
func (d *download) locateMirrors() (mirrors []*location, whyNot string) {
	c, u := d.client, d.origin
	switch {
	case len(c.Mirrors) == 0 || d.namesScript() || u.Scheme == "file":
		return nil, ""
	case !slices.ContainsFunc(c.BootServers, func(host string) bool { return strings.EqualFold(host, u.Hostname()) }):
		return nil, "its host is neither DHCP's boot server nor the boot file's"
	case d.request.posts():
		return nil, "it is the answer to a form"
	case u.RawQuery != "":
		return nil, "its URL has a query"
	}
	for _, i := range shuffled(c.Seed, len(c.Mirrors)) {
		m := *c.Mirrors[i]
		if u.Scheme == "https" && m.Scheme != "https" && !d.verified() {
			continue
		}
		m.RawPath = strings.TrimRight(m.EscapedPath(), "/") + "/" + strings.TrimLeft(u.EscapedPath(), "/")
		m.Path = strings.TrimRight(m.Path, "/") + "/" + strings.TrimLeft(u.Path, "/")
		mirror := d.locate(&m)
		mirror.base = c.Mirrors[i].String()
		mirrors = append(mirrors, mirror)
	}
	if len(mirrors) == 0 {
		return nil, "its URL asks for HTTPS, no mirror has that, and no digest or signature stands in for it"
	}
	return mirrors, ""
}

// shuffled returns the node's own order of n mirrors. It is the same for every
// file and every boot, and a dead mirror's nodes spread over all the others.
func shuffled(seed retry.Seed, n int) []int {
	return rand.New(rand.NewPCG(uint64(seed), 0)).Perm(n)
}

// explainNoMirror says once why a large file burdens the boot server.
func (d *download) explainNoMirror(size int64) {
	if d.whyNoMirror != "" && size > MaxConfig {
		d.client.logf("warning: %s cannot come from a mirror: %s", Redact(d.origin), d.whyNoMirror)
		d.whyNoMirror = ""
	}
}

// tryMirrors asks the mirrors that have failed before, or else those that have
// not. It returns nil if none gives the file: their errors are only logged.
func (d *download) tryMirrors(ctx context.Context, failedBefore bool) *payload.File {
	for _, m := range d.mirrors {
		known := d.client.recall(m.base)
		resting := time.Now().Before(known.notBefore) && (d.server.slowRate == 0 || known.rate <= d.server.slowRate)
		if m.refused || known.failed != failedBefore || resting || ctx.Err() != nil {
			continue
		}
		f, err := d.tryMirror(ctx, m)
		if err == nil {
			return f
		}
		if errors.Is(err, errMirroredScript) {
			d.mirrors = nil
			break
		}
		if !failedBefore {
			d.progressed() // the boot server still gets all of its time
		}
	}
	return nil
}

// tryMirror asks one mirror, and remembers a failure for the rest of the boot.
func (d *download) tryMirror(ctx context.Context, m *location) (*payload.File, error) {
	const resumptions = 3
	start := time.Now()
	f, err := d.try(ctx, m)
	for i := 0; i < resumptions && errors.Is(err, errCut) && m.partial.resumable() && m.gained > d.client.tuned().threshold/16; i++ {
		f, err = d.try(ctx, m)
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, errMirroredScript) {
		return f, err
	}
	m.refused, m.unreached = !retryable(err), errs.Has[unreachable](err) || errs.Has[stallError](err)
	then := ""
	if !errors.Is(err, ErrNotFound) && !errs.Has[*payload.TooLargeError](err) {
		slow, _ := errors.AsType[slowError](err)
		stall := d.client.tuned().stall
		rest := max(retryAfter(err), stall, restFactor*min(time.Since(start), stall))
		d.client.learn(m.base, func(known *lessons) {
			if !known.failed {
				then = "; the boot server now comes before it"
			}
			known.failed, known.rate, known.notBefore = true, float64(slow), time.Now().Add(rest)
		})
	}
	d.client.logf("mirror %v%s", &Error{Redact(m.url), errors.Join(err, d.keepBestPart())}, then)
	return nil, err
}

// keepBestPart bounds the memory that unfinished files take: the boot server
// keeps its part, and of the mirrors only the one that has got furthest.
func (d *download) keepBestPart() (err error) {
	best := d.bestMirror()
	for _, m := range d.mirrors {
		if m != best {
			err = errors.Join(err, m.partial.discard())
			m.partial = nil
		}
	}
	return err
}

// bestMirror returns the mirror that has left the most to resume, or nil.
func (d *download) bestMirror() (best *location) {
	for _, m := range d.mirrors {
		if m.partial.resumable() && (best == nil || m.partial.held.Load() > best.partial.held.Load()) {
			best = m
		}
	}
	return best
}

// adoptPart lets to go on from a failed mirror's part, if a digest or a
// signature will vouch for the whole.
func (d *download) adoptPart(to *location) {
	if from := d.bestMirror(); from != nil && to.partial == nil && from.partial.vouched && !d.mixed && to.url.Scheme != "tftp" {
		to.partial, from.partial = from.partial, nil
		to.partial.adopted = true
	}
}

// pardonMirrors is for when the boot server is out of reach too. The fault is
// then the network's, and its nodes must not all leave their mirrors for it.
func (d *download) pardonMirrors() {
	for _, m := range d.mirrors {
		if m.unreached {
			d.client.learn(m.base, func(known *lessons) { known.failed, known.notBefore = false, time.Time{} })
		}
	}
}

// A slowError is a server's rate in bytes a second, when another may do better.
type slowError float64

func (e slowError) Error() string {
	return fmt.Sprintf("the server sends only %s/s", text.Size(int64(e)))
}

// watchPace returns an error when it is better to leave from for another
// location, or nil when ctx ends. The origin is left only for a mirror that was
// faster, and a mirror gets twice as long each time, so one of them finishes.
func (d *download) watchPace(ctx context.Context, from *location) error {
	tuned := d.client.tuned()
	window := tuned.stall / 2 << min(from.timesLeft, 10)
	if d.request.Timeout > 0 && from.isMirror() {
		window = min(window, d.request.Timeout/2)
	}
	for before := d.meter.received.Load(); retry.Sleep(ctx, window) == nil; {
		received, held, size := d.meter.received.Load(), d.meter.held.Load(), d.meter.size.Load()
		gain := received - before
		before = received
		rate := float64(gain) / window.Seconds()
		switch {
		case gain == 0 && from.isMirror():
			return stallError(window)
		case gain == 0 || rate >= tuned.slowRate || size >= 0 && size-held <= gain:
		case from.isMirror() && (d.server.slowRate == 0 || rate < d.server.slowRate),
			!from.isMirror() && size > 0 && d.mirrorBeats(float64(size-held)/rate, size):
			return slowError(rate)
		}
	}
	return nil
}

// mirrorBeats reports whether a mirror that was found slow would still bring a
// file in half of the given seconds.
func (d *download) mirrorBeats(seconds float64, size int64) bool {
	return slices.ContainsFunc(d.mirrors, func(m *location) bool {
		return !m.refused && d.client.recall(m.base).rate*seconds/2 > float64(size)
	})
}
