// Package download adds a boot's policy to package fetch: how long to keep
// trying, what to report meanwhile, and what to do about a wrong clock.
package download

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"reflect"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
)

// Config says where and how an attempt downloads.
type Config struct {
	// Route is called before each download, since the lease can change.
	Route   func() Route
	Trust   *trust.Policy
	Proxy   *url.URL
	Mirrors []*url.URL
	Swarm   *fetch.Swarm
	// AnswerTimeout is as in fetch.Client.
	AnswerTimeout time.Duration
	Seed          retry.Seed
	Status        *report.Status
	// Files allows file: URLs.
	Files bool
	// CheckSize, if set, may refuse a file by its announced size.
	CheckSize func(size int64) error
	// Trial is for a plan or a dry run. It gives up soon, leaves the clock
	// alone, and computes each file's digest.
	Trial bool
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
	client      *fetch.Client
	memory      fetch.Memory // outlives each client
	route       Route        // that client was made for
	bootHost    string       // of the boot file's URL
	clockOffset time.Duration
	fetched     int64 // bytes, in all files so far
	lastTimeout error
	warnedOfCA  bool
}

// New returns a Downloader, which has made no connection yet.
func New(cfg Config) *Downloader { return &Downloader{cfg: cfg} }

// Close ends the connections that were kept alive.
func (d *Downloader) Close() error {
	client := d.client
	if d.client = nil; client == nil {
		return nil
	}
	return client.Close()
}

// Client returns the client for the network as it is now.
func (d *Downloader) Client() *fetch.Client {
	route := d.cfg.Route()
	if d.client != nil && reflect.DeepEqual(route, d.route) {
		return d.client
	}
	d.cfg.Status.Warn(d.Close()) // its connections may be from another address
	d.route, d.client = route, &fetch.Client{
		Interface: route.Interface, DNS: route.DNS, Search: route.Search, BootServers: []string{route.BootServer, d.bootHost},
		Trust: d.cfg.Trust, Files: d.cfg.Files, Proxy: d.cfg.Proxy, Mirrors: d.cfg.Mirrors, Seed: d.cfg.Seed,
		AnswerTimeout: d.cfg.AnswerTimeout, Memory: &d.memory, Swarm: d.cfg.Swarm,
		CheckSize: d.cfg.CheckSize, Now: d.now, Retrying: d.reportRetry, Logf: d.cfg.Status.Printf,
	}
	return d.client
}

func (d *Downloader) reportRetry(err *fetch.Error, wait time.Duration) {
	fault := report.Explain(err)
	fault.Cause += fmt.Sprintf("; trying again in %.1fs", wait.Seconds())
	d.cfg.Status.WaitKeyed(report.Files, fault, err.Error())
}

// patience returns how long a download may make no progress before it fails.
// Failing gives a script's own fallback its turn, and picks up a change on the
// DHCP server, but throws away what has been fetched.
func (d *Downloader) patience(received int64) time.Duration {
	payloadStarted := d.fetched+received > fetch.MaxConfig
	switch otherPortReady := d.cfg.OtherPortReady(); {
	case d.cfg.Trial && !payloadStarted:
		return 5 * time.Second
	case otherPortReady && !payloadStarted:
		return 10 * time.Second
	case otherPortReady:
		return time.Minute // a standby subnet manager takes 40 s to take over
	case payloadStarted && !d.cfg.Trial:
		return 15 * time.Minute
	}
	return 30 * time.Second
}

// Get fetches a file. A timeout, unless zero, replaces the usual patience.
func (d *Downloader) Get(ctx context.Context, u *url.URL, r fetch.Request, timeout time.Duration) (file *payload.File, err error) {
	status := d.cfg.Status
	status.Enter(report.Files)
	defer status.Enter(report.Script)

	timedOut := false
	r.SHA256, r.Timeout = d.cfg.Trial, timeout
	r.GiveUp = func(idle time.Duration, received int64) bool {
		timedOut = idle >= d.patience(received)
		return timedOut
	}
	err = d.retryAfterClockSet(ctx, func() (err error) {
		file, err = d.Client().Get(ctx, u, r)
		return err
	})
	d.lastTimeout = nil
	switch {
	case err == nil:
		d.fetched += file.Size()
		status.ClearWait(report.Files)
		d.warnOfMissingCA(u, file.URL)
	case ctx.Err() == nil:
		status.DropWait(report.Files)
		if timedOut || errors.Is(err, fetch.ErrTimedOut) {
			d.lastTimeout = err
		}
	}
	return file, err
}

// LastTimeout returns the last download's error if its server stayed away, as
// against giving an answer such as 404.
func (d *Downloader) LastTimeout() error { return d.lastTimeout }

// warnOfMissingCA says once that a trial has relied on this machine's CAs.
func (d *Downloader) warnOfMissingCA(urls ...*url.URL) {
	for _, u := range urls {
		if u != nil && u.Scheme == "https" && d.cfg.Trial && d.cfg.Trust.Roots() == nil && !d.warnedOfCA {
			d.warnedOfCA = true
			d.cfg.Status.Printf("warning: %s was trusted through this machine's CAs; a node has none, unless its image is built with mkibboot -ca", u.Host)
		}
	}
}

// GetBootFile fetches the file that DHCP or the operator named.
func (d *Downloader) GetBootFile(ctx context.Context, u *url.URL) (*payload.File, error) {
	d.bootHost = u.Hostname() // the mirrors stand in for it
	d.cfg.Status.Warn(d.Close())
	return d.GetLoader(ctx, u)
}

// GetLoader fetches a file that may be another boot loader. That needs no
// signature, since it is only read and never run.
func (d *Downloader) GetLoader(ctx context.Context, u *url.URL) (*payload.File, error) {
	file, err := d.Get(ctx, u, fetch.Request{BootFile: true}, 0)
	if !errs.Has[*trust.Error](err) {
		return file, err
	}
	giveUp := func(idle time.Duration, received int64) bool { return idle >= d.patience(received) }
	head, peekErr := d.Client().Peek(ctx, u, sniff.MaxLoader, fetch.Request{GiveUp: giveUp})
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

// Verify checks a detached CMS signature against the image's CA.
func (d *Downloader) Verify(ctx context.Context, file, signature *payload.File, signer string) error {
	err := d.retryAfterClockSet(ctx, func() error { return d.cfg.Trust.VerifyCMS(file, signature, signer, d.now()) })
	if err != nil && d.cfg.Swarm.Distrust() {
		d.cfg.Status.Printf("swarm: a signature has failed, so later downloads go by HTTP alone")
	}
	return err
}
