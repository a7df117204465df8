package fetch

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestABadMirrorCostsOneShortDelay(t *testing.T) {
	content := noise(t, threshold, 1)
	for name, bad := range map[string]handler{
		"silent": silent, "stalling": stalling(static(content), 1000), "slow": slowed(static(content), 1000),
		"slow, with no length": slowed(chunked(content), 1000), "busy": status(503, "Retry-After", "600"),
		"stale": static(content[1:]), "forbidden": status(403), "building": status(202),
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, n *network) {
				mirror := n.serve(rackHost, bad)
				n.serve(headHost, inTurn(breaking(static(content), 2000), files(map[string][]byte{"/f": content})))
				n.mirror(rack)
				n.Memory = &Memory{}
				n.takes(0, 7*time.Second, func() {
					for range 3 {
						n.gets(head+"/f"+digest(content), content)
						// What is learnt outlives the Client.
						must(t, n.Close())
						n.Client = &Client{Logf: n.Logf, Memory: n.Memory, Mirrors: n.Mirrors, BootServers: n.BootServers, tuning: n.tuning}
					}
					if n.fails(head+"/absent", "404"); !errors.Is(n.err, ErrNotFound) {
						t.Errorf("%v is not ErrNotFound", n.err)
					}
				})
				mirror.wasAsked(1)
			})
		})
	}
}

func TestAMirrorsErrorsAreItsOwn(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		n.serve(rackHost, status(503, "Retry-After", "600"))
		n.serve(headHost, inTurn(status(404), status(500), status(500), static([]byte("a"))))
		n.mirror(rack, other)
		n.Retrying = func(err *Error, _ time.Duration) {
			if !strings.Contains(err.Error(), "500") {
				t.Errorf("it waits for %v", err)
			}
		}
		n.takes(0, 0, func() { n.fails(head, "404") })
		n.takes(0, 2*time.Second, func() { n.gets(head, []byte("a")) })
		n.hosts[rackHost].wasAsked(1)
	})
}

func TestSourcesKeepTheirOwnProgress(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		content := noise(t, 100000, 1)
		part, busy := breaking(static(content), 25000), status(503, "Retry-After", "20")
		n.serve(rackHost, breaking(static(noise(t, 100000, 2)), 10))
		origin := n.serve(headHost, inTurn(part, busy, part, busy, part, busy, part))
		n.mirror(rack)
		n.gets(head, content)
		if origin.wasAsked(7); len(n.hosts[rackHost].requests.all()) < 2 {
			t.Error("the mirror had no second turn")
		}
	})
}

func TestASlowMirrorIsUsedIfTheBootServerIsWorse(t *testing.T) {
	content := noise(t, threshold, 1)
	for name, h := range map[string]handler{"slower": slowed(static(content), 100), "away": status(503)} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, n *network) {
				n.serve(rackHost, slowed(chunked(content), threshold/30))
				n.serve(headHost, h)
				n.mirror(rack)
				n.takes(30*time.Second, 6*time.Minute, func() { n.gets(head, content) })
			})
		})
	}
}

func TestNodesReturnToTheirMirrorsAfterAnOutageOfTheNetwork(t *testing.T) {
	simulate(t, func(_ *testing.T, n *network) {
		mirror, origin := n.serve(rackHost, static([]byte("a"))), n.serve(headHost, static([]byte("a")))
		mirror.awayUntil = time.Now().Add(40 * time.Second)
		origin.awayUntil = mirror.awayUntil
		n.mirror(rack)
		n.gets(head, []byte("a"))
		origin.wasAsked(0)
	})
}

func TestALargeFileSaysWhyItCannotUseAMirror(t *testing.T) {
	large := noise(t, MaxConfig+1, 1)
	simulate(t, func(t *testing.T, n *network) {
		n.serve(headHost, files(map[string][]byte{"/large": large, "/small": large[:1]}))
		n.serve(otherHost, chunked(large))
		n.mirror(rack)
		n.gets(head+"/small?a", large[:1])
		n.gets(head+"/large?a", large)
		n.gets(head+"/large", large, Request{Method: "POST"})
		n.gets(other, large)
		for _, why := range []string{"has a query", "to a form", "its host is neither"} {
			if !strings.Contains(n.log(), why) || strings.Count(n.log(), "cannot come from a mirror") != 3 {
				t.Errorf("%q is not said once:\n%s", why, n.log())
			}
		}
	})
}
