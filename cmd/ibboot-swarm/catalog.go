package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/anacrolix/torrent/metainfo"

	"github.com/ibboot/ibboot/cmd/ibboot-swarm/internal/public"
	"github.com/ibboot/ibboot/internal/text"
)

// errNotOffered is all that the network learns of a file that has changed or has
// become private.
var errNotOffered = errors.New("it does not offer the file, which may have changed")

// A catalog holds the large files that everyone may read, and seeds those that
// have been hashed. An entry may be out of date, so whatever tells the network
// about a file goes through update first.
type catalog struct {
	engine  *engine
	log     *log.Logger
	started time.Time

	toHash, toProve chan struct{} // wake the workers in prepare.go

	mu     sync.Mutex
	files  map[inode]*file
	paths  map[string]*file
	offers map[metainfo.Hash]*file
}

func newCatalog(engine *engine, log *log.Logger) *catalog {
	return &catalog{
		engine: engine, log: log, started: time.Now(), toHash: make(chan struct{}, 1), toProve: make(chan struct{}, 1),
		files: map[inode]*file{}, paths: map[string]*file{}, offers: map[metainfo.Hash]*file{},
	}
}

// update brings one entry up to date, and returns a copy of it. A file with
// several names keeps the first that was found.
func (c *catalog) update(l location) (file, error) {
	info, err := l.stat()
	if err == nil && !isLarge(info) {
		err = errNotOffered
	}
	if err != nil {
		// A failure of this process, such as a lack of descriptors, says nothing of the file.
		if !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) && !errors.Is(err, syscall.ENOMEM) {
			c.withdrawPath(l.path(), err)
		}
		return file{}, err
	}
	now := stampOf(info)
	if other, known := c.byInode(now.inode); known && other.path() != l.path() {
		info, err := other.stat()
		if err == nil && stampOf(info).inode == now.inode {
			c.withdrawPath(l.path(), errNotOffered)
			return file{}, errNotOffered
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.paths[l.path()]; f != nil && f.stamp == now {
		return *f, nil
	}
	c.withdraw(c.paths[l.path()], errNotOffered)
	c.withdraw(c.files[now.inode], errNotOffered)
	f := &file{location: l, stamp: now, found: time.Now(), obstacle: errUnhashed}
	c.files[f.inode], c.paths[f.path()] = f, f
	wake(c.toHash)
	return *f, nil
}

func (c *catalog) byInode(i inode) (_ file, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.files[i]; f != nil {
		return *f, true
	}
	return file{}, false
}

func (c *catalog) withdrawPath(path string, why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.withdraw(c.paths[path], why)
}

// withdraw removes an entry, if there is one, and cuts its peers off. The caller
// holds the lock.
func (c *catalog) withdraw(f *file, why error) {
	if f == nil {
		return
	}
	delete(c.files, f.inode)
	delete(c.paths, f.path())
	if f.offer == nil {
		return
	}
	c.stopSeeding(f.offer)
	switch {
	case errors.Is(why, errNotOffered) || errors.Is(why, fs.ErrNotExist):
		why = errors.New("it has changed or gone")
	case !errors.Is(why, public.ErrPrivate):
		why = unreadable(why)
	}
	c.log.Printf("%s: withdrawn, since %s", text.Escape(f.path()), text.Escape(why.Error()))
}

func (c *catalog) stopSeeding(o *offer) {
	delete(c.offers, o.torrent.InfoHash())
	o.torrent.Drop()
	if err := o.content.Close(); err != nil {
		c.warn(err)
	}
}

func (c *catalog) warn(err error) { c.log.Printf("warning: %s", text.Escape(err.Error())) }

// close stops all seeding.
func (c *catalog) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.offers {
		c.stopSeeding(f.offer)
	}
	clear(c.files)
	clear(c.paths)
}

// list returns a copy of each entry, in order of path.
func (c *catalog) list() []file { return c.filter(func(*file) bool { return true }) }

func (c *catalog) filter(wanted func(*file) bool) (files []file) {
	c.mu.Lock()
	for _, f := range c.files {
		if wanted(f) {
			files = append(files, *f)
		}
	}
	c.mu.Unlock()
	slices.SortFunc(files, func(a, b file) int { return strings.Compare(a.path(), b.path()) })
	return files
}

// current is filter, for files as they are now.
func (c *catalog) current(wanted func(*file) bool) (files []file) {
	for _, old := range c.filter(wanted) {
		if f, err := c.update(old.location); err == nil && wanted(&f) {
			files = append(files, f)
		}
	}
	return files
}

// request returns the one content that has a size and a date. If that is not
// ready, it goes ahead of the files that no node has asked for.
func (c *catalog) request(size, date int64) (file, error) {
	files := c.current(func(f *file) bool { return f.size == size && f.date.Sec == date })
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range files {
		if entry := c.files[f.inode]; entry != nil && entry.asked.IsZero() {
			entry.asked = time.Now()
		}
	}
	return only(files, size, date)
}

var errNoSuchFile = errors.New("no file in its folders")

// only returns the one content that files have with a size and a date.
func only(files []file, size, date int64) (found file, _ error) {
	for _, f := range files {
		switch {
		case f.size != size || f.date.Sec != date:
		case f.offer == nil:
			return file{}, fmt.Errorf("%s has that size and date, but %w", f.path(), f.obstacle)
		case found.offer == nil:
			found = f
		case found.pieces != f.pieces:
			return file{}, fmt.Errorf("%s and another file have the same size and date, but differ; touch one of them", f.path())
		}
	}
	if found.offer == nil {
		return file{}, fmt.Errorf("%w has %d bytes and the date %s, and is readable by everyone",
			errNoSuchFile, size, time.Unix(date, 0).UTC().Format(time.RFC3339))
	}
	return found, nil
}

// byHash returns an offer that still stands.
func (c *catalog) byHash(infoHash string) (*offer, error) {
	if len(infoHash) != metainfo.HashSize {
		return nil, errNotOffered
	}
	c.mu.Lock()
	entry := c.offers[metainfo.Hash([]byte(infoHash))]
	c.mu.Unlock()
	if entry == nil || !c.stands(entry.offer) {
		return nil, errNotOffered
	}
	return entry.offer, nil
}

// recheckInterval is how long an offer's file is taken to be unchanged and public,
// since peers ask about it thousands of times a second.
const recheckInterval = 100 * time.Millisecond

// stands reports whether an offer's file is unchanged and public, and withdraws it if not.
func (c *catalog) stands(o *offer) bool {
	o.checking.Lock()
	defer o.checking.Unlock()
	if now := time.Now(); now.Sub(o.checked) >= recheckInterval {
		if f, err := c.update(o.source); err != nil || f.offer != o {
			return false
		}
		o.checked = now
	}
	return true
}
