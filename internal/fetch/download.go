package fetch

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// A download is what is wanted of one file, and what has been learnt about it.
type download struct {
	client   *Client
	log      report.Logger
	request  Request
	url      *url.URL // that was asked for, without its fragment
	fragment string

	// At most one of these is set, if less than the file is wanted.
	peek   int64           // its first bytes
	sample *assembly.Range // a range, and its version

	freshness    web.Freshness // the least that caches are asked for
	noCopies     bool          // leave the mirrors and the swarm out
	stopOnChange bool          // end with a *RestartError if the file changes
	oneTry       bool
	restage      bool   // as in mode.Mode
	keeper       Keeper // nil unless files are kept from run to run
	keeps        bool   // this run adds to them

	file        *assembly.File
	server      *location
	mirrors     []*location
	whyNoMirror string
	checks
}

func (c *Client) newDownload(u *url.URL, r Request) *download {
	bare := *u
	bare.Scheme, bare.Fragment, bare.RawFragment = strings.ToLower(u.Scheme), "", ""
	d := &download{client: c, log: c.Logger(), request: r, url: &bare, fragment: u.Fragment}
	d.server = &location{download: d, role: bootServer, name: "the boot server", url: d.url}
	return d
}

// get returns the whole file, verified.
func (d *download) get(ctx context.Context) (_ *payload.File, err error) {
	if d.digest, err = digestIn(d.fragment); err != nil {
		named := *d.url
		named.Fragment = d.fragment // which may be the end of a password
		return nil, &Error{Redact(&named), err}
	}
	d.signed = d.client.Trust.Locked() && (d.request.Method != http.MethodHead || !isHTTP(d.url))
	f, err := d.reuse(ctx)
	if f != nil || err != nil {
		return f, err
	}
	if !d.noCopies {
		d.mirrors, d.whyNoMirror = d.findMirrors()
	}
	if f, err = d.fetch(ctx); err != nil || !d.keeps || !d.mayBeKept() {
		return f, err
	}
	return d.keep(ctx, f)
}

func (d *download) fetch(ctx context.Context) (*payload.File, error) {
	start := time.Now()
	f, err := d.run(ctx)
	if err == nil && d.digest == nil && d.signature == nil {
		f, err = d.settleDoubts(ctx, f)
	}
	if err == nil {
		d.log.Printf("%s: %s%s", Redact(d.url), summary(f.Size(), time.Since(start)), d.provenance(f))
	}
	return f, err
}

// read returns the bytes of a small download, which needs no signature.
func (d *download) read(ctx context.Context) ([]byte, error) {
	f, err := d.run(ctx)
	if err != nil {
		return nil, err
	}
	return readAll(f)
}

// run has the scheduler get the file. Every failure is an *Error.
func (d *download) run(ctx context.Context) (*payload.File, error) {
	cfg := assembly.Config{Admit: d.admit, Grow: d.grow, StopAfter: d.peek}
	if d.keeps && d.mayBeKept() {
		cfg.NewDraft = d.keeper.NewDraft
	}
	d.file = assembly.New(cfg)
	stop := d.reportProgress()
	f, err := newScheduler(ctx, d).run(ctx)
	stop()
	if err != nil && d.mismatch != nil && !failedCheck(err) {
		// The later error must not hide a failed check from a script.
		err = fmt.Errorf("%w; asking again gave: %s", d.mismatch, text.OneLine(err))
	}
	if d.origins = d.file.Origins(); err == nil {
		return f, nil
	}
	return nil, &Error{Redact(d.url), errors.Join(err, d.file.Discard())}
}

// partial reports whether less than the file is wanted. Nothing checks that.
func (d *download) partial() bool { return d.peek > 0 || d.sample != nil }

// admit checks what can be checked before the download, and returns the hashes
// to compute during it.
func (d *download) admit(ctx context.Context, from *assembly.Origin) (sums assembly.Hashes, err error) {
	if d.partial() {
		return sums, nil
	}
	size := from.Version.Size
	if err := d.checkConfigSize(size, false); err != nil {
		return sums, err
	}
	if check := d.client.CheckSize; check != nil && size >= 0 {
		if err := check(size + d.request.Beside); err != nil {
			if d.request.Beside > 0 {
				err = fmt.Errorf("it has %s, and with the other files, %w", text.Size(size), err)
			}
			return sums, retry.Permanent(err)
		}
	}
	d.explainNoMirror(size)
	if d.signature = nil; d.signed && size > MaxConfig {
		// Learn of a missing signature before the gigabytes, not after.
		if err := d.fetchSignature(ctx, from); err != nil {
			return sums, err
		}
	}
	if d.digest != nil || d.request.SHA256 {
		sums.SHA256 = sha256.New()
	}
	if d.signed {
		sums.Signature, err = trust.NewHash()
	}
	return sums, err
}

func (d *download) grow(size int64) error { return d.checkConfigSize(size, true) }

func (d *download) checkConfigSize(size int64, partial bool) error {
	if !d.request.Config || d.partial() || size <= MaxConfig {
		return nil
	}
	return &payload.TooLargeError{What: "the file", Size: size, Limit: MaxConfig, Reason: "a script or config may have", Partial: partial}
}

// canResume reports whether a source could go on from what has arrived. Parts
// are joined only if one server's validator proves that they belong together,
// or if the whole will be verified.
func (d *download) canResume(l *location) bool {
	first, have := d.file.First(), d.file.Progress()
	if l.role == peers {
		l = d.server // the swarm goes on from the boot server's part, and proves its own
	}
	if first == nil || have.Held == 0 || have.Size <= 0 || first.Kind == assembly.Once || !isHTTP(l.url) {
		return false
	}
	return first.Source == l.name && first.Version.Strength == assembly.Strong || d.verified(have.Size)
}

// serverCanResume reports whether the boot server has begun the file, and could go on with it.
func (d *download) serverCanResume() bool {
	first := d.file.First()
	return first != nil && d.server.gave(first) && d.canResume(d.server)
}
