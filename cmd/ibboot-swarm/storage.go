package main

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/anacrolix/torrent/metainfo"
	"github.com/anacrolix/torrent/storage"
	"golang.org/x/sys/unix"
)

// A pieceStore is one file, as the library's storage. For a file that is whole, it
// is the zero value.
type pieceStore struct {
	reader *os.File
	writer io.WriterAt
	has    func(piece int) bool
	got    func(piece int) error // is called when a piece has matched its hash
}

func (s pieceStore) OpenTorrent(context.Context, *metainfo.Info, metainfo.Hash) (storage.TorrentImpl, error) {
	return storage.TorrentImpl{
		Piece: func(p metainfo.Piece) storage.PieceImpl { return storedPiece{&s, p.Index(), p.Offset(), p.Length()} },
		Close: func() error { return nil },
	}, nil
}

type storedPiece struct {
	*pieceStore
	index        int
	offset, size int64
}

// ReadAt is how the library reads a chunk to send. A peerConn supplies its bytes.
func (storedPiece) ReadAt(b []byte, _ int64) (int, error) { return len(b), nil }

func (p storedPiece) WriteAt(b []byte, off int64) (int, error) {
	if p.whole() {
		return 0, errors.New("a piece that has been checked was to be written again")
	}
	return p.writer.WriteAt(b, p.offset+off)
}

// WriteTo is how the library hashes a piece that has arrived.
func (p storedPiece) WriteTo(w io.Writer) (int64, error) {
	return writeMapped(w, p.reader, p.offset, p.size)
}

func (p storedPiece) whole() bool            { return p.writer == nil || p.has(p.index) }
func (p storedPiece) MarkComplete() error    { return p.got(p.index) }
func (p storedPiece) MarkNotComplete() error { return nil }
func (p storedPiece) Completion() storage.Completion {
	return storage.Completion{Ok: true, Complete: p.whole()}
}

// writeMapped gives w a piece of a memory file, without copying it. The mapping
// ends at once, or the whole file would come to count as this process's memory.
func writeMapped(w io.Writer, f *os.File, offset, size int64) (int64, error) {
	mapped, err := unix.Mmap(int(f.Fd()), offset, int(size), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return 0, os.NewSyscallError("mmap", err)
	}
	n, err := w.Write(mapped)
	return int64(n), errors.Join(err, unix.Munmap(mapped))
}
