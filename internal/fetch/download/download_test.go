package download

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/report"
)

// serve returns the URL of a server that answers every request with a status.
func serve(t *testing.T, status int) (*url.URL, *atomic.Int32) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return &url.URL{Scheme: "http", Host: server.Listener.Addr().String(), Path: "/file"}, &requests
}

// newDownloader returns a Downloader whose lease differs for every download.
func newDownloader(t *testing.T, mirrors ...*url.URL) *Downloader {
	leases := 0
	d := New(Config{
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
	origin, _ := serve(t, http.StatusOK)
	mirror, asked := serve(t, http.StatusServiceUnavailable)
	d := newDownloader(t, mirror)
	for range 3 {
		file, err := d.Get(t.Context(), origin, fetch.Request{}, 0)
		if err = errors.Join(err, file.Close()); err != nil {
			t.Fatal(err)
		}
	}
	if asked.Load() != 1 {
		t.Errorf("the mirror was asked %d times", asked.Load())
	}
}

func TestAScriptsTimeoutCountsAsAServerThatIsAway(t *testing.T) {
	busy, _ := serve(t, http.StatusServiceUnavailable)
	d := newDownloader(t)
	if _, err := d.Get(t.Context(), busy, fetch.Request{}, 50*time.Millisecond); !errors.Is(err, fetch.ErrTimedOut) || d.LastTimeout() == nil {
		t.Errorf("got %v, and the last timeout %v", err, d.LastTimeout())
	}
}
