package ibboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/ipxe"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/sniff"
	"github.com/ibboot/ibboot/internal/trust"
)

// How long a download may get nowhere before the attempt is given up. Starting
// again gives a script's own fallback its turn, and picks up a change on the
// DHCP server, but throws away what has been fetched.
const (
	boundedPatience  = 5 * time.Second // in a plan or a dry run
	ordinaryPatience = 30 * time.Second
	investedPatience = 15 * time.Minute // once more than a config has been fetched

	// With another port ready to try. The second outlasts a subnet manager's
	// failover.
	hurriedPatience         = 10 * time.Second
	hurriedInvestedPatience = time.Minute
)

// A downloader is a fetch client with a boot's policy: how long to persist, and
// what to do about a wrong clock.
type downloader struct {
	fetch.Client
	log     *log
	clock   *clock
	watch   *stopwatch
	bounded bool
	hurried func() bool // whether another port is ready
	waiting func(f *diag.Fault, gist string)

	fetched int64
	// abandoned is the last download's error, if patience ran out on it.
	abandoned error
}

func newDownloader(cfg Config, policy *trust.Policy, seed retry.Seed, log *log, watch *stopwatch) *downloader {
	d := &downloader{
		log: log, watch: watch, bounded: cfg.DryRun,
		clock:   &clock{log: log, seed: seed, pretend: cfg.DryRun},
		hurried: func() bool { return false },
		waiting: log.waitAbout,
	}
	d.Trust, d.Proxy, d.Mirrors, d.Seed = policy, cfg.Proxy, cfg.Mirrors, seed
	d.Now, d.Logf = d.clock.now, log.printf
	d.Retrying = func(fault *fetch.Error, wait time.Duration) {
		f := diag.Failure(fault)
		f.Cause += fmt.Sprintf("; trying again in %.1fs", wait.Seconds())
		d.waiting(f, fault.Error())
	}
	return d
}

// bootFrom notes the server that the mirrors stand in for.
func (d *downloader) bootFrom(u *url.URL) { d.BootServers = append(d.BootServers, u.Hostname()) }

func (d *downloader) patience(received int64) time.Duration {
	invested := d.fetched+received > fetch.MaxConfig
	switch {
	case d.bounded && !invested:
		return boundedPatience
	case d.hurried() && invested:
		return hurriedInvestedPatience
	case d.hurried():
		return hurriedPatience
	case invested && !d.bounded:
		return investedPatience
	}
	return ordinaryPatience
}

// get fetches a file. A timeout, unless zero, replaces the usual patience.
func (d *downloader) get(ctx context.Context, u *url.URL, r fetch.Request, timeout time.Duration) (file *payload.File, err error) {
	d.watch.lap("script")
	defer d.watch.lap("files")

	gaveUp := false
	r.SHA256 = d.bounded // a plan or a dry run shows each file's digest
	r.GiveUp = func(idle time.Duration, received int64) bool {
		limit := cmp.Or(timeout, d.patience(received))
		if d.bounded {
			limit = min(limit, d.patience(received))
		}
		gaveUp = idle >= limit
		return gaveUp
	}
	err = d.clock.mend(ctx, func() (err error) {
		file, err = d.Get(ctx, u, r)
		return err
	})
	d.abandoned = nil
	switch {
	case err == nil:
		d.fetched += file.Size()
	case gaveUp:
		d.abandoned = err
	}
	if ctx.Err() == nil {
		d.log.moveOn()
	}
	return file, err
}

func (d *downloader) getConfig(ctx context.Context, u *url.URL) (*payload.File, error) {
	return d.get(ctx, u, fetch.Request{Config: true}, 0)
}

func (d *downloader) getForScript(ctx context.Context, r ipxe.Request) (*payload.File, error) {
	request := fetch.Request{Post: r.Post}
	for _, p := range r.Form {
		request.Form = append(request.Form, p)
	}
	for _, p := range r.Header {
		request.Header = append(request.Header, p)
	}
	file, err := d.get(ctx, r.URL, request, r.Timeout)
	if errs.Has[*trust.Error](err) {
		// Spoiling one file must not steer a signed script into its fallback.
		return nil, ipxe.Abort(err)
	}
	return file, err
}

// getBootFile fetches the first file. Another boot loader needs no signature,
// since it is only recognised and never run.
func (d *downloader) getBootFile(ctx context.Context, u *url.URL) (*payload.File, error) {
	file, err := d.get(ctx, u, fetch.Request{}, 0)
	if !errs.Has[*trust.Error](err) {
		return file, err
	}
	giveUp := func(idle time.Duration, received int64) bool { return idle >= d.patience(received) }
	head, peekErr := d.Peek(ctx, u, largestLoader, fetch.Request{GiveUp: giveUp})
	if peekErr != nil {
		return nil, errors.Join(err, peekErr)
	}
	file, peekErr = payload.FromBytes("the boot file", head)
	if peekErr != nil || !sniff.Identify(file, file.Size()).IsLoader() {
		return nil, errors.Join(err, peekErr, file.Close())
	}
	file.URL, file.ScriptOnly = u, true
	return file, nil
}

func (d *downloader) verify(ctx context.Context, file, signature *payload.File, signer string) error {
	return d.clock.mend(ctx, func() error { return d.Trust.VerifyCMS(file, signature, signer, d.clock.now()) })
}
