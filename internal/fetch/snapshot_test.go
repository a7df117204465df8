package fetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/report"
)

// downloader returns a boot's Downloader on n's network.
func (n *network) downloader() *Downloader {
	d := NewDownloader(Config{
		Route:   func() Route { return Route{BootServer: headHost} },
		Mirrors: n.Mirrors, Swarm: n.Swarm, OtherPortReady: func() bool { return false },
		Status: report.NewLog(func(e report.Event) { n.lines.add(e.Text) }).Status(""),
	})
	d.client.Timing, d.client.Network, d.fetched = n.Timing, n, n.fetched
	n.t.Cleanup(func() { must(n.t, d.Close()) })
	return d
}

// boot does what a config that names some files does, and returns their bytes.
// Refuse, unless nil, stands for the load.
func (n *network) boot(refuse func([][]byte) error, paths ...string) (contents [][]byte, err error) {
	ctx, cancel := context.WithTimeout(n.t.Context(), 3*time.Hour)
	defer cancel()
	d := n.downloader()
	run := func() error {
		contents = nil
		for _, path := range paths {
			f, err := d.Get(ctx, parse(n.t, head+path), Request{})
			if err != nil {
				return err
			}
			content, err := readAll(f)
			must(n.t, err)
			contents = append(contents, content)
		}
		if err := d.CheckSnapshot(ctx); err != nil || refuse == nil {
			return err
		}
		return d.SuspectCopies(refuse(contents))
	}
	for err = run(); errs.Has[*RestartError](err); err = run() {
		if err := d.Restart(ctx, err); err != nil {
			return nil, err
		}
	}
	return contents, err
}

func (n *network) boots(want [][]byte, paths ...string) {
	n.t.Helper()
	if got, err := n.boot(nil, paths...); err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
		n.t.Fatalf("it did not get the files that were wanted: %v\n%s", err, n.log())
	}
}

func (h *host) asked() (lines []string) {
	for _, r := range h.requests.all() {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(r.Method, " ", r.URL.Path, " ", r.Header.Get("Range"))))
	}
	return lines
}

func dated(content []byte, date time.Time) handler {
	return func(_ int, w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", date, bytes.NewReader(content))
	}
}

func TestTheCheckIsOneSmallRequestForEachFileInOrder(t *testing.T) {
	const node = "/02:00:00:00:00:11?assetkey=Zq8xK2mPvR7tW4nB9cLd3FhJ"
	content := noise(t, 2000, 1)
	simulate(t, func(t *testing.T, n *network) {
		plain := with(chunked(content), "Content-Length", "2000", "Last-Modified", longAgo.Format(http.TimeFormat))
		origin := n.serve(headHost, func(i int, w http.ResponseWriter, r *http.Request) {
			map[bool]handler{true: plain, false: dated(content, longAgo)}[r.URL.Path == "/plain"](i, w, r)
		})
		n.takes(0, 0, func() {
			n.boots([][]byte{content, content, content, content}, "/plain", "/pinned"+digest(content), "/kernel"+node, "/runtime"+node)
		})
		want := []string{"HEAD /plain", "GET /kernel/02:00:00:00:00:11 bytes=976-1999", "GET /runtime/02:00:00:00:00:11 bytes=976-1999"}
		if got := origin.asked()[4:]; !slices.Equal(got, want) {
			t.Errorf("it asked %q, want %q", got, want)
		}
	})
}

func TestWhatIsGeneratedOrAllowedOnceIsAskedForOnce(t *testing.T) {
	content, script := noise(t, 2000, 1), []byte(shebang)
	for path, c := range map[string]struct {
		content []byte
		serve   func([]byte) handler
	}{
		"/no-length":                       {content, chunked},
		"/no-date":                         {content, func(b []byte) handler { return dated(b, time.Time{}) }},
		"/weak-tag":                        {content, func(b []byte) handler { return with(dated(b, time.Time{}), "ETag", `W/"a"`) }},
		"/no-store":                        {content, func(b []byte) handler { return with(dated(b, time.Now()), "Cache-Control", "no-store") }},
		"/dated-now":                       {script, func(b []byte) handler { return dated(b, time.Now()) }},
		"/f?token=1":                       {content, static},
		"/f?X-Amz-Signature=1":             {content, static},
		"/f?id=Zq8xK2mPvR7tW4nB9cLd3FhJ":   {content, static},
		"/Zq8xK2mPvR7tW4nB9cLd3FhJ/initrd": {content, static},
	} {
		t.Run(path, func(t *testing.T) {
			simulate(t, func(_ *testing.T, n *network) {
				origin := n.serve(headHost, c.serve(c.content))
				n.takes(0, 0, func() { n.boots([][]byte{c.content}, path) })
				origin.wasAsked(1)
			})
		})
	}
}

func TestARefusedCheckStopsNoBoot(t *testing.T) {
	content := noise(t, 2000, 1)
	for _, code := range []int{403, 404, 405, 410, 500, 501} {
		simulate(t, func(_ *testing.T, n *network) {
			n.serve(headHost, inTurn(static(content), status(code)))
			n.boots([][]byte{content}, "/f")
		})
	}
}

func TestAServerThatIsAwayAtTheCheckIsWaitedFor(t *testing.T) {
	old, current := noise(t, 2000, 1), noise(t, 2000, 2)
	simulate(t, func(t *testing.T, n *network) {
		n.serve(headHost, inTurn(static(old), status(503), status(503), static(current)))
		n.boots([][]byte{current}, "/f")
		n.serve(headHost, inTurn(static(old), status(503)))
		if _, err := n.boot(nil, "/f"); err == nil || !strings.Contains(err.Error(), "asking whether the files have changed") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAChangeDuringADownloadStartsTheConfigAgain(t *testing.T) {
	kernels, initrds := [][]byte{noise(t, 2000, 1), noise(t, 2000, 2)}, [][]byte{noise(t, 3*threshold, 3), noise(t, 3*threshold, 4)}
	simulate(t, func(_ *testing.T, n *network) {
		// The kernel has no date, so only the initrd's change tells of its own.
		n.serve(headHost, func(i int, w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/k" {
				chunked(kernels[min(i, 1)])(i, w, r)
			} else {
				static(initrds[min(i-1, 1)])(i, w, r)
			}
		})
		n.boots([][]byte{kernels[1], initrds[1]}, "/k", "/i")
	})
}

func TestDatesThatNeverAgreeEndInABoot(t *testing.T) {
	content := noise(t, 2000, 1)
	for name, date := range map[string]func(int) time.Time{
		"servers behind one address": func(i int) time.Time { return longAgo.Add(time.Duration(i) * time.Second) },
		"a server that dates it now": func(int) time.Time { return time.Now() },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, n *network) {
				origin := n.serve(headHost, func(i int, w http.ResponseWriter, r *http.Request) { dated(content, date(i))(i, w, r) })
				n.boots([][]byte{content}, "/f")
				origin.wasAsked(6)
			})
		})
	}
}

func TestAFileThatNeverSettlesIsAFault(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		n.serve(headHost, func(i int, w http.ResponseWriter, r *http.Request) { nginx(noise(t, 2000+i, 1), time.Now())(i, w, r) })
		n.takes(30*time.Second, time.Minute, func() {
			_, err := n.boot(nil, "/f")
			if fault := report.Explain(err); fault.Code != report.FetchFailed || !strings.Contains(fault.Cause, "/f has changed") || !strings.Contains(fault.Next[0], "rename") {
				t.Errorf("got %+v", fault)
			}
		})
	})
}

func TestAMirrorsFileThatTurnsOutBadComesFromTheBootServer(t *testing.T) {
	content := noise(t, 5000, 1)
	damaged := slices.Clone(content)
	damaged[100]++
	errBad := report.NewFault(report.BadInitrd, "it is damaged")
	simulate(t, func(t *testing.T, n *network) {
		n.serve(headHost, nginx(content, longAgo))
		mirror := n.serve(rackHost, nginx(damaged, longAgo))
		n.mirror(rack)
		_, err := n.boot(func(got [][]byte) error {
			if !bytes.Equal(got[0], content) {
				return errBad
			}
			return nil
		}, "/f")
		must(t, err)
		if _, err := n.boot(func([][]byte) error { return errBad }, "/f"); !errors.Is(err, errBad) {
			t.Errorf("the boot server's own bad file gave %v", err)
		}
		mirror.wasAsked(2)
	})
}

func TestAConfigWithNoLengthIsConfirmed(t *testing.T) {
	const whole, start = "default b\nlabel a\nlabel b\n", "default b\nlabel a\n"
	for name, c := range map[string]struct {
		answers []string
		want    string
	}{
		"sound":              {[]string{whole, whole}, whole},
		"cut at a line":      {[]string{start, whole, whole}, whole},
		"cut in a line":      {[]string{start + "lab", whole, whole}, whole},
		"cut twice":          {[]string{"", start, whole, whole}, whole},
		"cut the next time":  {[]string{whole, start}, whole},
		"with a token":       {[]string{"#1\n" + whole, "#2\n" + whole}, "#2\n" + whole},
		"cut, with a token":  {[]string{"#1\n" + start, "#2\n" + whole, "#3\n" + whole}, "#3\n" + whole},
		"good for one boot":  {[]string{whole, "localboot 0\n"}, whole},
		"good for one asker": {[]string{whole, "403"}, whole},
	} {
		t.Run(name, func(t *testing.T) {
			n, s := newNode(t), serve(t, func(i int, w http.ResponseWriter, r *http.Request) {
				if c.answers[i] == "403" {
					status(403)(i, w, r)
				} else {
					raw(t, "HTTP/1.0 200 OK\r\n\r\n"+c.answers[i])(i, w, r)
				}
			})
			n.gets(s.URL, []byte(c.want), Request{BootFile: true})
			if len(s.requests.all()) != len(c.answers) || strings.Contains(n.log(), "warning") != slices.Contains(c.answers, "403") {
				t.Errorf("it took %d requests, and logged:\n%s", len(s.requests.all()), n.log())
			}
		})
	}
	growing := serve(t, func(i int, w http.ResponseWriter, r *http.Request) {
		raw(t, "HTTP/1.0 200 OK\r\n\r\n"+strings.Repeat("a\n", i+1))(i, w, r)
	})
	newNode(t).fails(growing.URL, "each answer is longer", Request{Config: true})
}
