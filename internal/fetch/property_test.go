package fetch

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

var (
	runs      = flag.Int("runs", 400, "how many sites each property test draws")
	firstSeed = flag.Uint64("seed", 1, "the seed of its first site")
)

const shebang = "#!ipxe\n"

// A site is servers, mirrors and a cache that are drawn from a seed. Every byte
// of a version is its number, so that any mixture shows. The seed fixes the
// site, but not the order in which parallel requests meet its faults.
type site struct {
	*network
	mu       sync.Mutex
	random   *rand.Rand
	size     int
	isScript bool
	pinned   bool
	style    int // of validator, the same everywhere so that they collide
	versions [][]byte
	current  map[byte]bool // versions that the boot server has held during the run
}

// A fileCopy is the state of the file at one URL of one server.
type fileCopy struct {
	number   byte
	modified time.Time
}

func (s *site) draw(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.random.IntN(n)
}

// newVersion needs s.mu. Most versions have the same size, which hides a mixture.
func (s *site) newVersion(modified time.Time, onBootServer bool) fileCopy {
	number, size := byte(len(s.versions)), s.size
	if s.random.IntN(8) == 0 {
		size += s.random.IntN(100)
	}
	content := bytes.Repeat([]byte{number}, size)
	if s.isScript {
		content = append([]byte(shebang), bytes.Repeat([]byte{'0' + number}, size)...)
	}
	s.versions, s.current[number] = append(s.versions, content), onBootServer
	return fileCopy{number, modified}
}

// send answers as a web server does, with the site's style of validator.
func (s *site) send(c fileCopy) handler {
	s.mu.Lock()
	content := s.versions[c.number]
	s.mu.Unlock()
	etag, modified := "", c.modified
	switch s.style {
	case 0: // a date alone
	case 1, 2: // nginx
		etag = fmt.Sprintf(`"%x-%x"`, modified.Unix(), len(content))
	case 3: // nginx, behind something that drops the date
		etag, modified = fmt.Sprintf(`"%x-%x"`, modified.Unix(), len(content)), time.Time{}
	case 4: // nginx, with a reproducible build's date
		etag, modified = fmt.Sprintf(`"1-%x"`, len(content)), time.Unix(1, 0)
	case 5: // a hash of the content
		etag, modified = fmt.Sprintf(`"v%d"`, c.number), time.Time{}
	case 6:
		etag = `W/"same"`
	default:
		modified = time.Time{}
	}
	return func(_ int, w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "application/octet-stream"); etag != "" {
			w.Header().Set("ETag", etag)
		}
		http.ServeContent(w, r, "", modified, bytes.NewReader(content))
	}
}

// store returns a function that gives a file's state, and now and then replaces
// the file first. A stale store begins with a version of its own, of the same date.
func (s *site) store(first fileCopy, stale, onBootServer bool) func() fileCopy {
	state, rewrites := first, s.draw(4)
	if stale {
		state = s.newVersion(first.modified, onBootServer)
	}
	if s.pinned && onBootServer && s.draw(10) > 0 {
		state, rewrites = first, 0
	}
	return func() fileCopy {
		s.mu.Lock()
		defer s.mu.Unlock()
		if rewrites > 0 && s.random.IntN(3) == 0 {
			rewrites--
			state = s.newVersion(time.Now(), onBootServer)
		}
		return state
	}
}

// faulty spoils a share of h's answers, which it draws once.
func (s *site) faulty(h handler) handler {
	share := []int{0, 30, 50, 70}[s.draw(4)]
	return func(n int, w http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Duration(s.draw(3)*s.draw(200)) * time.Millisecond)
		if s.draw(100) >= share {
			h(n, w, r)
			return
		}
		at := s.draw(s.size)
		faults := []handler{
			breaking(h, at), breaking(h, at/4), breaking(h, at/8), breaking(h, at/16), stalling(h, at), stalling(h, at/4),
			slowed(h, 1000), delayed(h, 20*time.Second), silent, shifted(h), without("Range", h), without("If-Range", h),
			status(503), status(429, "Retry-After", "3"),
		}
		faults[s.draw(len(faults))](n, w, r)
	}
}

// cache is a proxy that keeps a copy of each URL's file, and may lose it at any time.
func (s *site) cache(upstream func(path string) fileCopy, old fileCopy) handler {
	type entry struct {
		fileCopy
		fetched time.Time
	}
	var mu sync.Mutex
	entries, keepsDate := map[string]entry{}, s.draw(2) == 0
	if s.draw(2) == 0 {
		entries["/f"] = entry{old, time.Now().Add(-time.Minute)}
	}
	return func(n int, w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		e, hit := entries[r.URL.Path]
		if hit = hit && r.Header.Get("Cache-Control") == "" && s.draw(4) > 0; !hit {
			e = entry{upstream(r.URL.Path), time.Now()}
			entries[r.URL.Path] = e
		}
		mu.Unlock()
		if hit {
			w.Header().Set("Age", strconv.Itoa(int(time.Since(e.fetched).Seconds())))
		}
		if keepsDate {
			w.Header().Set("Date", e.fetched.UTC().Format(http.TimeFormat))
		}
		s.send(e.fileCopy)(n, w, r)
	}
}

// build draws the site, and returns the URL to fetch.
func (s *site) build() string {
	s.Timing.Unsplit, s.Timing.ServerRate = 4096, 2000
	s.size, s.style = 100+s.draw(6*4096), s.draw(8)
	s.isScript, s.pinned = s.draw(5) == 0, s.draw(4) == 0
	first := s.newVersion(time.Now().Add(-time.Duration(s.draw(2))*time.Hour), true)

	// The boot server has one address or two, and may redirect to either of two paths.
	addresses := []netip.Addr{netip.MustParseAddr(headHost), netip.MustParseAddr("192.0.2.11")}[:1+s.draw(2)]
	redirects := s.draw(3) == 0
	redirecting := func(h handler) handler {
		return func(n int, w http.ResponseWriter, r *http.Request) {
			if redirects && r.URL.Path == "/f" {
				status(302, "Location", []string{"/a", "/b"}[s.draw(2)])(n, w, r)
			} else if redirects && r.Header.Get("Range") != "" && s.draw(3) == 0 {
				status(403)(n, w, r) // as when a signed URL lapses
			} else {
				h(n, w, r)
			}
		}
	}
	var upstream func(string) fileCopy
	for _, address := range addresses {
		stores := map[string]func() fileCopy{}
		for _, path := range []string{"/f", "/a", "/b"} {
			stores[path] = s.store(first, s.draw(2) == 0, true)
		}
		upstream = func(path string) fileCopy { return stores[path]() }
		s.serve(address.String(), s.faulty(redirecting(func(n int, w http.ResponseWriter, r *http.Request) {
			s.send(stores[r.URL.Path]())(n, w, r)
		})))
	}
	s.BootServers = []string{"head"}
	s.lookup = func(string) []netip.Addr {
		i := s.draw(len(addresses))
		return slices.Concat(addresses[i:], addresses[:i])[:1+s.draw(len(addresses))]
	}
	s.hosts[headHost].awayUntil = time.Now().Add(time.Duration(s.draw(2)*s.draw(20)) * time.Second)

	if s.draw(4) == 0 {
		s.serve(otherHost, s.faulty(redirecting(s.cache(upstream, s.newVersion(first.modified.Add(-time.Hour), false)))))
		s.Proxy = parse(s.t, other)
	} else {
		s.mirror([]string{rack, other}[:s.draw(3)]...)
		for _, address := range []string{rackHost, otherHost}[:s.draw(3)] {
			store := s.store(first, s.draw(2) == 0, false)
			s.serve(address, s.faulty(func(n int, w http.ResponseWriter, r *http.Request) { s.send(store())(n, w, r) }))
		}
	}
	if s.pinned {
		return "http://head/f" + digest(s.versions[0])
	}
	return "http://head/f"
}

// check fetches the file, and reports whether that gave one.
func (s *site) check(address string) bool {
	f, err := s.try(address, Request{GiveUp: func(idle time.Duration, _ int64) bool { return idle > 15*time.Minute }})
	if err != nil {
		return false
	}
	got, err := io.ReadAll(f.Reader())
	must(s.t, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch number := slices.IndexFunc(s.versions, func(v []byte) bool { return bytes.Equal(v, got) }); {
	case number < 0:
		s.t.Errorf("the %d bytes are no whole version, but runs of %v\n%s", len(got), slices.Compact(got), s.log())
	case s.pinned && number != 0:
		s.t.Errorf("version %d is not the pinned one\n%s", number, s.log())
	case s.isScript && !s.current[byte(number)]:
		s.t.Errorf("version %d of the script is not the boot server's\n%s", number, s.log())
	}
	return true
}

// For more, run: go test ./internal/fetch -run OneWhole -v -runs 10000
func TestEveryResultIsOneWholeVersion(t *testing.T) {
	var files, inParts, requests int
	for seed := *firstSeed; seed < *firstSeed+uint64(*runs); seed++ {
		simulate(t, func(t *testing.T, n *network) {
			s := &site{network: n, random: rand.New(rand.NewPCG(seed, 0)), current: map[byte]bool{}}
			got, ranged := s.check(s.build()), false
			for _, h := range n.hosts {
				requests += len(h.requests.all())
				ranged = ranged || slices.ContainsFunc(h.requests.all(), func(r *http.Request) bool { return r.Header.Get("Range") != "" })
			}
			if got {
				files++
			}
			if got && ranged {
				inParts++
			}
			if t.Failed() {
				t.Logf("repeat this site with -seed %d -runs 1", seed)
			}
		})
	}
	t.Logf("%d runs made %d requests: %d gave a whole version (%d of them asked for ranges), and %d an error", *runs, requests, files, inParts, *runs-files)
	// Refusing everything, or never joining parts, would pass the checks above.
	if *runs >= 100 && (files < *runs*9/10 || inParts < *runs/5) {
		t.Error("too few runs gave a file, or asked for ranges")
	}
}
