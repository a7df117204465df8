package restage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/lab/fixture"
)

const size = 2 << 20

var (
	monday, tuesday = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC), time.Date(2026, 1, 6, 0, 0, 0, 0, time.UTC)
	stock           = fixture.Noise(size)
)

// changedAt returns the stock file with one other byte.
func changedAt(i int) string { return stock[:i] + string([]byte{^stock[i]}) + stock[i+1:] }

// A site is a server with one file under every name, and a node that stages it.
type site struct {
	*testing.T
	url, run, dir string

	mu       sync.Mutex
	content  string
	date     time.Time
	before   func(http.ResponseWriter, *http.Request) (done bool)
	sent     int
	warnings []string
}

func newSite(t *testing.T) *site {
	s := &site{T: t, run: filepath.Join(t.TempDir(), "run"), dir: t.TempDir(), content: stock, date: monday}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.before == nil || !s.before(w, r) {
			http.ServeContent(counter{w, &s.sent}, r, "", s.date, strings.NewReader(s.content))
		}
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

type counter struct {
	http.ResponseWriter
	sent *int
}

func (c counter) Write(p []byte) (int, error) {
	*c.sent += len(p)
	return c.ResponseWriter.Write(p)
}

func (s *site) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// session opens the stage as ibboot stage does, or as ibboot reboot does.
func (s *site) session(staging bool, use func(*Stage, *fetch.Downloader)) {
	s.Helper()
	stage, err := Open(s.run)
	fixture.Check(s, err)
	if staging {
		fixture.Check(s, stage.Begin(s.dir, func(error) {}))
	}
	status := report.NewLog(func(e report.Event) {
		if e.Level == report.Warning {
			s.warnings = append(s.warnings, e.Text)
		}
	}).Status("")
	d := fetch.NewDownloader(fetch.Config{
		Keeper: stage, Status: status, Mode: mode.Mode{InService: true, Impatient: true, Restage: true, CheckOnly: staging},
		Route: func() fetch.Route { return fetch.Route{} }, OtherPortReady: func() bool { return false },
	})
	use(stage, d)
	fixture.Check(s, errors.Join(d.Close(), stage.Close()))
}

func (s *site) open(d *fetch.Downloader, name string) (*payload.File, error) {
	u, err := url.Parse(s.url + name)
	fixture.Check(s, err)
	return d.Get(s.Context(), u, fetch.Request{})
}

// get checks that a run ends with the server's file, and reports whether it took a staged one.
func (s *site) get(staging bool, name string) (reused bool) {
	s.Helper()
	s.change(func() { s.sent = 0 })
	s.session(staging, func(stage *Stage, d *fetch.Downloader) {
		f, err := s.open(d, name)
		fixture.Check(s, err)
		got, err := io.ReadAll(f.Reader())
		if fixture.Check(s, errors.Join(err, f.Close())); string(got) != s.content {
			s.Fatalf("%s is not the server's file", name)
		}
		if staging {
			fixture.Check(s, stage.Commit())
		}
	})
	s.change(func() { reused = s.sent < 8<<10 })
	return reused
}

func (s *site) staged() []string {
	names, err := filepath.Glob(filepath.Join(s.dir, diskName, "*"))
	fixture.Check(s, err)
	return names
}

func TestWhatIsReused(t *testing.T) {
	t.Parallel()
	pin := "#sha256=" + fixture.Hash(stock)
	grendel := func(c string) string { return "/boot/" + strings.Repeat(c, 20) + "/file/initrd-0" }
	redirect := func(to string) func(http.ResponseWriter, *http.Request) bool {
		return func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == "/image" {
				http.Redirect(w, r, to, http.StatusFound)
			}
			return r.URL.Path == "/image"
		}
	}
	for name, test := range map[string]struct {
		first, then  string
		setUp, later func(*site)
		reused       bool
	}{
		"unchanged":             {reused: true},
		"a newer file":          {later: func(s *site) { s.content, s.date = changedAt(size/2), tuesday }},
		"an older file":         {later: func(s *site) { s.content, s.date = changedAt(size/2), monday.Add(-time.Hour) }},
		"another end":           {later: func(s *site) { s.content = changedAt(size - 1) }},
		"another size":          {later: func(s *site) { s.content = stock[1:] }},
		"a twin at another URL": {then: "/other", later: func(s *site) { s.content = changedAt(size / 2) }},
		"a twin by a query":     {first: "/image?stage=a", then: "/image?stage=b", later: func(s *site) { s.content = changedAt(size / 2) }},
		"a twin by a redirect": {
			setUp: func(s *site) { s.before = redirect("/a") },
			later: func(s *site) { s.before, s.content = redirect("/b"), changedAt(size/2) },
		},
		"no date":                    {setUp: func(s *site) { s.date = time.Time{} }, later: func(s *site) { s.content = changedAt(size / 2) }},
		"a build's date":             {setUp: func(s *site) { s.date = time.Unix(1, 0) }, later: func(s *site) { s.content = changedAt(size / 2) }},
		"just written":               {setUp: func(s *site) { s.date = time.Now() }, reused: true},
		"pinned, no date":            {first: "/a" + pin, then: "/b" + pin, setUp: func(s *site) { s.date = time.Time{} }, reused: true},
		"another pin":                {first: "/a" + pin, then: "/a#sha256=" + fixture.Hash(changedAt(9)), later: func(s *site) { s.content = changedAt(9) }},
		"a twin by a token":          {first: "/image?token=1", then: "/image?token=2", later: func(s *site) { s.content = changedAt(size / 2) }},
		"Grendel's tokens":           {first: grendel("a1"), then: grendel("b2"), reused: true},
		"a write to the staged file": {later: func(s *site) { fixture.Check(s, os.WriteFile(s.staged()[0], []byte(changedAt(9)), 0)) }},
		"a disk that has changed it": {first: "/a" + pin, then: "/a" + pin, later: func(s *site) {
			info, err := os.Stat(s.staged()[0])
			fixture.Check(s, err)
			fixture.Check(s, errors.Join(os.WriteFile(s.staged()[0], []byte(changedAt(9)), 0), os.Chtimes(s.staged()[0], time.Time{}, info.ModTime())))
		}},
		"the staged file is cut":  {later: func(s *site) { fixture.Check(s, os.Truncate(s.staged()[0], 100)) }},
		"the staged file is gone": {later: func(s *site) { fixture.Check(s, os.RemoveAll(filepath.Join(s.dir, diskName))) }},
		"the list is damaged":     {later: func(s *site) { fixture.Check(s, os.WriteFile(filepath.Join(s.run, listName), []byte("{"), 0)) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			apply := func(change func(*site)) {
				if change != nil {
					s.change(func() { change(s) })
				}
			}
			apply(test.setUp)
			s.get(true, cmp.Or(test.first, "/image"))
			apply(test.later)
			if reused := s.get(false, cmp.Or(test.then, "/image")); reused != test.reused {
				t.Errorf("reused is %t", reused)
			}
			if warned := strings.Contains(fmt.Sprint(s.warnings), "is not kept"); warned != (name == "no date" || name == "a build's date") {
				t.Errorf("the warnings are %q", s.warnings)
			}
		})
	}
}

// Whatever happens in between, a run ends with the server's file, and one copy is staged.
func TestRandomHistories(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		s, random, current := newSite(t), rand.New(rand.NewPCG(seed, 0)), false
		for step := range 12 {
			switch staging := random.IntN(2) == 0; random.IntN(3) {
			case 0:
				s.change(func() {
					s.content, s.date = changedAt(random.IntN(size)), monday.Add(time.Duration(step+1)*time.Second)
				})
				current = false
			default:
				if reused := s.get(staging, "/image"); reused != current || staging && len(s.staged()) != 1 {
					t.Fatalf("seed %d, step %d: reused is %t, and the files are %q", seed, step, reused, s.staged())
				}
				current = current || staging
			}
		}
	}
}

func TestARunThatIsNotCommittedLeavesTheEarlierStage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.get(true, "/image")
	s.session(true, func(_ *Stage, d *fetch.Downloader) {
		f, err := s.open(d, "/other")
		fixture.Check(t, errors.Join(err, f.Close()))
	})
	if !s.get(false, "/image") || len(s.staged()) != 1 {
		t.Errorf("the files are %q", s.staged())
	}
}

// A load joins, slices and frees its files, which must leave the staged ones alone.
func TestALoadLeavesTheStagedFileWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.get(true, "/image")
	s.session(false, func(_ *Stage, d *fetch.Downloader) {
		first, err := s.open(d, "/image")
		fixture.Check(t, err)
		second, err := s.open(d, "/image")
		fixture.Check(t, err)
		slice, err := second.Slice("a section", 4096, size/2)
		fixture.Check(t, err)
		joined, err := payload.Join([]payload.Initrd{{File: first}, {File: slice}})
		fixture.Check(t, err)
		got, err := io.ReadAll(joined.Reader())
		if fixture.Check(t, errors.Join(err, joined.Close(), first.Close(), second.Close())); string(got) != stock+"\x00\x00\x00\x00"+stock[4096:][:size/2] {
			t.Error("the joined initrd is wrong")
		}
	})
	if fixture.ReadFile(t, s.staged()[0]) != stock {
		t.Error("the staged file has changed")
	}
}

func TestRoomCountsEveryNewFileBeforeItsDownload(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.get(true, "/old")
	s.session(true, func(stage *Stage, d *fetch.Downloader) {
		var refused error
		stage.room, stage.refuse = size*3/2, func(err error) { refused = err }
		for _, name := range []string{"/old", "/new"} {
			f, err := s.open(d, name)
			fixture.Check(t, errors.Join(err, f.Close()))
		}
		if _, err := s.open(d, "/more"); err == nil || !strings.Contains(fmt.Sprint(refused), "staging needs at least 4.0 MiB") {
			t.Errorf("got %v, and %v", err, refused)
		}
	})
}

func TestOnlyTheOwnerCanRead(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	fixture.Check(t, os.Mkdir(s.run, 0o755))
	s.get(true, "/image?password=secret")
	for _, top := range []string{s.run, filepath.Join(s.dir, diskName)} {
		fixture.Check(t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
			if err == nil && (info.Mode().Perm()&0o077 != 0 || !info.IsDir() && strings.Contains(fixture.ReadFile(t, path), "secret")) {
				t.Errorf("%s has mode %v, or holds the URL", path, info.Mode())
			}
			return err
		}))
	}
}

func TestALinkInPlaceOfTheFolderIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	fixture.Check(t, os.Symlink(t.TempDir(), filepath.Join(s.dir, diskName)))
	s.session(false, func(stage *Stage, _ *fetch.Downloader) {
		if stage.Begin(s.dir, nil) == nil {
			t.Error("it followed the link")
		}
	})
}

func TestOneAtATimeAndClear(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.get(true, "/image")
	others := filepath.Join(s.dir, diskName, "notes")
	fixture.Check(t, os.WriteFile(others, nil, 0o600))
	s.session(false, func(stage *Stage, _ *fetch.Downloader) {
		if _, err := Open(s.run); !errors.Is(err, ErrBusy) {
			t.Errorf("a second run got %v", err)
		}
		fixture.Check(t, stage.Clear(""))
	})
	if left := s.staged(); len(left) != 1 || left[0] != others || s.get(false, "/image") {
		t.Errorf("the files are %q", left)
	}
}

func FuzzReadList(f *testing.F) {
	f.Add(`{"version":1,"folder":"/run/ibboot/stage","files":[{"name":"staged-A","size":1,"sha256":"AA=="}]}`)
	f.Fuzz(func(t *testing.T, content string) {
		if l, err := readList(fixture.TempFile(t, content)); err != nil || l.Version != listVersion && l.Files != nil {
			t.Errorf("got %v, %v", l, err)
		}
	})
}
