package main

import (
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/anacrolix/torrent"
	"github.com/anacrolix/torrent/bencode"
	"github.com/anacrolix/torrent/metainfo"

	"github.com/ibboot/ibboot/cmd/ibboot-swarm/internal/proof"
	"github.com/ibboot/ibboot/cmd/ibboot-swarm/internal/public"
	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/linux/writers"
)

const (
	// settleTime is how long a file must stay as it is before it is hashed.
	settleTime = 2 * time.Second

	// A file has about 512 pieces. The library's work for each grows with their
	// number, and a node can pass one on only when it has all of it.
	minPiece, maxPiece = ownChunk, 4 << 20
	piecesPerFile      = 512
)

var (
	errUnsettled = errors.New("it is being written")
	errUnhashed  = errors.New("it has yet to be hashed")
	errUnproved  = errors.New("its proof is still being worked out")
)

// A stamp tells one state of a file from the next. No program can set the time
// of the last change back, as it can the date.
type stamp struct {
	inode
	size          int64
	date, changed syscall.Timespec
}

type inode struct{ device, number uint64 }

func stampOf(info fs.FileInfo) stamp {
	s := info.Sys().(*syscall.Stat_t)
	return stamp{inode{s.Dev, s.Ino}, s.Size, s.Mtim, s.Ctim}
}

// A location is a name in one of the served folders.
type location struct{ folder, name string }

func (l location) path() string { return filepath.Join(l.folder, l.name) }

func (l location) parent() location {
	if l.name == "." {
		return location{filepath.Dir(l.folder), "."}
	}
	return location{l.folder, filepath.Dir(l.name)}
}

// stat fails unless everyone may read what is at l.
func (l location) stat() (fs.FileInfo, error) {
	f, err := public.Open(l.folder, l.name)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	return info, errors.Join(err, f.Close())
}

// A file is one state of a large file in a folder.
type file struct {
	location
	stamp
	found time.Time

	// The catalog's lock guards these.
	obstacle  error     // why it is not offered, or nil
	notBefore time.Time // when it may be read again, after a failure
	asked     time.Time // when a node first asked for it
	*offer
	proof *fileProof // nil until it has been worked out
}

// settled allows for a file server whose clock is ahead.
func (f *file) settled() bool {
	return max(time.Since(time.Unix(f.changed.Unix())), time.Since(f.found)) >= settleTime
}

// An offer is a file that has been hashed.
type offer struct {
	content *os.File
	info    []byte // its torrent's info dictionary
	pieces  string // the hashes in that
	torrent *torrent.Torrent
	tracker tracker
	places  places

	source   location
	checking sync.Mutex
	checked  time.Time // when the source was last seen to be unchanged and public
}

// checkSettled returns errUnsettled if content is no longer f, or may change.
// Where the kernel will not name its writers, settleTime has to do.
func (f *file) checkSettled(content *os.File) error {
	info, err := content.Stat()
	if err == nil && (stampOf(info) != f.stamp || errors.Is(writers.Check(content), writers.ErrOpen)) {
		return errUnsettled
	}
	return err
}

// makeOffer reads f, and makes its torrent.
func (f *file) makeOffer(paced pacer) (_ *offer, err error) {
	content, err := public.Open(f.folder, f.name)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, content.Close())
		}
	}()
	// A private torrent keeps other clients from DHT and peer exchange. The source
	// gives each path a swarm of its own, which is the same after a restart.
	info := metainfo.Info{Name: filepath.Base(f.name), Length: f.size, PieceLength: minPiece, Private: new(true), Source: f.path()}
	for info.PieceLength < maxPiece && f.size/info.PieceLength > piecesPerFile {
		info.PieceLength *= 2
	}
	if err := f.checkSettled(content); err != nil {
		return nil, err
	}
	reader := paced(content)
	for at, buffer := int64(0), make([]byte, minPiece); at < f.size; at += info.PieceLength {
		h := sha1.New()
		if _, err := io.CopyBuffer(h, io.NewSectionReader(reader, at, info.PieceLength), buffer); err != nil {
			return nil, err
		}
		info.Pieces = h.Sum(info.Pieces)
	}
	if err := f.checkSettled(content); err != nil {
		return nil, err
	}
	encoded, err := bencode.Marshal(info)
	return &offer{content: content, info: encoded, pieces: string(info.Pieces), source: f.location}, err
}

// makeProof reads a file that has been hashed.
func (f *file) makeProof(paced pacer) (*fileProof, error) {
	reader := paced(f.content)
	ranges, err := proof.Find(reader, f.size)
	if err != nil && !errors.Is(err, swarm.ErrNoProof) {
		return nil, err
	}
	h := sha256.New()
	for _, r := range ranges {
		if _, err := io.Copy(h, io.NewSectionReader(reader, r.Start, r.End-r.Start)); err != nil {
			return nil, err
		}
	}
	return &fileProof{Ranges: ranges, Sum: h.Sum(nil)}, f.checkSettled(f.content)
}
