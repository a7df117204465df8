package fetch

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/retry"
)

// locations lists where the file can be had, best first.
func (d *download) locations() []*location {
	c, u := d.client, d.origin
	onBootServer := slices.ContainsFunc(c.BootServers, func(host string) bool { return strings.EqualFold(host, u.Hostname()) })
	if !onBootServer || d.request.Config || d.request.posts() || u.RawQuery != "" {
		return []*location{d.locate(u)}
	}
	var mirrors []*location
	for _, i := range shuffled(c.Seed, len(c.Mirrors)) {
		m := *c.Mirrors[i]
		if u.Scheme == "https" && m.Scheme != "https" && !d.verified() {
			continue // the URL asks for HTTPS, and no digest or signature replaces it
		}
		m.RawPath = strings.TrimRight(m.EscapedPath(), "/") + "/" + strings.TrimLeft(u.EscapedPath(), "/")
		m.Path = strings.TrimRight(m.Path, "/") + "/" + strings.TrimLeft(u.Path, "/")
		mirrors = append(mirrors, d.locate(&m))
	}
	return append(mirrors, d.locate(u))
}

// shuffled returns the node's own order of n mirrors. It is the same for every
// file and every boot, and a dead mirror's nodes spread over all the others.
func shuffled(seed retry.Seed, n int) []int {
	return rand.New(rand.NewPCG(uint64(seed), 0)).Perm(n)
}
