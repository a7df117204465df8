package fetch

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
)

// A freshness is what a request demands of the caches on its way.
type freshness int

const (
	anyCopy     freshness = iota // for kernels and initrds, which caches are there for
	checkedCopy                  // a copy that the server has just confirmed
	noCopy                       // the server's own answer
)

var (
	errCachedScript   = errors.New("the script may be a cache's old copy")
	errMirroredScript = permanentf("the file is a script, which only the boot server may give")
)

func (f freshness) header() []Param {
	switch f {
	case checkedCopy:
		return []Param{{"Cache-Control", "max-age=0"}}
	case noCopy:
		return []Param{{"Cache-Control", "no-cache"}, {"Pragma", "no-cache"}}
	}
	return nil
}

// namesScript reports whether the file is known for a script or a config before
// it arrives. A pinned file cannot be stale, so it is treated as any other.
func (d *download) namesScript() bool {
	return d.request.Config || d.digest == nil && strings.HasSuffix(strings.ToLower(d.origin.Path), ".ipxe")
}

func (d *download) freshness() freshness {
	switch {
	case d.namesScript():
		return noCopy
	case d.request.BootFile && d.digest == nil:
		return checkedCopy
	}
	return anyCopy
}

// checkFresh refuses a script that a mirror or a cache may have kept too long.
// An old script can install a node afresh that was meant to be left alone.
func (d *download) checkFresh(f *payload.File, from *location) error {
	if d.digest != nil || f.Size() > MaxConfig || !from.cached && !from.isMirror() {
		return nil
	}
	kind := sniff.Identify(f, f.Size())
	switch {
	case !d.namesScript() && kind != sniff.IPXEScript && (kind != sniff.Text || !d.request.BootFile):
		return nil
	case from.isMirror() && !d.request.Config: // a mirror does give the signatures of its own files
		return errMirroredScript
	case !from.cached:
		return nil
	case from.bypassCache():
		return again{errCachedScript}
	}
	d.client.logf("warning: %s: a cache gave its own copy although it was told not to; the copy may be out of date", Redact(d.origin))
	return nil
}

// bypassCache makes the next request pass every cache, and reports whether that
// could change the answer.
func (l *location) bypassCache() bool {
	if !l.cached || l.freshness == noCopy {
		return false
	}
	l.freshness = noCopy
	return true
}

// age returns how long a cache has held the answer.
func (r *response) age() time.Duration {
	seconds, err := strconv.ParseUint(r.Header.Get("Age"), 10, 31)
	if err != nil {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

// mayBeCached reports whether r may be a copy that its server has not confirmed.
func (s *httpSource) mayBeCached(r *response) bool {
	var verdicts string
	for _, name := range []string{"Cache-Status", "X-Cache", "X-Cache-Status"} {
		verdicts += strings.ToLower(strings.Join(r.Header.Values(name), " "))
	}
	switch {
	case s.request.posts():
		return false
	case r.age() > 0 || strings.Contains(verdicts, "hit") || strings.Contains(verdicts, "stale"):
		return true
	case s.freshness != anyCopy || strings.Contains(verdicts, "miss"):
		return false
	}
	return r.Header.Get("Age") != "" || s.client.Proxy != nil && r.TLS == nil
}
