package main

import (
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/anacrolix/torrent"
	"github.com/anacrolix/torrent/bencode"
	"github.com/anacrolix/torrent/metainfo"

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
	errLink      = errors.New("it is a link out of the folders")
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

// A file is one state of a large file in a folder.
type file struct {
	folder, name string
	stamp
	found time.Time

	// The catalog's lock guards these.
	obstacle  error     // why it is not offered, or nil
	notBefore time.Time // when it may be read again, after a failure
	*offer
}

func (f *file) path() string { return filepath.Join(f.folder, f.name) }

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
}

// open opens f for reading. No link can lead it out of its folder.
func (f *file) open() (*os.File, error) {
	root, err := os.OpenRoot(f.folder)
	if err != nil {
		return nil, err
	}
	// Without O_NONBLOCK, a pipe that has taken the file's place would hang this.
	content, err := root.OpenFile(f.name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("it cannot be read: %w", failure.Err)
	}
	return content, errors.Join(err, root.Close())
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

// hash reads f, and makes its torrent.
func (f *file) hash(ctx context.Context) (_ *offer, err error) {
	content, err := f.open()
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
	for at, buffer := int64(0), make([]byte, minPiece); at < f.size; at += info.PieceLength {
		h := sha1.New()
		_, err := io.CopyBuffer(h, io.NewSectionReader(content, at, info.PieceLength), buffer)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		info.Pieces = h.Sum(info.Pieces)
	}
	if err := f.checkSettled(content); err != nil {
		return nil, err
	}
	encoded, err := bencode.Marshal(info)
	return &offer{content: content, info: encoded, pieces: string(info.Pieces)}, err
}
