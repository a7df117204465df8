package fetch

import (
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/retry"
)

// sources lists where the file may be had, best first.
func (t *transfer) sources() []*url.URL {
	u := t.origin
	onBootServer := slices.ContainsFunc(t.BootServers, func(host string) bool { return strings.EqualFold(host, u.Hostname()) })
	if !onBootServer || t.request.Config || t.request.posts() || u.RawQuery != "" {
		return []*url.URL{u}
	}
	var sources []*url.URL
	for _, i := range shuffled(t.Seed, len(t.Mirrors)) {
		m := *t.Mirrors[i]
		if u.Scheme == "https" && m.Scheme != "https" && t.digest == nil && !t.Trust.Locked() {
			continue // nothing would stand in for the protection that was asked for
		}
		m.RawPath = strings.TrimRight(m.EscapedPath(), "/") + "/" + strings.TrimLeft(u.EscapedPath(), "/")
		m.Path = strings.TrimRight(m.Path, "/") + "/" + strings.TrimLeft(u.Path, "/")
		sources = append(sources, &m)
	}
	return append(sources, u)
}

// shuffled returns the node's own order of n mirrors. It is the same for every
// file and every boot, and a dead mirror's nodes spread over all the others.
func shuffled(seed retry.Seed, n int) []int {
	return rand.New(rand.NewPCG(uint64(seed), 0)).Perm(n)
}
