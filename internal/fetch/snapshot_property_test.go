package fetch

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
)

// A busySite has a kernel and an initrd, which an administrator changes while a
// node boots. Its servers have the faults of a site.
type busySite struct {
	*site
	files    [2]*inode
	readTime int             // the most milliseconds, roughly, that 4 KiB take
	together map[[2]int]bool // pairs of whole versions that the boot server has held
	history  []inode         // each version, as it was finished
}

// An inode is a file on the server. An open answer goes on reading it, whatever
// is written to it, and also after another has taken its name.
type inode struct {
	content  []byte
	modified time.Time
	version  int // negative while it is being written
}

var sitePaths = []string{"/kernel", "/initrd"}

// newFile needs s.mu.
func (s *busySite) newFile(modified time.Time) *inode {
	number := s.newVersion(modified, true).number
	s.versions[number][0] = 0 // so that it is not taken for text
	f := inode{slices.Clone(s.versions[number]), modified, int(number)}
	s.history = append(s.history, inode{s.versions[number], modified, f.version})
	return &f
}

// change makes one change to the server's files.
func (s *busySite) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	s.together[[2]int{s.files[0].version, s.files[1].version}] = true
}

// administer replaces the files a few times, and returns how.
func (s *busySite) administer() (ways []string) {
	for range s.draw(4) {
		time.Sleep(time.Second + time.Duration(s.draw(4)*s.draw(2000))*time.Millisecond)
		way := []string{"rename", "overwrite", "copy"}[s.draw(3)]
		ways = append(ways, way)
		if way == "rename" {
			s.change(func() { s.files = [2]*inode{s.newFile(time.Now()), s.newFile(time.Now())} })
			continue
		}
		f, next, steps := s.files[s.draw(2)], (*inode)(nil), 1
		if way == "copy" {
			steps += s.draw(20)
		}
		s.change(func() { next = s.newFile(time.Now()) })
		for step := 1; step <= steps; step++ {
			s.change(func() {
				if *f = (inode{next.content[:len(next.content)*step/steps], time.Now(), -1}); step == steps {
					f.version, s.history[len(s.history)-1].modified = next.version, f.modified
				}
			})
			time.Sleep(time.Duration(s.draw(900)) * time.Millisecond)
		}
	}
	return ways
}

type openFile struct {
	site *busySite
	*inode
}

func (f openFile) ReadAt(p []byte, at int64) (int, error) {
	time.Sleep(time.Duration(f.site.draw(3)*f.site.draw(f.site.readTime)*len(p)/4096) * time.Millisecond)
	f.site.mu.Lock()
	defer f.site.mu.Unlock()
	return bytes.NewReader(f.content).ReadAt(p, at)
}

// smallReads lets a write come between the parts of one answer.
type smallReads struct{ io.ReadSeeker }

func (r smallReads) Read(p []byte) (int, error) { return r.ReadSeeker.Read(p[:min(len(p), 4096)]) }

func (s *busySite) serveFiles(files func() [2]*inode) handler {
	return s.faulty(func(_ int, w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		f := files()[slices.Index(sitePaths, r.URL.Path)]
		size, modified := int64(len(f.content)), f.modified
		s.mu.Unlock()
		if w.Header().Set("Content-Type", "application/octet-stream"); s.style > 0 {
			w.Header().Set("ETag", fmt.Sprintf(`"%x-%x"`, modified.Unix(), size))
		}
		http.ServeContent(struct{ http.ResponseWriter }{w}, r, "", modified, smallReads{io.NewSectionReader(openFile{s, f}, 0, size)})
	})
}

// engineFor offers the version that has the job's size and date, or a twin of it.
func (s *busySite) engineFor(job swarm.Job) *simulatedEngine {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := &simulatedEngine{content: make([]byte, job.Size), rate: float64(int(100) << s.random.IntN(16)), diesAt: s.random.IntN(2) * s.random.IntN(256)}
	for _, f := range s.history {
		if int64(len(f.content)) == job.Size && f.modified.Unix() == job.Date {
			copy(e.content, f.content)
		}
	}
	if s.random.IntN(4) == 0 {
		e.content[job.Size/2]++
		e.noProof = s.random.IntN(2) == 0
	}
	return e
}

func (s *busySite) build() {
	s.Timing.Unsplit, s.Timing.Connections, s.Timing.ServerRate, s.Timing.SwitchCost = 8192, 2, 2000, 0
	s.size, s.style = 4096+s.draw(6*4096), s.draw(2)
	s.newVersion(longAgo, false) // so that no file is all zeros
	stale := [2]*inode{s.newFile(longAgo), s.newFile(longAgo.Add(time.Minute))}
	began := time.Now().Add(-time.Duration(s.draw(2)) * time.Hour)
	s.change(func() { s.files = [2]*inode{s.newFile(began), s.newFile(began.Add(-time.Minute))} })
	s.serve(headHost, s.serveFiles(func() [2]*inode { return s.files }))

	// A mirror has old files, or a copy from before the changes, or the same folder.
	copied := [2]*inode{new(*s.files[0]), new(*s.files[1])}
	mirrors := s.draw(2) * (1 + s.draw(2))
	s.mirror([]string{rack, other}[:mirrors]...)
	for _, address := range []string{rackHost, otherHost}[:mirrors] {
		s.serve(address, s.serveFiles([]func() [2]*inode{
			func() [2]*inode { return stale }, func() [2]*inode { return copied }, func() [2]*inode { return s.files },
		}[s.draw(3)]))
	}
	if s.readTime = 300; s.draw(2) == 0 {
		s.readTime = 3000
		s.share(s.engineFor)
	}
}

// check boots, and reports whether that gave files.
func (s *busySite) check() bool {
	done := make(chan []string)
	go func() { done <- s.administer() }()
	time.Sleep(time.Duration(s.draw(2)*s.draw(3000)) * time.Millisecond)
	s.fetched = 1 << 30 // which gives the boot the timeout that it has for a real image
	got, err := s.boot(nil, sitePaths...)
	ways := <-done
	if err != nil {
		return false
	}
	var pair [2]int
	for i, content := range got {
		if pair[i] = slices.IndexFunc(s.versions, func(v []byte) bool { return bytes.Equal(v, content) }); pair[i] < 0 {
			s.t.Fatalf("after %v, the %d bytes of %s are no whole version, but runs of %v\n%s", ways, len(content), sitePaths[i], slices.Compact(content), s.log())
		}
	}
	if !s.together[pair] {
		s.t.Errorf("after %v, the versions %v were never on the server together\n%s", ways, pair, s.log())
	}
	return true
}

// For more, run: go test ./internal/fetch -run OneWhole -v -runs 10000
func TestEveryBootIsOneWholeSnapshot(t *testing.T) {
	booted, met := 0, map[string]int{"starting again from the boot file": 0, "from mirror": 0, "not the boot server's": 0, "with the swarm": 0, "other content": 0}
	for seed := *firstSeed; seed < *firstSeed+uint64(*runs); seed++ {
		simulate(t, func(t *testing.T, n *network) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("repeat this site with -seed %d -runs 1", seed)
				}
			})
			s := &busySite{site: &site{network: n, random: rand.New(rand.NewPCG(seed, 1)), current: map[byte]bool{}}, together: map[[2]int]bool{}}
			if s.build(); s.check() {
				booted++
			}
			for line := range met {
				met[line] += min(strings.Count(n.log(), line), 1)
			}
		})
	}
	t.Logf("of %d runs, %d gave a whole snapshot and %d an error; runs that logged each line: %v", *runs, booted, *runs-booted, met)
	// Refusing everything, or never using a mirror or the swarm, would pass the checks above.
	for line, count := range met {
		if *runs >= 400 && (count == 0 || booted < *runs*9/10) {
			t.Errorf("too few runs gave files, or logged %q", line)
		}
	}
}
