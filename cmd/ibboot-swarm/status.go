package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/cmd/ibboot-swarm/internal/public"
	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// A status is what the server tells anyone who asks. docs/swarm.md describes its JSON.
type status struct {
	Version  int          `json:"version"`
	Files    []fileStatus `json:"files"`
	Warnings []string     `json:"warnings"`
	Private  int          `json:"private"`
}

const statusVersion = 1

type fileStatus struct {
	Path      string    `json:"path"`
	Size      int64     `json:"size"`
	Date      time.Time `json:"date"`
	OfferedTo string    `json:"offered_to"`
	Reason    string    `json:"reason,omitempty"` // why it is not offered to all
	Swarm     *progress `json:"swarm,omitempty"`  // once it has been hashed
}

// The nodes that a file may be offered to.
const (
	toAll      = "all"
	toVerified = "verified"
	toNone     = "none"
)

// A progress is how a file's swarm is going.
type progress struct {
	Downloading  int   `json:"downloading"`
	Seeding      int   `json:"seeding"`
	Finished     int   `json:"finished"`
	BytesLeft    int64 `json:"bytes_left"`
	SentByServer int64 `json:"bytes_sent_by_server"`
	SentByPeers  int64 `json:"bytes_sent_by_peers"`
}

func (o *offer) progress() progress {
	sum, stats := o.tracker.sum(), o.torrent.Stats()
	return progress{sum.downloading, sum.seeding, sum.finished, sum.left, stats.BytesWrittenData.Int64(), sum.uploaded}
}

func (p progress) line(size int64) string {
	done := ""
	if p.Downloading > 0 {
		done = fmt.Sprintf(" (%.0f%% done)", 100-100*float64(p.BytesLeft)/float64(size)/float64(p.Downloading))
	}
	return fmt.Sprintf("%d downloading%s, %d seeding, %d finished; copies sent: %.1f by this server, %.1f by peers",
		p.Downloading, done, p.Seeding, p.Finished, float64(p.SentByServer)/float64(size), float64(p.SentByPeers)/float64(size))
}

func (s server) status() status {
	s.refresh()
	wake(s.hurryFull)
	now := status{Version: statusVersion, Files: []fileStatus{}, Warnings: []string{}}
	files := s.current(func(*file) bool { return true })
	for _, f := range files {
		now.Files = append(now.Files, statusOf(f, files))
	}
	s.scanning.Lock()
	leftOut := maps.Clone(s.leftOut)
	s.scanning.Unlock()
	for l, why := range leftOut {
		if _, err := l.parent().stat(); err != nil || errors.Is(why, public.ErrPrivate) || errors.Is(why, fs.ErrPermission) {
			now.Private++
		} else {
			now.Warnings = append(now.Warnings, fmt.Sprintf("%s is left out: %v", l.path(), why))
		}
	}
	slices.Sort(now.Warnings)
	return now
}

func statusOf(f file, all []file) fileStatus {
	s := fileStatus{Path: f.path(), Size: f.size, Date: time.Unix(f.date.Sec, 0).UTC(), OfferedTo: toAll}
	if f.offer != nil {
		s.Swarm = new(f.progress())
	}
	switch _, err := only(all, f.size, f.date.Sec); {
	case f.offer == nil && !f.settled():
		s.OfferedTo, s.Reason = toNone, errUnsettled.Error()
	case f.offer == nil:
		s.OfferedTo, s.Reason = toNone, f.obstacle.Error()
	case err != nil:
		s.OfferedTo, s.Reason = toNone, err.Error()
	case f.proof == nil:
		s.OfferedTo, s.Reason = toVerified, errUnproved.Error()
	case f.proof.Ranges == nil:
		s.OfferedTo, s.Reason = toVerified, noProofReason
	}
	return s
}

func (s status) page() []byte {
	var page bytes.Buffer
	for _, warning := range s.Warnings {
		fmt.Fprintf(&page, "warning: %s\n", text.Escape(warning))
	}
	if s.Private > 0 {
		fmt.Fprintf(&page, "warning: files that not everyone may read are left out; the server's log names them (%d)\n", s.Private)
	}
	if len(s.Files) == 0 {
		fmt.Fprintf(&page, "no file in the server's folders has %d MiB or more and is readable by everyone\n", swarm.MinSize>>20)
	}
	for _, f := range s.Files {
		fmt.Fprintf(&page, "%s, %s\n", text.Escape(f.Path), text.Size(f.Size))
		switch {
		case f.Swarm == nil:
			fmt.Fprintf(&page, "    not offered: %s\n", text.Escape(f.Reason))
		case f.OfferedTo == toNone:
			fmt.Fprintf(&page, "    not offered to nodes: %s\n", text.Escape(f.Reason))
		case f.OfferedTo == toVerified:
			fmt.Fprintf(&page, "    %s\n    %s: %s\n", f.Swarm.line(f.Size), onlyVerified, f.Reason)
		default:
			fmt.Fprintf(&page, "    %s\n", f.Swarm.line(f.Size))
		}
	}
	return page.Bytes()
}

func (s server) statusPage(w http.ResponseWriter, _ *http.Request) {
	send(w, "text/plain; charset=utf-8", s.status().page())
}

func (s server) statusJSON(w http.ResponseWriter, _ *http.Request) {
	body, err := json.MarshalIndent(s.status(), "", "  ")
	if err != nil { // a file's date is past the year 9999
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	send(w, "application/json", append(body, '\n'))
}

// logProgress forgets silent peers, and logs each swarm whose figures have
// changed, until ctx ends.
func (s server) logProgress(ctx context.Context) {
	for logged := map[*offer]progress{}; retry.Sleep(ctx, announceInterval) == nil; {
		now := map[*offer]progress{}
		for _, f := range s.filter(func(f *file) bool {
			return f.offer != nil && (f.tracker.sum() != totals{} || logged[f.offer] != progress{})
		}) {
			f.tracker.expire()
			if now[f.offer] = f.progress(); now[f.offer] != logged[f.offer] {
				s.log.Printf("%s: %s", text.Escape(f.path()), now[f.offer].line(f.size))
			}
		}
		logged = now
	}
}

// printStatus shows the status of a server, which may be this machine's.
func printStatus(ctx context.Context, address string, asJSON bool, out io.Writer) error {
	if strings.HasPrefix(address, ":") {
		address = "localhost" + address
	}
	server := serverClient{address, &http.Transport{DisableKeepAlives: true}}
	if asJSON {
		return printJSONStatus(ctx, server, out)
	}
	page, err := server.get(ctx, statusPath, nil)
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

// printJSONStatus passes on the server's own JSON, with any fields that a later
// release has added.
func printJSONStatus(ctx context.Context, server serverClient, out io.Writer) error {
	body, err := server.get(ctx, statusJSONPath, nil)
	if err != nil {
		return err
	}
	var s status
	if json.Unmarshal(body, &s) != nil || s.Version == 0 {
		return fmt.Errorf("the server %s: %w", server.address, errForeignAnswer)
	}
	_, err = out.Write(body)
	return err
}
