package unpack

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/pierrec/lz4/v4"
)

// LZ4's legacy format, the only one that Linux reads, is a magic number and then
// chunks, each after its length. It has no end mark.
const (
	LZ4Magic = 0x184c2102
	// LZ4Chunk is what each chunk but the last unpacks to.
	LZ4Chunk = 8 << 20
	// LZ4Longest bounds a chunk's length.
	LZ4Longest = LZ4Chunk + LZ4Chunk/255 + 16
)

type lz4Chunks struct {
	in             io.Reader
	buffer, unread []byte
}

func openLZ4(packed io.Reader) (io.Reader, error) {
	return &lz4Chunks{in: packed, buffer: make([]byte, LZ4Chunk)}, nil
}

func (z *lz4Chunks) Read(p []byte) (int, error) {
	for len(z.unread) == 0 {
		var size uint32
		switch err := binary.Read(z.in, binary.LittleEndian, &size); {
		case err != nil:
			return 0, err
		case size == LZ4Magic:
			continue
		case size > LZ4Longest:
			return 0, errors.New("lz4: a chunk is too long")
		}
		chunk := make([]byte, size)
		if _, err := io.ReadFull(z.in, chunk); err != nil {
			return 0, noEOF(err)
		}
		n, err := lz4.UncompressBlock(chunk, z.buffer)
		if err != nil {
			return 0, err
		}
		z.unread = z.buffer[:n]
	}
	n := copy(p, z.unread)
	z.unread = z.unread[n:]
	return n, nil
}
