package fetch

import (
	"context"
	"net/url"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/retry"
)

// A role is what a source is to a download.
type role int

const (
	bootServer role = iota // whichever server the URL names
	mirror
	peers // the swarm
)

// A location is one place that a file can be had from.
type location struct {
	*download
	role role
	name string   // a mirror's is its base URL
	url  *url.URL // nil for the swarm

	bypassing bool // requests now pass every cache by
	stalls    int  // how many attempts here have timed out
}

// gave reports whether an answer came from l.
func (l *location) gave(answer *assembly.Origin) bool { return answer.Source == l.name }

var schemes = map[string]func(*location) Source{
	"http":  func(l *location) Source { return &httpSource{location: l} },
	"https": func(l *location) Source { return &httpSource{location: l} },
	"tftp":  func(l *location) Source { return tftpSource{l} },
	"file":  func(l *location) Source { return fileSource{l} },
}

func isHTTP(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }

func sourceAt(l *location) Source {
	if newSource, known := schemes[l.url.Scheme]; known {
		return newSource(l)
	}
	return unknownScheme(l.url.Scheme)
}

type unknownScheme string

func (s unknownScheme) Fill(context.Context, *assembly.File) error {
	return advise(retry.Permanentf("the scheme %q is not one of http, https and tftp", string(s)),
		"serve the file by HTTP, HTTPS or TFTP, and change its URL in the script or on the DHCP server")
}

// newScheduler lists the sources of d's file. Seeding lasts no longer than boot.
func newScheduler(boot context.Context, d *download) *scheduler {
	s, client := &scheduler{download: d}, d.client
	add := func(source Source, l *location) *candidate {
		c := &candidate{Source: source, location: l, backoff: retry.New(client.Seed, timing.FirstRest, timing.LongestRest)}
		s.candidates = append(s.candidates, c)
		return c
	}
	for _, m := range d.mirrors {
		add(sourceAt(m), m).standing = client.mirrorStates.Get(m.name)
	}
	s.server = add(sourceAt(d.server), d.server)
	s.server.backoff = retry.New(client.Seed, d.limits().FirstRetry, d.limits().LongestRetry)
	if server, ok := s.server.Source.(*httpSource); ok && client.Swarm != nil && !d.noCopies && !d.partial() && !d.request.Config {
		s.sharing = &sharing{httpSource: server}
		add(s.sharing.source(boot))
	}
	return s
}

// remember keeps a mirror's standing for later files.
func (d *download) remember(c *candidate) {
	if c.role == mirror {
		d.client.mirrorStates.Update(c.name, func(known *standing) { *known = c.standing })
	}
}

func (d *download) limits() *timing.Table { return d.client.Limits() }

// demand returns what l asks of the caches on its way.
func (l *location) demand() web.Freshness {
	switch {
	case l.bypassing || l.namesScript():
		return web.NoCopy
	case l.request.BootFile && l.digest == nil:
		return max(web.CheckedCopy, l.freshness)
	}
	return l.freshness
}

// bypassCache makes l's next request pass every cache, and reports whether that is new.
func (l *location) bypassCache() bool {
	was := l.demand()
	l.bypassing = true
	return was != web.NoCopy
}
