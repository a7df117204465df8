package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// progress says in one line how a file's swarm is going.
func (o *offer) progress() string {
	sum, size, stats := o.tracker.sum(), o.torrent.Length(), o.torrent.Stats()
	done := ""
	if sum.downloading > 0 {
		done = fmt.Sprintf(" (%.0f%% done)", 100-100*float64(sum.left)/float64(size)/float64(sum.downloading))
	}
	return fmt.Sprintf("%d downloading%s, %d seeding, %d finished; copies sent: %.1f by this server, %.1f by peers",
		sum.downloading, done, sum.seeding, sum.finished,
		float64(stats.BytesWrittenData.Int64())/float64(size), float64(sum.uploaded)/float64(size))
}

func (s server) status(w http.ResponseWriter, r *http.Request) {
	if err := s.refresh(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	var page strings.Builder
	s.mu.Lock()
	for _, warning := range s.warnings {
		fmt.Fprintf(&page, "warning: %s\n", text.Escape(warning))
	}
	s.mu.Unlock()
	files := s.list()
	if len(files) == 0 {
		fmt.Fprintf(&page, "no file of %d MiB or more is in %s\n", swarm.MinSize>>20, strings.Join(s.folders, ", "))
	}
	for _, f := range files {
		state := ""
		switch _, err := only(files, f.size, f.date.Sec); {
		case f.offer == nil && !f.settled():
			state = "not offered: " + errUnsettled.Error()
		case f.offer == nil:
			state = "not offered: " + f.obstacle.Error()
		case err != nil:
			state = "not offered to nodes: " + err.Error()
		default:
			state = f.progress()
		}
		fmt.Fprintf(&page, "%s, %s\n    %s\n", text.Escape(f.path()), text.Size(f.size), text.Escape(state))
	}
	send(w, "text/plain; charset=utf-8", []byte(page.String()))
}

// logProgress logs each swarm whose figures have changed, until ctx ends.
func (s server) logProgress(ctx context.Context) {
	for logged := map[*offer]string{}; retry.Sleep(ctx, announceInterval) == nil; {
		now := map[*offer]string{}
		for _, f := range s.list() {
			if f.offer == nil || f.tracker.sum() == (totals{}) && logged[f.offer] == "" {
				continue
			}
			if now[f.offer] = f.progress(); now[f.offer] != logged[f.offer] {
				s.log.Printf("%s: %s", text.Escape(f.path()), now[f.offer])
			}
		}
		logged = now
	}
}

// printStatus shows the status page of a server, which may be this machine's.
func printStatus(ctx context.Context, address string, out io.Writer) error {
	if strings.HasPrefix(address, ":") {
		address = "localhost" + address
	}
	page, err := serverClient{address, &http.Transport{DisableKeepAlives: true}}.get(ctx, statusPath, nil)
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(page)) {
		if _, err := fmt.Fprintln(out, text.Escape(strings.TrimSuffix(line, "\n"))); err != nil {
			return err
		}
	}
	return nil
}
