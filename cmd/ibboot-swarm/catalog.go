package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/anacrolix/torrent"
	"github.com/anacrolix/torrent/metainfo"

	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// scanInterval is how often the folders are looked at while no node asks. Unlike
// inotify, that works on network file systems too.
const scanInterval = time.Second

// A catalog holds the large files under some folders, and seeds those that are ready.
type catalog struct {
	folders []string
	engine  *torrent.Client
	log     *log.Logger

	hurry   chan struct{} // asks for a scan now
	scanned chan struct{} // wakes the hasher

	mu       sync.Mutex
	files    map[string]*file // by path
	offers   map[metainfo.Hash]*offer
	rereads  *retry.Backoff // paces files that could not be read
	warnings []string       // of the last scan
	nextScan chan struct{}  // is closed at the end of a scan that has yet to begin
}

func newCatalog(folders []string, engine *torrent.Client, log *log.Logger) *catalog {
	return &catalog{
		folders: folders, engine: engine, log: log, hurry: make(chan struct{}, 1), scanned: make(chan struct{}, 1),
		files: map[string]*file{}, offers: map[metainfo.Hash]*offer{}, nextScan: make(chan struct{}),
		rereads: retry.New(0, 2*scanInterval, time.Minute),
	}
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// run keeps the catalog up to date until ctx ends.
func (c *catalog) run(ctx context.Context) {
	var hasher sync.WaitGroup
	hasher.Go(func() { c.hashAll(ctx) })
	for ctx.Err() == nil {
		start := time.Now()
		c.scan()
		// However many nodes ask, a large folder takes at most half of one core.
		took := time.Since(start)
		if retry.Sleep(ctx, took) != nil {
			break
		}
		select {
		case <-time.After(max(scanInterval, 20*took)):
		case <-c.hurry:
		case <-ctx.Done():
		}
	}
	hasher.Wait()
	c.replace(nil)
}

func (c *catalog) scan() {
	c.mu.Lock()
	done := c.nextScan
	c.nextScan = make(chan struct{})
	c.mu.Unlock()
	defer close(done)

	found := findFiles(c.folders)
	c.mu.Lock()
	known := c.warnings
	c.warnings = found.warnings
	c.mu.Unlock()
	for _, warning := range found.warnings {
		if !slices.Contains(known, warning) {
			c.log.Printf("warning: %s", text.Escape(warning))
		}
	}
	c.replace(found.files)
	wake(c.scanned)
}

// replace makes found the catalog's files, but for those that have not changed.
func (c *catalog) replace(found map[string]*file) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for path, old := range c.files {
		switch f := found[path]; {
		case f != nil && f.stamp == old.stamp:
			found[path] = old
		case old.offer != nil:
			delete(c.offers, old.torrent.InfoHash())
			old.torrent.Drop()
			if err := old.content.Close(); err != nil {
				c.log.Printf("warning: %s", text.Escape(err.Error()))
			}
			if found != nil {
				c.log.Printf("%s: withdrawn, since it has changed or gone", text.Escape(path))
			}
		}
	}
	c.files = found
	for _, o := range c.offers {
		o.tracker.expire()
	}
}

// hashAll hashes each file that has settled, the newest first.
func (c *catalog) hashAll(ctx context.Context) {
	for {
		select {
		case <-c.scanned:
		case <-ctx.Done():
			return
		}
		files := c.list()
		slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(b.date.Sec, a.date.Sec) })
		for _, f := range files {
			if f.offer == nil && !errors.Is(f.obstacle, errLink) && f.settled() && time.Now().After(f.notBefore) && ctx.Err() == nil {
				o, err := f.hash(ctx)
				c.record(f, o, err)
			}
		}
	}
}

// record offers a file that has been hashed, or notes why that failed.
func (c *catalog) record(hashed file, o *offer, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, name := c.files[hashed.path()], text.Escape(hashed.path())
	if f == nil || f.stamp != hashed.stamp {
		f, err = &hashed, errUnsettled
	}
	if err == nil {
		o.torrent, err = addTorrent(c.engine, o.info, ownChunk, pieceStore{reader: o.content})
	}
	if err != nil {
		if o != nil {
			err = errors.Join(err, o.content.Close())
		}
		if err.Error() != f.obstacle.Error() && !errors.Is(err, context.Canceled) {
			c.log.Printf("%s: not offered: %s", name, text.Escape(err.Error()))
		}
		if f.obstacle = err; !errors.Is(err, errUnsettled) {
			f.notBefore = time.Now().Add(c.rereads.Next())
		}
		return
	}
	f.offer, f.obstacle, c.offers[o.torrent.InfoHash()] = o, nil, o
	c.log.Printf("%s: offering %s", name, text.Size(f.size))
}

// list returns a copy of each file, in order of path.
func (c *catalog) list() (files []file) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(c.files)) {
		files = append(files, *c.files[path])
	}
	return files
}

// refresh returns once the folders have been looked at afresh. One scan serves
// all who are waiting.
func (c *catalog) refresh(ctx context.Context) error {
	c.mu.Lock()
	done := c.nextScan
	c.mu.Unlock()
	wake(c.hurry)
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("reading its folders: %w", context.Cause(ctx))
	}
}

// only returns the one content that files have with a size and a date.
func only(files []file, size, date int64) (*offer, error) {
	var found *offer
	for _, f := range files {
		switch {
		case f.size != size || f.date.Sec != date:
		case f.offer == nil:
			return nil, fmt.Errorf("%s has that size and date, but %w", f.path(), f.obstacle)
		case found == nil:
			found = f.offer
		case found.pieces != f.pieces:
			return nil, fmt.Errorf("%s and another file have the same size and date, but differ; touch one of them", f.path())
		}
	}
	if found == nil {
		return nil, fmt.Errorf("no file in its folders has %d bytes and the date %s", size, time.Unix(date, 0).UTC().Format(time.RFC3339))
	}
	return found, nil
}

func (c *catalog) byHash(infoHash string) (*offer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(infoHash) == metainfo.HashSize {
		if o := c.offers[metainfo.Hash([]byte(infoHash))]; o != nil {
			return o, nil
		}
	}
	return nil, errors.New("it does not offer the file, which may have changed")
}
