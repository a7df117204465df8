package fetch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// errNotForMirrors is no fault of the mirror's, and would be the same at each.
var errNotForMirrors = retry.Permanentf("only the boot server may give this file")

// findMirrors lists the mirrors that may hold the file, in this node's order.
// If the file cannot use them, it says why not.
func (d *download) findMirrors() (mirrors []*location, whyNot string) {
	c, u, verified := d.client, d.url, d.digest != nil || d.signed
	switch {
	case len(c.Mirrors) == 0 || d.namesScript() || u.Scheme == "file":
		return nil, ""
	case !slices.ContainsFunc(c.BootServers, func(host string) bool { return strings.EqualFold(host, u.Hostname()) }):
		return nil, "its host is neither DHCP's boot server nor the boot file's"
	case d.request.method() != http.MethodGet:
		return nil, "it is the answer to a form"
	case u.RawQuery != "":
		return nil, "its URL has a query"
	}
	for _, i := range shuffled(c.Seed, len(c.Mirrors)) {
		switch m := *c.Mirrors[i]; {
		case u.Scheme == "https" && m.Scheme != "https" && !verified:
			whyNot = "its URL asks for HTTPS, no mirror has that, and no digest or signature stands in for it"
		case (!isHTTP(u) || !isHTTP(&m)) && !verified:
			whyNot = "TFTP gives no date that would show a mirror's copy to be current, and no digest or signature stands in for one"
		default:
			m.RawPath = strings.TrimRight(m.EscapedPath(), "/") + "/" + strings.TrimLeft(u.EscapedPath(), "/")
			m.Path = strings.TrimRight(m.Path, "/") + "/" + strings.TrimLeft(u.Path, "/")
			mirrors = append(mirrors, &location{download: d, role: mirror, name: c.Mirrors[i].String(), url: &m})
		}
	}
	if len(mirrors) > 0 {
		whyNot = ""
	}
	return mirrors, whyNot
}

// shuffled returns the node's own order of n mirrors. It is the same for every
// file and every boot, and a dead mirror's nodes spread over all the others.
func shuffled(seed retry.Seed, n int) []int {
	return rand.New(rand.NewPCG(uint64(seed), 0)).Perm(n)
}

// explainNoMirror says once why a large file burdens the boot server.
func (d *download) explainNoMirror(size int64) {
	if d.whyNoMirror != "" && size > MaxConfig {
		d.log.Warnf("%s cannot come from a mirror: %s", Redact(d.url), d.whyNoMirror)
		d.whyNoMirror = ""
	}
}

// mirrorOf returns the mirror that gave an answer, or nil.
func (d *download) mirrorOf(answer *assembly.Origin) *location {
	if i := slices.IndexFunc(d.mirrors, func(m *location) bool { return m.gave(answer) }); i >= 0 {
		return d.mirrors[i]
	}
	return nil
}

// confirmMirror asks the boot server whether f, which a mirror began, is the
// file that it has now. A signed file is asked about too, since an old one has
// a good signature, but its date need not agree.
func (d *download) confirmMirror(ctx context.Context, f *payload.File, from *assembly.Origin) error {
	mine, err := stateOf(d.url, f, from)
	if err != nil {
		return err
	}
	theirs, err := d.client.look(ctx, d.url, d.request, mine.sampled, http.MethodGet)
	if refused, ok := errors.AsType[refusal](err); ok && !d.signed {
		return badFile{fmt.Errorf("%w, since it does not confirm a copy: %s", errNotForMirrors, text.OneLine(refused))}
	} else if ok {
		return nil
	} else if err != nil {
		return final{errors.Unwrap(err)} // it names the same URL
	}
	if how := mine.differs(theirs, false); how != "" {
		return badFile{fmt.Errorf("its file is not the boot server's: %s", how)}
	}
	if d.confirmed = theirs.origin; d.signed || sameDate(from.Version, theirs.origin.Version) {
		return nil
	}
	if !hasRealDate(theirs.origin.Version) {
		return badFile{fmt.Errorf("%w, since it gives no real date to compare a copy with", errNotForMirrors)}
	}
	return badFile{errors.New("its file does not have the boot server's date; copy files to a mirror with their dates (rsync -t)")}
}

// sameDate reports whether two servers date a file alike, or for lack of a date
// give it the same tag.
func sameDate(copied, original assembly.Version) bool {
	if hasRealDate(original) {
		return copied.Modified == original.Modified
	}
	return original.Strength == assembly.Strong && copied.ETag == original.ETag
}
