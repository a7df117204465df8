package fetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/provisioner"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// What is booted must be files that were on the server together, each whole. So
// before the load, the server is asked about each file again. If none has changed
// since it was fetched, all were there when the last one arrived.

// A RestartError means that the config must be followed again from its start.
// No script may catch it.
type RestartError struct{ Err error }

func (e *RestartError) Error() string { return e.Err.Error() }

// Advice implements report.Advisor.
func (e *RestartError) Advice() (string, []string) {
	return report.FetchFailed, []string{
		"wait until the file is written; to replace a file, write it under another name and rename it",
		"if the server makes the file anew for each request, have it send Cache-Control: no-store",
	}
}

// A snapshot is the files that one run of a config has fetched.
type snapshot struct {
	files     []fetched // in the order of their downloads
	hasFiles  bool      // including those that cannot be asked about
	hasCopies bool      // a mirror or the swarm gave a file that is not pinned
}

type fetched struct {
	url     *url.URL
	request Request
	fileState
	// steady means that two downloads gave the same bytes although the date has
	// changed, as with servers that disagree. The date then counts for nothing.
	steady bool
}

func (f fetched) isAt(u *url.URL) bool {
	return f.url.String() == strings.TrimSuffix(u.String(), "#"+u.EscapedFragment())
}

// restarts is what outlasts the runs of a config.
type restarts struct {
	count    int
	since    time.Time
	backoff  *retry.Backoff
	noCopies bool
	changed  map[string][]byte // the URLs that were seen to, and their latest digest
}

// record adds a finished download to the snapshot.
func (d *Downloader) record(done *download, f *payload.File) (err error) {
	key, origin := done.url.String(), done.origins[0]
	d.snapshot.hasFiles = true
	if done.digest != nil {
		return nil
	}
	if done.mirrorOf(origin) != nil || done.fromSwarm() {
		d.snapshot.hasCopies = true
	}
	if done.mirrorOf(origin) != nil {
		origin = done.confirmed
	}
	d.Forget(done.url)
	if origin == nil || !mayAskAgain(done.url, origin, f.Kind()) {
		return nil
	}
	file := fetched{url: done.url, request: done.request}
	if last, changed := d.restarts.changed[key]; changed {
		if d.restarts.changed[key], err = f.SHA256(); err != nil {
			return err
		}
		file.steady = bytes.Equal(last, d.restarts.changed[key])
	}
	file.fileState, err = stateOf(done.url, f, origin)
	d.snapshot.files = append(d.snapshot.files, file)
	return err
}

// Forget takes files that will not be booted out of the snapshot.
func (d *Downloader) Forget(urls ...*url.URL) {
	for _, u := range urls {
		d.snapshot.files = slices.DeleteFunc(d.snapshot.files, func(old fetched) bool { return old.isAt(u) })
	}
}

// mayAskAgain reports whether a file is one that lies on its server, so that a
// second request has no effect there.
func mayAskAgain(u *url.URL, origin *assembly.Origin, kind sniff.Kind) bool {
	v := origin.Version
	switch {
	case origin.Kind != assembly.Stored || kind.IsLoader(): // a loader is only read
		return false
	case kind.IsText() && kind != sniff.Empty && v.ETag == "" && (v.Modified == "" || v.Strength == assembly.Young):
		return false // a TFTP server may generate it, and so may one that dates it now
	}
	return mayAskTwice(u)
}

func mayAskTwice(u *url.URL) bool { return provisioner.IsNodeURL(u) || !holdsToken(u) }

// holdsToken reports whether u may be good for only one request.
func holdsToken(u *url.URL) bool {
	looksDrawn := func(path string) bool { return text.HideURL(path) != path }
	for name, values := range u.Query() {
		named := slices.ContainsFunc([]string{"token", "sig", "nonce", "ticket", "once", "otp"}, func(word string) bool {
			return strings.Contains(strings.ToLower(name), word)
		})
		if named || looksDrawn("/"+name+"/"+url.PathEscape(values[0])) {
			return true
		}
	}
	return looksDrawn(u.Path)
}

// CheckSnapshot returns a *RestartError if a file has changed since it was
// fetched. It asks in the order of the downloads, since Warewulf takes its last
// request for the stage that a node has reached.
func (d *Downloader) CheckSnapshot(ctx context.Context) error {
	status := d.cfg.Status
	status.Enter(report.Files)
	defer status.Enter(report.Script)
	for _, f := range d.snapshot.files {
		// A date cannot show a write within the same second.
		if wait := time.Until(f.origin.Time.Add(timing.Settle)); wait > 0 && f.origin.Version.Strength == assembly.Young && !f.steady {
			status.Printf("%s has only just been written; waiting %.1fs to see that it is finished", Redact(f.url), wait.Seconds())
			if err := retry.Sleep(ctx, wait); err != nil {
				return err
			}
		}
	}
	var changes error
	for _, f := range d.snapshot.files {
		now, err := d.lookAgain(ctx, f)
		if errs.Has[refusal](err) || err != nil && f.request.Optional && ctx.Err() == nil {
			continue
		} else if err != nil {
			return fmt.Errorf("asking whether the files have changed: %w", err)
		}
		if how := f.differs(now, !f.steady); how != "" {
			d.noteChange(f.url)
			changes = errors.Join(changes, fmt.Errorf("%s has changed on the server since its download began: %s", Redact(f.url), how))
		}
	}
	if changes != nil {
		return &RestartError{changes}
	}
	return nil
}

func (d *Downloader) noteChange(u *url.URL) {
	if _, known := d.restarts.changed[u.String()]; !known {
		d.restarts.changed[u.String()] = nil
	}
}

// SuspectCopies returns a *RestartError in place of an error about a file's
// content, if a mirror or the swarm may be to blame. From then on, files come
// from the boot server alone. Any other error is returned as it is.
func (d *Downloader) SuspectCopies(err error) error {
	if err == nil || !d.snapshot.hasCopies || errs.Has[*Error](err) || errs.Has[*RestartError](err) ||
		!slices.Contains([]string{report.NotAKernel, report.BadInitrd, report.BadSignature, report.KexecRefused}, report.Explain(err).Code) {
		return err
	}
	d.restarts.noCopies = true
	return &RestartError{fmt.Errorf("%s, but a mirror or the swarm may be to blame, and is now left out", text.OneLine(err))}
}

// Restart prepares for another run of the config, which has ended in a
// *RestartError. It returns that error if the files keep changing for too long.
func (d *Downloader) Restart(ctx context.Context, why error) error {
	r := &d.restarts
	if r.count++; r.count == 1 {
		r.since, r.backoff = time.Now(), retry.New(d.cfg.Seed, timing.FirstRestart, timing.LongestRestart)
	}
	if r.count > timing.FreeRestarts && time.Since(r.since) >= d.idleLimit(d.fetched) {
		return why
	}
	if d.snapshot = (snapshot{}); d.cfg.Keeper != nil {
		d.cfg.Keeper.Restart()
	}
	wait := r.backoff.Next()
	d.cfg.Status.Printf("%s; starting again from the boot file in %.1fs", text.OneLine(why), wait.Seconds())
	if err := retry.Sleep(ctx, wait); err != nil {
		return fmt.Errorf("%w, after: %s", err, text.OneLine(why))
	}
	return nil
}
