package fetch

import (
	"errors"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/report"
)

// newDownloader returns a Downloader whose lease differs for every download.
func newDownloader(t *testing.T, mirrors ...*url.URL) *Downloader {
	leases := 0
	d := NewDownloader(Config{
		Mirrors: mirrors, Status: report.NewLog(func(e report.Event) { t.Log(e.Text) }).Status(""),
		OtherPortReady: func() bool { return false },
		Route: func() Route {
			leases++
			return Route{BootServer: "127.0.0.1", HostName: fmt.Sprint("n", leases)}
		},
	})
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}

func TestABadMirrorIsRememberedAcrossLeases(t *testing.T) {
	origin := parse(t, serve(t, status(200)).URL)
	mirror := serve(t, status(503))
	d := newDownloader(t, parse(t, mirror.URL))
	for range 3 {
		file, err := d.Get(t.Context(), origin, Request{})
		if err = errors.Join(err, file.Close()); err != nil {
			t.Fatal(err)
		}
	}
	if asked := len(mirror.requests.all()); asked != 1 {
		t.Errorf("the mirror was asked %d times", asked)
	}
}

func TestAScriptsTimeoutCountsAsAServerThatIsAway(t *testing.T) {
	busy := parse(t, serve(t, status(503)).URL)
	d := newDownloader(t)
	if _, err := d.Get(t.Context(), busy, Request{Timeout: 50 * time.Millisecond}); !errors.Is(err, ErrTimedOut) || d.LastTimeout() == nil {
		t.Errorf("got %v, and the last timeout %v", err, d.LastTimeout())
	}
}
