// Package fetch turns a URL into a complete, verified, read-only file, by HTTP,
// HTTPS or TFTP, and keeps trying through temporary faults.
//
// A Client gets single files. For each, one loop (schedule.go) chooses among
// the boot server, the mirrors and the swarm (sources.go). The one that it picks
// fills an assembly.File, which verify.go then checks. A Downloader (boot.go)
// adds a boot's policy, and checks that the files belong together (snapshot.go).
// Every duration is in package timing.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/fetch/tftp"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
)

// MaxConfig is the size limit of a script or config.
const MaxConfig = 1 << 20

// A Client fetches files. The zero value works. With keys in Trust, it verifies
// every file. Several downloads may run at once. Fields may change only while
// none is running.
type Client struct {
	web.Client
	// Files allows file: URLs.
	Files bool
	// Mirrors are base URLs that hold the same paths as the hosts named in
	// BootServers. Each node prefers one, and falls back on the others and then
	// on the boot server. Scripts, configs, forms and URLs with a query are not
	// mirrored.
	Mirrors     []*url.URL
	BootServers []string
	// Swarm, if set, shares large files with other nodes while their server is slow.
	Swarm *Swarm
	// AnswerTimeout is how long a server that has accepted a request may take to
	// answer it. Zero means timing.Answer.
	AnswerTimeout time.Duration

	// Seed tells this node from the others, for jitter and its choice of mirror.
	Seed retry.Seed
	// CheckSize may refuse a file by its announced size, before its download.
	CheckSize func(size int64) error
	// Retrying is called with each error that will be retried. Nil means Log.
	Retrying func(fault *Error, wait time.Duration)

	mirrorStates web.ServerStates[standing]    // by base URL
	tftpLimits   web.ServerStates[tftp.Limits] // by address
	seeds        swarm.Seeds
}

// A Request says how a URL is asked for.
type Request struct {
	// Config is for a script or config: at most MaxConfig, and never from a
	// mirror or a cache.
	Config bool
	// BootFile is for a file that may be a config, and is one if it is text.
	BootFile bool
	// Method is GET, HEAD, POST or PUT. Empty means POST if there is a Form, and
	// otherwise GET. HEAD brings an empty file, which needs no signature. Other
	// protocols than HTTP ignore it.
	Method string
	// Form is the body of a POST or PUT.
	Form []Param
	// Header is added to requests for the URL's own host.
	Header []Param
	// SHA256 computes the file's digest during the download, so that
	// File.SHA256 does not have to read it again.
	SHA256 bool
	// Optional is for a file that the boot can do without. However much has been
	// fetched before it, a Downloader gives up soon if this one does not begin.
	Optional bool
	// Beside is how many bytes must fit along with the file.
	Beside int64
	// Timeout, unless zero, is exactly how long the download may make no
	// progress. It replaces GiveUp and the Client's AnswerTimeout.
	Timeout time.Duration
	// GiveUp is called between attempts, with the time since the download last
	// got further than before, and how far that was. Nil means never give up.
	GiveUp func(idle time.Duration, received int64) bool
}

// A Param is a form parameter or a header.
type Param = web.Param

func (r Request) method() string {
	if len(r.Form) > 0 {
		return cmp.Or(r.Method, http.MethodPost)
	}
	return cmp.Or(r.Method, http.MethodGet)
}

// Get returns the file at u. A fragment "#sha256=HEX" gives its digest. With
// keys in Trust, its signature must lie at u's path plus ".minisig". Every
// failure is an *Error.
//
// A file from the swarm is seeded until Leave, or until it is closed.
func (c *Client) Get(ctx context.Context, u *url.URL, r Request) (*payload.File, error) {
	return c.newDownload(u, r).get(ctx)
}

// Peek returns the first n bytes at u, or all if there are fewer. They are not
// verified, and are good only for telling what kind of file it is.
func (c *Client) Peek(ctx context.Context, u *url.URL, n int, r Request) ([]byte, error) {
	d := c.newDownload(u, r)
	d.peek = int64(max(n, 1))
	head, err := d.read(ctx)
	return head[:min(n, len(head))], err
}

// Leave stops seeding, once no other node needs this one, or ctx ends.
func (c *Client) Leave(ctx context.Context) { c.seeds.Leave(ctx, c.Logger()) }

// Redact spells u for a log, without its credentials, its query's values, its
// fragment or any part of its path that looks like a token.
func Redact(u *url.URL) string { return web.Redact(u) }

// ParseURL is url.Parse, but its error quotes nothing that may be secret.
func ParseURL(s string) (*url.URL, error) { return web.ParseURL(s) }

// readAll returns a small file's bytes, and closes it.
func readAll(f *payload.File) ([]byte, error) {
	content, err := io.ReadAll(f.Reader())
	return content, errors.Join(err, f.Close())
}
