package main

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// The folders are scanned, since that works on network file systems too, and
// inotify does not. A quick scan keeps up with their top levels. If they hold
// more than that, a full scan runs beside it, and no question waits for that.
const (
	quickEntries  = 2000
	quickInterval = time.Second
	maxQuickRest  = 5 * time.Second
	// refreshLimit is the longest that a question waits for a quick scan.
	refreshLimit = 100 * time.Millisecond
	// idleShare is the inverse of the part of a core that scans take while nobody asks.
	idleShare = 500
)

// A watcher keeps a catalog up to date with its folders.
type watcher struct {
	*catalog
	folders               []string
	hurryQuick, hurryFull chan struct{}
	tooLarge              chan struct{} // a quick scan has not seen everything

	scanning  sync.Mutex
	nextQuick chan struct{}      // is closed at the end of a quick scan that has yet to begin
	leftOut   map[location]error // and why
}

func newWatcher(folders []string, c *catalog) *watcher {
	return &watcher{
		catalog: c, folders: folders, nextQuick: make(chan struct{}), leftOut: map[location]error{},
		hurryQuick: make(chan struct{}, 1), hurryFull: make(chan struct{}, 1), tooLarge: make(chan struct{}, 1),
	}
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (w *watcher) scanQuickly(ctx context.Context) {
	for ctx.Err() == nil {
		w.scanning.Lock()
		done := w.nextQuick
		w.nextQuick = make(chan struct{})
		w.scanning.Unlock()

		start := time.Now()
		if !w.scan(ctx, quickEntries) {
			wake(w.tooLarge)
		}
		close(done)
		took := time.Since(start)
		rest(ctx, took, min(max(idleShare*took, quickInterval), maxQuickRest), w.hurryQuick)
	}
}

func (w *watcher) scanFully(ctx context.Context) {
	for {
		select {
		case <-w.tooLarge:
		case <-ctx.Done():
			return
		}
		start := time.Now()
		w.scan(ctx, math.MaxInt)
		took := time.Since(start)
		rest(ctx, took, idleShare*took, w.hurryFull)
	}
}

// rest waits for the longer time, or for the shorter one if it is hurried. With a
// scan's own time as that, it takes at most half of a core however many nodes ask.
func rest(ctx context.Context, shortest, longest time.Duration, hurry <-chan struct{}) {
	if retry.Sleep(ctx, shortest) != nil {
		return
	}
	select {
	case <-time.After(longest - shortest):
	case <-hurry:
	case <-ctx.Done():
	}
}

// refresh gives a quick scan the time to see the folders afresh. One scan serves
// all who are waiting.
func (w *watcher) refresh() {
	w.scanning.Lock()
	done := w.nextQuick
	w.scanning.Unlock()
	wake(w.hurryQuick)
	select {
	case <-done:
	case <-time.After(refreshLimit):
	}
}

// scan reads at most so many entries, and reports whether those were all.
func (w *watcher) scan(ctx context.Context, entries int) (complete bool) {
	seen, warned := map[location]bool{}, map[location]bool{}
	s := scan{folders: w.folders, budget: entries}
	s.warn = func(l location, err error) {
		warned[l] = true
		w.leaveOut(l, err)
	}
	s.found = func(l location) {
		seen[l] = true
		if _, err := w.update(l); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errNotOffered) {
			s.warn(l, unreadable(err))
		}
	}
	complete = s.run(ctx)
	covered := func(l location) bool { return complete || s.reached(l) }
	for _, f := range w.list() {
		if !seen[f.location] && covered(f.location) {
			s.found(f.location)
		}
	}
	w.scanning.Lock()
	defer w.scanning.Unlock()
	maps.DeleteFunc(w.leftOut, func(l location, _ error) bool { return !warned[l] && covered(l) })
	return complete
}

// leaveOut notes why something is not served, and logs that if it is new.
func (w *watcher) leaveOut(l location, why error) {
	w.scanning.Lock()
	defer w.scanning.Unlock()
	if known := w.leftOut[l]; known == nil || known.Error() != why.Error() {
		w.log.Printf("warning: %s is left out: %s", text.Escape(l.path()), text.Escape(why.Error()))
	}
	w.leftOut[l] = why
}
