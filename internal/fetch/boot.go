package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"reflect"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
)

// This file adds a boot's policy to a Client: how long to keep trying, and what
// to report meanwhile.

// Config says where and how an attempt downloads.
type Config struct {
	// Route is called before each download, since the lease can change.
	Route   func() Route
	Trust   *trust.Policy
	Proxy   *url.URL
	Mirrors []*url.URL
	Swarm   *Swarm
	// AnswerTimeout is as in Client.
	AnswerTimeout time.Duration
	Seed          retry.Seed
	Status        *report.Status
	// Files allows file: URLs.
	Files bool
	// CheckSize, if set, may refuse a file by its announced size.
	CheckSize func(size int64) error
	// Stop, if set, is told of each failure that a node's own boot might not have had.
	Stop func(error)
	// Keeper, if set, has the files of an earlier run. With CheckOnly, it gets this run's.
	Keeper Keeper
	mode.Mode
	// OtherPortReady reports whether giving up would let another port try.
	OtherPortReady func() bool
}

// A Route is a network and its servers. With the zero Route, downloads use the
// machine's own routes and resolver.
type Route struct {
	Interface        netif.Interface
	Address          netip.Addr
	HostName         string
	BootServer       string
	Search           []string
	DNS, NTP, Syslog []netip.Addr
}

// A Downloader fetches the files of one attempt, one at a time.
type Downloader struct {
	cfg         Config
	client      *Client
	route       Route  // that the client's connections were made on
	bootHost    string // of the boot file's URL
	clockOffset time.Duration
	fetched     int64 // bytes, in all files so far
	lastTimeout error
	away        error // the latest timeout of all
	warnedOfCA  bool
	snapshot    snapshot
	restarts    restarts
}

// NewDownloader returns a Downloader, which has made no connection yet.
func NewDownloader(cfg Config) *Downloader {
	d := &Downloader{cfg: cfg, restarts: restarts{changed: map[string][]byte{}}}
	d.client = &Client{
		Client: web.Client{Trust: cfg.Trust, Proxy: cfg.Proxy, Now: d.now, Log: cfg.Status},
		Files:  cfg.Files, Mirrors: cfg.Mirrors, Swarm: cfg.Swarm, Seed: cfg.Seed,
		AnswerTimeout: cfg.AnswerTimeout, CheckSize: cfg.CheckSize, Retrying: d.reportRetry,
	}
	return d
}

// Leave is Client.Leave. It belongs between the load and the jump.
func (d *Downloader) Leave(ctx context.Context) { d.client.Leave(ctx) }

// Close ends the connections that were kept alive.
func (d *Downloader) Close() error { return d.client.Close() }

// Client returns the client, set for the network as it is now.
func (d *Downloader) Client() *Client {
	c, route := d.client, d.cfg.Route()
	if !reflect.DeepEqual(route, d.route) {
		d.cfg.Status.Warn(c.Close()) // its connections may be from another address
		d.route, c.Interface, c.DNS, c.Search = route, route.Interface, route.DNS, route.Search
	}
	c.BootServers = []string{route.BootServer, d.bootHost}
	return c
}

func (d *Downloader) reportRetry(err *Error, wait time.Duration) {
	fault := report.Explain(err)
	fault.Cause += fmt.Sprintf("; trying again in %.1fs", wait.Seconds())
	d.cfg.Status.WaitKeyed(report.Files, fault, err.Error())
}

// idleLimit returns how long a download may make no progress before it fails,
// once so many bytes have arrived.
func (d *Downloader) idleLimit(arrived int64) time.Duration {
	payloadStarted := arrived > MaxConfig
	switch otherPortReady := d.cfg.OtherPortReady(); {
	case d.cfg.Impatient && !d.cfg.Restage && !payloadStarted:
		return timing.IdleImpatient
	case otherPortReady && !payloadStarted:
		return timing.IdleOtherPort
	case otherPortReady:
		return timing.IdleOtherPortPayload
	case payloadStarted && !d.cfg.Impatient:
		return timing.IdlePayload
	}
	return timing.Idle
}

// Get fetches a file, and adds it to the snapshot. It sets r's GiveUp and SHA256.
func (d *Downloader) Get(ctx context.Context, u *url.URL, r Request) (file *payload.File, err error) {
	d.cfg.Status.Enter(report.Files)
	defer d.cfg.Status.Enter(report.Script)
	var dl *download
	err = d.withPolicy(ctx, &r, func() (err error) {
		dl = d.Client().newDownload(u, r)
		_, changed := d.restarts.changed[dl.url.String()]
		if dl.request.SHA256 = d.cfg.InService || changed; changed {
			dl.freshness = web.CheckedCopy
		}
		// Servers that disagree would seem to change a file each time, so it stops only once.
		dl.noCopies, dl.stopOnChange = d.restarts.noCopies, d.snapshot.hasFiles && !changed
		dl.restage, dl.keeper, dl.keeps = d.cfg.Restage, d.cfg.Keeper, d.cfg.CheckOnly
		file, err = dl.get(ctx)
		return err
	})
	if errs.Has[*RestartError](err) {
		d.noteChange(dl.url)
	}
	if err != nil {
		if d.cfg.Stop != nil && !r.Optional && d.isOwnFailure(err) {
			d.cfg.Stop(err)
		}
		return nil, err
	}
	d.fetched += file.Size()
	d.warnOfMissingCA(u, file.URL)
	if err := d.record(dl, file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// isOwnFailure reports whether the last download has failed by the limits of a running
// system. A boot has all of the memory, and waits longer for a server.
func (d *Downloader) isOwnFailure(err error) bool {
	code := report.Explain(err).Code
	return code == report.TooLarge || code == report.KexecRefused || d.lastTimeout != nil && !errors.Is(err, ErrTimedOut)
}

// withPolicy sets when r gives up, runs do, which uses r, and notes how that ended.
func (d *Downloader) withPolicy(ctx context.Context, r *Request, do func() error) error {
	gaveUp := false
	r.GiveUp = func(idle time.Duration, received int64) bool {
		if !r.Optional {
			received += d.fetched
		}
		gaveUp = idle >= d.idleLimit(received)
		return gaveUp
	}
	err := d.retryAfterClockSet(ctx, do)
	d.lastTimeout = nil
	switch {
	case err == nil:
		d.cfg.Status.ClearWait(report.Files)
	case ctx.Err() == nil:
		d.cfg.Status.DropWait(report.Files)
		if gaveUp || errors.Is(err, ErrTimedOut) {
			d.lastTimeout, d.away = err, err
		}
	}
	return err
}

// LastTimeout returns the last download's error if its server stayed away, as
// against giving an answer such as 404.
func (d *Downloader) LastTimeout() error { return d.lastTimeout }

// ServerWasAway is LastTimeout for any download so far. What a config does after one
// is its fallback, and not its server's wish.
func (d *Downloader) ServerWasAway() error { return d.away }

// warnOfMissingCA says once that a trial has relied on this machine's CAs.
func (d *Downloader) warnOfMissingCA(urls ...*url.URL) {
	for _, u := range urls {
		if u != nil && u.Scheme == "https" && d.cfg.CheckOnly && !d.cfg.Restage && d.cfg.Trust.Roots() == nil && !d.warnedOfCA {
			d.warnedOfCA = true
			d.cfg.Status.Warnf("%s was trusted through this machine's CAs; a node has none, unless its image is built with mkibboot -ca", u.Host)
		}
	}
}

// GetBootFile fetches the file that DHCP or the operator named.
func (d *Downloader) GetBootFile(ctx context.Context, u *url.URL) (*payload.File, error) {
	d.bootHost = u.Hostname() // the mirrors stand in for it
	return d.GetLoader(ctx, u)
}

// GetLoader fetches a file that may be another boot loader. That needs no
// signature, since it is only read and never run.
func (d *Downloader) GetLoader(ctx context.Context, u *url.URL) (*payload.File, error) {
	file, err := d.Get(ctx, u, Request{BootFile: true})
	if !errs.Has[*trust.Error](err) {
		return file, err
	}
	giveUp := func(idle time.Duration, received int64) bool { return idle >= d.idleLimit(d.fetched+received) }
	head, peekErr := d.Client().Peek(ctx, u, sniff.MaxLoader, Request{Config: true, GiveUp: giveUp})
	if peekErr != nil {
		return nil, errors.Join(err, peekErr)
	}
	file, peekErr = payload.FromBytes("the boot file", head)
	if peekErr != nil || !file.Kind().IsLoader() {
		return nil, errors.Join(err, peekErr, file.Close())
	}
	file.URL, file.ScriptOnly = u, true
	return file, nil
}

// Verify checks a detached CMS signature against the image's CA.
func (d *Downloader) Verify(ctx context.Context, file, signature *payload.File, signer string) error {
	return d.retryAfterClockSet(ctx, func() error { return d.cfg.Trust.VerifyCMS(file, signature, signer, d.now()) })
}
