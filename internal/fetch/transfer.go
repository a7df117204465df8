package fetch

import (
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
	"github.com/ibboot/ibboot/internal/trust"
)

// A transfer is one file's download, over as many attempts as it takes.
type transfer struct {
	*Client
	request   Request
	limit     int64 // of the size, if not zero
	peek      int64 // stop after this many bytes, if not zero
	verifying bool

	origin    *url.URL
	digest    []byte
	signature *trust.Signature
	meter     meter

	content *content
	source  *url.URL // the origin or a mirror
	reached *url.URL // where source's redirects led
	secure  bool     // whether every step there was HTTPS
	inOrder bool     // ranges have failed us, so use one connection
	stalls  int
}

func (t *transfer) run(ctx context.Context, u *url.URL) (*payload.File, error) {
	name := Redact(u)
	if err := t.setOrigin(u); err != nil {
		return nil, &Error{name, err}
	}
	start := time.Now()
	stop := t.reportProgress(name)
	f, err := t.persist(ctx)
	stop()
	if err = errors.Join(err, t.discard()); err != nil {
		return nil, &Error{name, errors.Join(err, f.Close())}
	}
	if t.verifying {
		t.logf("%s: %s%s", name, summary(f.Size(), time.Since(start)), t.provenance(f))
	}
	return f, nil
}

// persist tries each source in turn, and waits when all have failed.
func (t *transfer) persist(ctx context.Context) (*payload.File, error) {
	sources := t.sources()
	backoff := retry.New(t.Seed, t.tuned().firstWait, t.tuned().longestWait)
	var furthest int64
	var fault error
	advanced := time.Now()
	giveUp := func() bool { return t.GiveUp != nil && t.GiveUp(time.Since(advanced), furthest) }
	for {
		var wait time.Duration
		for _, source := range slices.Clone(sources) {
			f, err := t.attempt(ctx, source)
			if err == nil {
				return f, nil
			}
			if ctx.Err() != nil {
				return nil, interrupted(ctx, fault)
			}
			if held := t.meter.held.Load(); held > furthest {
				furthest, advanced = held, time.Now()
				backoff.Reset()
			}
			if errors.Is(err, os.ErrDeadlineExceeded) {
				t.stalls++
			}
			fault, wait = err, max(wait, retryAfter(err))
			switch {
			case source == t.origin && !mayPass(err) && (len(sources) == 1 || !errors.Is(err, ErrNotFound)):
				return nil, err
			case !mayPass(err):
				if sources = slices.DeleteFunc(sources, func(s *url.URL) bool { return s == source }); len(sources) == 0 {
					return nil, err
				}
			}
			if source != t.origin {
				t.logf("mirror %v", &Error{Redact(source), err})
			}
		}
		if giveUp() {
			return nil, fault
		}
		// Jitter comes on top of Retry-After, which every node was told alike.
		wait += backoff.Next()
		t.announceRetry(fault, wait)
		for ; wait > 0; wait -= time.Second {
			if retry.Sleep(ctx, min(wait, time.Second)) != nil {
				return nil, interrupted(ctx, fault)
			}
			if wait > time.Second && giveUp() {
				return nil, fault
			}
		}
	}
}

func interrupted(ctx context.Context, fault error) error {
	if fault == nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w, after: %s", context.Cause(ctx), oneLine(fault))
}

func (t *transfer) announceRetry(fault error, wait time.Duration) {
	err := &Error{Redact(t.origin), fault}
	if t.Retrying != nil {
		t.Retrying(err, wait)
		return
	}
	kept := ""
	if t.content != nil && t.content.resumable() {
		kept = fmt.Sprintf(", with %s kept", text.Size(t.meter.held.Load()))
	}
	t.logf("%v; trying again in %v%s", err, wait.Round(100*time.Millisecond), kept)
}

// patience is how long a server may be silent. It grows with each stall, so
// that one which is slow to generate a file gets there in the end.
func (t *transfer) patience() time.Duration { return t.tuned().stall << min(t.stalls, 4) }

// attempt downloads what is still missing from source, and verifies the file.
func (t *transfer) attempt(ctx context.Context, source *url.URL) (*payload.File, error) {
	t.source, t.reached, t.secure, t.signature = source, source, false, nil
	var err error
	switch source.Scheme {
	case "http", "https":
		err = t.getHTTP(ctx)
	case "tftp":
		err = t.getTFTP(ctx)
	case "file":
		err = t.getFile(ctx)
	default:
		err = finalf("the scheme %q is not one of http, https and tftp", source.Scheme)
	}
	if err != nil && !errors.Is(err, errPeeked) {
		return nil, err
	}
	t.secure = t.content.secure
	f, sums, err := t.content.finish()
	t.content = nil
	if err != nil {
		return nil, err
	}
	f.URL = t.reached
	if source != t.origin {
		f.URL = t.origin // what it names is then mirrored in turn
	}
	if err := t.verify(ctx, f, sums); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// begin starts the file from its first byte. The size is -1 if unknown.
func (t *transfer) begin(ctx context.Context, size int64) (err error) {
	if err := t.discard(); err != nil {
		return err
	}
	if t.peek > 0 {
		size = -1
	}
	if t.limit > 0 && size > t.limit {
		return t.overLimit(size, false)
	}
	if t.verifying && t.CheckSize != nil && size >= 0 {
		if err := t.CheckSize(size); err != nil {
			return final{err}
		}
	}
	if t.verifying && t.Trust.Locked() && size > MaxConfig {
		// Learn of a missing signature before the gigabytes, not after.
		if err := t.fetchSignature(ctx); err != nil {
			return err
		}
	}
	hashes, err := t.newHashes()
	if err != nil {
		return err
	}
	t.content, err = newContent(size, hashes, &t.meter)
	return err
}

var errPeeked = errors.New("that is enough")

// Write appends to a file that arrives in order.
func (t *transfer) Write(p []byte) (int, error) {
	size := t.meter.held.Load() + int64(len(p))
	if t.limit > 0 && size > t.limit {
		return 0, t.overLimit(size, true)
	}
	n, err := t.content.Write(p)
	if err == nil && t.peek > 0 && size >= t.peek {
		err = errPeeked
	}
	return n, err
}

func (t *transfer) overLimit(size int64, partial bool) error {
	return &payload.TooLargeError{What: "the file", Size: size, Limit: t.limit, Reason: "a script or config may have", Partial: partial}
}

func (t *transfer) discard() error {
	c := t.content
	if c == nil {
		return nil
	}
	t.content = nil
	return c.discard()
}
