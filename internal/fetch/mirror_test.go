package fetch

import (
	"errors"
	"slices"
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
				n.takes(0, 7*time.Second, func() {
					for range 3 {
						n.gets(head+"/f"+digest(content), content)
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

func TestAMirrorDoesNotUndoTheBootServersProgress(t *testing.T) {
	content := noise(t, 100000, 1)
	for _, pin := range []string{"", digest(content)} {
		simulate(t, func(_ *testing.T, n *network) {
			part, busy := breaking(static(content), 25000), status(503, "Retry-After", "20")
			n.serve(rackHost, inTurn(status(503), breaking(static(content[1:]), 10)))
			origin := n.serve(headHost, inTurn(part, busy, part, busy, part, busy, part))
			n.mirror(rack)
			n.gets(head+pin, content)
			origin.wasAsked(7)
		})
	}
}

func TestASlowMirrorIsUsedIfTheBootServerIsWorse(t *testing.T) {
	content := noise(t, threshold, 1)
	for name, c := range map[string]struct {
		server, mirror handler
		pin            string
	}{
		"slower":               {slowed(static(content), 100), static(content), ""},
		"away":                 {status(503), static(content), digest(content)},
		"away, with no length": {status(503), chunked(content), digest(content)},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, n *network) {
				n.serve(rackHost, slowed(c.mirror, threshold/30))
				n.serve(headHost, c.server)
				n.mirror(rack)
				n.takes(29*time.Second, 6*time.Minute, func() { n.gets(head+c.pin, content) })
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
		n.gets(head+digest([]byte("a")), []byte("a"))
		origin.wasAsked(0)
	})
}

func TestAnOutageOfTheNetworkEndsADownloadWithMirrorsToo(t *testing.T) {
	simulate(t, func(_ *testing.T, n *network) {
		n.serve(rackHost, silent).awayUntil = time.Now().Add(time.Hour)
		n.serve(headHost, silent).awayUntil = time.Now().Add(time.Hour)
		n.mirror(rack)
		n.takes(5*time.Second, 7*time.Second, func() { n.fails(head, "no route to host", impatient) })
	})
}

func TestAMirrorsFileMustAgreeWithTheBootServers(t *testing.T) {
	content := noise(t, 5000, 1)
	twin := slices.Clone(content)
	twin[100]++
	for why, mirror := range map[string]handler{
		"the size differs":    nginx(content[1:], longAgo),
		"the content differs": nginx(noise(t, 5000, 2), longAgo),
		"(rsync -t)":          nginx(twin, longAgo.Add(time.Hour)),
		"boot server's date":  chunked(twin),
	} {
		simulate(t, func(t *testing.T, n *network) {
			stale := n.serve(rackHost, mirror)
			n.serve(headHost, nginx(content, longAgo))
			n.mirror(rack)
			n.gets(head+"/f", content)
			n.gets(head+"/g", content)
			if stale.wasAsked(1); !strings.Contains(n.log(), why) {
				t.Errorf("%q is not in:\n%s", why, n.log())
			}
		})
	}
}

func TestAMirrorCostsTheBootServerOneSmallRequest(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		content := noise(t, 5000, 1)
		n.serve(rackHost, nginx(content, longAgo))
		origin := n.serve(headHost, inTurn(status(503), nginx(content, longAgo)))
		n.mirror(rack)
		n.gets(head, content)
		if origin.wasAsked(2); origin.requests.all()[1].Header.Get("Range") != "bytes=3976-4999" || !strings.Contains(n.log(), "from mirror") {
			t.Errorf("it asked for %v, and logged:\n%s", origin.requests.all()[1].Header, n.log())
		}
	})
}

func TestAMirrorsFileIsNotUsedOnItsOwnWord(t *testing.T) {
	old, current := noise(t, 5000, 1), noise(t, 5000, 1)
	current[100]++
	for name, c := range map[string]struct {
		server handler
		why    string
	}{
		"away":         {status(503), "503"},
		"without it":   {status(404), "404"},
		"with no date": {nginx(current, time.Unix(1, 0)), ""},
		"generating":   {chunked(current), ""},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, n *network) {
				n.serve(rackHost, nginx(old, time.Unix(1, 0)))
				n.serve(headHost, c.server)
				if n.mirror(rack); c.why == "" {
					n.gets(head, current)
				} else {
					n.fails(head, c.why, impatient)
				}
			})
		})
	}
}

func TestAnOldSignedFileOnAMirrorIsPassedOver(t *testing.T) {
	sign, keyed := newSigner(t)
	old, current := noise(t, 5000, 1), noise(t, 5000, 2)
	simulate(t, func(t *testing.T, n *network) {
		n.Trust = policy(t, keyed)
		n.serve(rackHost, files(map[string][]byte{"/f": old, "/f.minisig": sign(old)}))
		n.serve(headHost, files(map[string][]byte{"/f": current, "/f.minisig": sign(current)}))
		n.mirror(rack)
		n.gets(head+"/f", current)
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

func TestABadMirrorDoesNotUseUpAScriptsTimeout(t *testing.T) {
	content := noise(t, 10000, 1)
	for name, bad := range map[string]handler{"whole and wrong": static(noise(t, 10000, 2)), "silent": inTurn(status(503), silent)} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, n *network) {
				n.serve(rackHost, bad)
				slow := slowed(static(content), 200)
				n.serve(headHost, inTurn(breaking(slow, 5000), status(503, "Retry-After", "8"), slow))
				n.mirror(rack)
				n.gets(head+digest(content), content, Request{Timeout: 10 * time.Second})
			})
		})
	}
}
