package initrd

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/text"
)

// A format is a compression that Linux knows.
type format struct {
	name string
	// open returns the content of the stream at the start of packed, which raw
	// reads too. Once that has been read, raw stands just after the stream.
	open func(raw *cursor, packed io.ReaderAt) (io.Reader, error)
}

// formats are told apart by two bytes, as in Linux. The rare ones are not worth
// a decoder in every node's image.
var formats = map[string]format{
	"\x1f\x8b": {"gzip", openGzip},
	"\x28\xb5": {"zstd", openZstd},
	"\xfd7":    {"xz", openXZ},
	"\x02\x21": {"lz4", openLZ4},
	"\x04\x22": {"lz4", func(*cursor, io.ReaderAt) (io.Reader, error) {
		return nil, errors.New("it was made without lz4 -l, whose format is the only one that Linux reads")
	}},
	"BZ":       {name: "bzip2"},
	"\x5d\x00": {name: "lzma"},
	"\x89L":    {name: "lzo"},
}

func openGzip(raw *cursor, _ io.ReaderAt) (io.Reader, error) {
	r, err := gzip.NewReader(raw)
	if err == nil {
		r.Multistream(false)
	}
	return r, err
}

// checkWindow refuses a stream whose decoder would keep too much on the heap.
func checkWindow(format string, window uint64) error {
	const largest = 128 << 20 // of zstd's and xz's levels
	if window > largest || payload.CheckMemory("the window", int64(window)) != nil {
		return &UnreadError{fmt.Sprintf("%s with a window of %s", format, text.Size(int64(window)))}
	}
	return nil
}

// soFar returns the bytes that raw has passed. The decoders for zstd and xz do
// not say where a stream ends, so they are given exactly one.
func soFar(raw *cursor, packed io.ReaderAt) io.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(packed, 0, raw.offset), bufferSize)
}

// openZstd finds the end of a frame by its block headers (RFC 8878).
func openZstd(raw *cursor, packed io.ReaderAt) (io.Reader, error) {
	var frame zstd.Header
	if err := frame.Decode(raw.peek(zstd.HeaderMaxSize)); err != nil {
		return nil, err
	}
	if frame.SingleSegment {
		frame.WindowSize = frame.FrameContentSize
	}
	if err := checkWindow("zstd", frame.WindowSize); err != nil {
		return nil, err
	}
	raw.skip(int64(frame.HeaderSize))
	for last := false; !last && raw.err == nil; {
		const oneByteRepeated = 1
		header := binary.LittleEndian.Uint32(append(raw.take(3), 0))
		size := int64(header >> 3)
		if header>>1&3 == oneByteRepeated {
			size = 1
		}
		raw.skip(size)
		last = header&1 != 0
	}
	if frame.HasCheckSum {
		raw.skip(4)
	}
	if raw.err != nil {
		return nil, raw.err
	}
	// Without concurrency the decoder holds nothing that needs closing.
	return zstd.NewReader(soFar(raw, packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true))
}

// openXZ finds the end of a stream by its blocks and its index.
func openXZ(raw *cursor, packed io.ReaderAt) (io.Reader, error) {
	const headerSize, footerSize, crcSize, checkCRC32 = 12, 12, 4, 1
	check := raw.take(headerSize)[7]
	if check > checkCRC32 {
		return nil, errors.New("it was made without xz --check=crc32, and Linux knows no other checksum")
	}
	for raw.err == nil {
		words := raw.take(1)[0]
		if words == 0 { // the index begins
			break
		}
		if err := skipXZBlock(raw, raw.offset+4*int64(words)+3); err != nil {
			return nil, err
		}
		raw.skip(-raw.offset&3 + crcSize*int64(check))
	}
	for records := raw.varint(); records > 0 && raw.err == nil; records-- {
		raw.varint()
		raw.varint()
	}
	if raw.skip(-raw.offset&3 + crcSize + footerSize); raw.err != nil {
		return nil, raw.err
	}
	return xz.NewReader(soFar(raw, packed))
}

func skipXZBlock(raw *cursor, headerEnd int64) error {
	const moreFilters, hasPackedSize, hasPlainSize = 0x03, 0x40, 0x80
	flags := raw.take(1)[0]
	if flags&moreFilters != 0 {
		return &UnreadError{"xz with a filter for machine code"}
	}
	for _, flag := range []byte{hasPackedSize, hasPlainSize} {
		if flags&flag != 0 {
			raw.varint()
		}
	}
	code := raw.take(3)[2] & 0x3f // after the filter's id and its length
	if err := checkWindow("xz", uint64(2|code&1)<<(code/2+11)); err != nil {
		return err
	}
	raw.skip(max(headerEnd-raw.offset, 0))

	// An LZMA2 chunk starts with a byte that says which fields follow.
	const compressed, hasProperties = 0x80, 0xc0
	for control := raw.take(1)[0]; control != 0; control = raw.take(1)[0] {
		if control >= compressed {
			raw.skip(2)
		}
		raw.skip(int64(binary.BigEndian.Uint16(raw.take(2))) + 1)
		if control >= hasProperties {
			raw.skip(1)
		}
	}
	return nil
}

// lz4Chunks reads LZ4's legacy format, which has no end mark. Linux reads on until
// the file ends or a chunk's length is zero.
type lz4Chunks struct {
	raw            *cursor
	buffer, unread []byte
}

const lz4Magic, lz4Chunk = 0x184c2102, 8 << 20

func openLZ4(raw *cursor, _ io.ReaderAt) (io.Reader, error) {
	if binary.LittleEndian.Uint32(raw.take(4)) != lz4Magic {
		return nil, ErrNoArchive
	}
	return &lz4Chunks{raw: raw, buffer: make([]byte, lz4Chunk)}, nil
}

func (z *lz4Chunks) Read(p []byte) (int, error) {
	for len(z.unread) == 0 {
		if next := z.raw.peek(4); len(next) < 4 || binary.LittleEndian.Uint32(next) == 0 {
			return 0, cmp.Or(z.raw.err, io.EOF)
		}
		size := int(binary.LittleEndian.Uint32(z.raw.take(4)))
		if size == lz4Magic {
			continue
		}
		if size > lz4.CompressBlockBound(lz4Chunk) {
			return 0, errors.New("it is followed by other data, with no four zeros between")
		}
		n, err := lz4.UncompressBlock(z.raw.take(size), z.buffer)
		if err := cmp.Or(z.raw.err, err); err != nil {
			return 0, err
		}
		z.unread = z.buffer[:n]
	}
	n := copy(p, z.unread)
	z.unread = z.unread[n:]
	return n, nil
}
